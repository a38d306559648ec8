#include "Import/Importer.h"
#include "Import/Lowerings.h"
#include "Import/Tables.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "Target/LiteRT/Lowering/Regrouping.h"
#include "Target/LiteRT/Names.h"
#include "Target/LiteRT/Operators.h"
#include "Target/LiteRT/Signal.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Activation activation(const Node &n) { return choice<Activation>(n, "fused_activation_function"); }
Padding padding(const Node &n) { return choice<Padding>(n, "padding"); }
Shape strides(const Node &n) { return {n.integer("stride_h"), n.integer("stride_w")}; }

Type resultType(const Node &n) {
  LATHE_REQUIRE(n.op->getNumResults() > 0, "it has no result");
  return n.op->getResult(0).getType();
}

DType resultDType(const Node &n) { return dtypeOf(resultType(n)); }

Values lowerByKind(Builder &b, Node &n) {
  const StringRef name = n.op->getName().stripDialect();
  if (const auto kind = kindOf(kUnaryBuiltins, name))
    return b.unary(*kind, n[0]);
  if (const auto kind = kindOf(kBinaryBuiltins, name))
    return b.binary(*kind, n[0], n[1], activation(n));
  return b.make<ReduceOp>(n[0], b.asInts(n[1]),
                          kindOf(kReductionBuiltins, name).value_or(Reduction::Sum),
                          n.flag("keep_dims"));
}

template <typename Op>
Values lowerConv(Builder &b, Node &n) {
  return b.make<Op>(n[0], n[1], n.optional(2), strides(n),
                    Shape{n.integer("dilation_h_factor", 1), n.integer("dilation_w_factor", 1)},
                    padding(n), activation(n));
}

Values lowerTransposeConv(Builder &b, Node &n) {
  return b.make<TransposeConvOp>(n[2], n[1], b.asInts(n[0]), n.optional(3), strides(n), Shape{1, 1},
                                 padding(n), activation(n));
}

Values lowerFullyConnected(Builder &b, Node &n) {
  LATHE_REQUIRE(!n.flag("weights_format"), "shuffled weights are not supported");
  const bool hasRows =
      n.flag("keep_num_dims") || (rankOf(n[0]) == 2 && dimOf(n[0], 1) == dimOf(n[1], 1));
  const Value rows = hasRows ? n[0] : b.reshape(n[0], b.concat({b.ints(-1), b.dims(n[1], 1)}, 0));
  return b.make<MatmulOp>(rows, n[1], n.optional(2), false, true, activation(n));
}

template <Reduction Kind>
Values lowerPool(Builder &b, Node &n) {
  return b.make<PoolOp>(n[0], Kind, Shape{n.integer("filter_height"), n.integer("filter_width")},
                        strides(n), padding(n), activation(n));
}

template <Reduction Kind>
Values lowerArgReduction(Builder &b, Node &n) {
  return b.make<ArgReduceOp>(n[0], b.asInts(n[1]), Kind, resultDType(n));
}

Values lowerReshape(Builder &b, Node &n) {
  if (n.optional(1) && (!hasRank(n[1]) || rankOf(n[1]) == 1) && dtypeOf(n[1]) == DType::I32)
    return b.reshape(n[0], n[1]);
  return b.reshape(n[0], b.ints(n.ints("new_shape")));
}

/// Negative axes count from the end.
Values lowerTranspose(Builder &b, Node &n) {
  std::optional<Shape> order = constantInts(n[1]);
  if (!order)
    return lowerWithInts<TransposeOp>(b, n);
  for (int64_t &axis : *order)
    axis = resolveAxis(axis, std::ssize(*order));
  return b.make<TransposeOp>(n[0], b.ints(*order));
}

Values lowerSoftmax(Builder &b, Node &n) {
  return b.make<SoftmaxOp>(n.real("beta") == 1 ? n[0] : b.mul(n[0], n.real("beta")), false);
}

Values lowerHandle(Builder &b, Node &n) {
  const StringRef container = n.text("container", "");
  return HandleOp::create(b.ops, b.location, b.type({DType::Resource, Shape()}),
                          cat(container, container.empty() ? "" : "/", n.text("shared_name")),
                          b.ops.getNoneType())
      .getResult();
}

Values lowerIf(Builder &b, Node &n) {
  return b.branch(
      asCondition(b, n[0]), [&] { return call(b, n, "then_subgraph_index", n.range(1)); },
      [&] { return call(b, n, "else_subgraph_index", n.range(1)); });
}

/// The branches from `first` on. An index that names none takes the last.
Values lowerCases(Builder &b, Node &n, Dims subgraphs, size_t first) {
  auto take = [&] { return n.importer.call(b, subgraphName(subgraphs[first]), n.range(1)); };
  if (first + 1 == subgraphs.size())
    return take();
  return b.branch(asCondition(b, b.equal(n[0], static_cast<double>(first))), take,
                  [&] { return lowerCases(b, n, subgraphs, first + 1); });
}

Values lowerCase(Builder &b, Node &n) {
  constexpr size_t kMaxBranches = 100;
  const Shape subgraphs = n.ints("branch_subgraph_indices");
  LATHE_REQUIRE(!subgraphs.empty() && subgraphs.size() <= kMaxBranches, "it has ", subgraphs.size(),
                " branches");
  return lowerCases(b, n, subgraphs, 0);
}

Values lowerWhile(Builder &b, Node &n) {
  auto condition = [&](ValueRange values) {
    const Values results = call(b, n, "cond_subgraph_index", values);
    LATHE_REQUIRE(results.size() == 1, "its condition gives ", results.size(), " values");
    return asCondition(b, results[0]);
  };
  return b.loop(n.range(0), condition,
                [&](ValueRange values) { return call(b, n, "body_subgraph_index", values); });
}

llvm::StringMap<Lowering> makeLowerings() {
  llvm::StringMap<Lowering> rows{
      {"arg_max", lowerArgReduction<Reduction::Max>},
      {"arg_min", lowerArgReduction<Reduction::Min>},
      {"average_pool_2d", lowerPool<Reduction::Mean>},
      {"batch_to_space_nd", lowerWithTwoInts<BatchToSpaceOp>},
      {"broadcast_to", lowerWithInts<BroadcastToOp>},
      {"conv_2d", lowerConv<ConvOp>},
      {"cumsum", lowerCumulativeSum},
      {"depthwise_conv_2d", lowerConv<DepthwiseConvOp>},
      {"expand_dims", lowerWithInts<ExpandDimsOp>},
      {"fill", lowerFill},
      {"fully_connected", lowerFullyConnected},
      {"hashtable_find", lowerTableFind},
      {"hashtable_import", lowerTableImport},
      {"if", lowerIf},
      {"max_pool_2d", lowerPool<Reduction::Max>},
      {"pad", lowerPad},
      {"padv2", lowerPad},
      {"range", lowerRange},
      {"reshape", lowerReshape},
      {"reverse_v2", lowerWithInts<ReverseOp>},
      {"select_v2", lowerSelect},
      {"slice", lowerWithTwoInts<SliceOp>},
      {"softmax", lowerSoftmax},
      {"space_to_batch_nd", lowerWithTwoInts<SpaceToBatchOp>},
      {"split", lowerSplit},
      {"split_v", lowerSplitBySizes},
      {"squeeze", lowerSqueeze},
      {"stablehlo_case", lowerCase},
      {"tile", lowerWithInts<TileOp>},
      {"transpose", lowerTranspose},
      {"transpose_conv", lowerTransposeConv},
      {"var_handle", lowerHandle},
      {"while", lowerWhile},
  };
  addRegroupingLowerings(rows);
  auto addByKind = [&](const auto &table) {
    for (const auto &[kind, name] : table)
      rows[name] = lowerByKind;
  };
  addSignalLowerings(rows);
  addByKind(kUnaryBuiltins);
  addByKind(kBinaryBuiltins);
  addByKind(kReductionBuiltins);
  addStorageLowerings(rows);
  rows["no_value"] = [](Builder &, Node &) -> Values { return Value(); };
  rows["assign_variable"] = [](Builder &b, Node &n) {
    AssignVariableOp::create(b.ops, b.location, n[1], variableOf(n[0]).getVariable());
    return Values();
  };
  rows["read_variable"] = [](Builder &b, Node &n) -> Values {
    return ReadVariableOp::create(b.ops, b.location, resultType(n), variableOf(n[0]).getVariable())
        .getResult();
  };
  rows["batch_matmul"] = [](Builder &b, Node &n) -> Values {
    return b.matmul(n[0], n[1], n.flag("adj_x"), n.flag("adj_y"));
  };
  rows["cast"] = [](Builder &b, Node &n) -> Values { return b.cast(n[0], resultDType(n)); };
  rows["concatenation"] = [](Builder &b, Node &n) -> Values {
    return b.activate(activation(n), b.concat(n.range(0), n.integer("axis")));
  };
  rows["dynamic_update_slice"] = [](Builder &b, Node &n) -> Values {
    return b.make<UpdateSliceOp>(n[0], n[1], b.asInts(n[2]));
  };
  rows["gather"] = [](Builder &b, Node &n) -> Values {
    return lowerGather(b, n, n.integer("axis"));
  };
  rows["gather_nd"] = [](Builder &b, Node &n) -> Values {
    return b.make<GatherNdOp>(n[0], n[1], OutOfRange::Error);
  };
  rows["gelu"] = [](Builder &b, Node &n) -> Values {
    return b.unary(n.flag("approximate") ? Unary::GeluTanh : Unary::Gelu, n[0]);
  };
  rows["hashtable"] = [](Builder &b, Node &n) -> Values {
    return makeTableHandle(b, cat("table ", n.integer("table_id")),
                           dtypeOfTensorType(n.integer("key_dtype")));
  };
  rows["hashtable_size"] = [](Builder &b, Node &n) -> Values {
    return b.reshape(lowerTableSize(b, n)[0], Dims(1));
  };
  rows["leaky_relu"] = [](Builder &b, Node &n) -> Values {
    return b.binary(Binary::Prelu, n[0], n.real("alpha"));
  };
  rows["log_softmax"] = [](Builder &b, Node &n) -> Values { return b.make<SoftmaxOp>(n[0], true); };
  rows["mirror_pad"] = [](Builder &b, Node &n) -> Values {
    return b.make<MirrorPadOp>(n[0], b.asInts(n[1]), choice<Mirror>(n, "mode"));
  };
  rows["pack"] = [](Builder &b, Node &n) -> Values {
    return b.stack(n.range(0), n.integer("axis"));
  };
  rows["random_standard_normal"] = [](Builder &b, Node &n) -> Values {
    return draw(b, n, n[0], Distribution::Normal, resultDType(n));
  };
  rows["random_uniform"] = [](Builder &b, Node &n) -> Values {
    return draw(b, n, n[0], Distribution::Uniform, resultDType(n));
  };
  rows["resize_bilinear"] = [](Builder &b, Node &n) -> Values {
    return lowerResize(b, n, Interpolation::Bilinear, n[0]);
  };
  rows["resize_nearest_neighbor"] = [](Builder &b, Node &n) -> Values {
    return lowerResize(b, n, Interpolation::Nearest, n[0]);
  };
  rows["shape"] = [](Builder &b, Node &n) -> Values {
    return b.cast(b.shape(n[0]), resultDType(n));
  };
  rows["strided_slice"] = [](Builder &b, Node &n) {
    if (n.flag("offset"))
      n.operands[2] = b.add(n[1], n[2]);
    return lowerStridedSlice(b, n);
  };
  rows["topk_v2"] = [](Builder &b, Node &n) {
    Values found = b.makeSeveral<TopKOp>(2, n[0], b.asInts(n[1]));
    LATHE_REQUIRE(n.op->getNumResults() == 2, "it must have two results");
    found[1] = b.cast(found[1], dtypeOf(n.op->getResult(1)));
    return found;
  };
  rows["unpack"] = [](Builder &b, Node &n) {
    return b.makeSeveral<UnstackOp>(n.op->getNumResults(), n[0], n.integer("axis"));
  };
  return rows;
}

} // namespace

Lowering findPlainLowering(Operation *op) {
  static const llvm::StringMap<Lowering> lowerings = makeLowerings();
  return lowerings.lookup(op->getName().stripDialect());
}

Lowering findLowering(Operation *op) {
  if (op->getName().getDialectNamespace() != "tfl")
    return nullptr;
  if (const Lowering custom = findMediaPipeLowering(op))
    return custom;
  const Lowering whole = findWholeLowering(op);
  return whole ? whole : findPlainLowering(op);
}

} // namespace lathe::tfl
