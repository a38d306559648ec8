#include "Pipeline/XlaOps.h"

#include "Import/Importer.h"
#include "Import/Layers/Axes.h"
#include "Import/Protobuf.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe {
namespace {

using namespace nn;

/// The fields of XLA's messages of dimension numbers, which are all integers or packed lists.
std::map<uint64_t, Shape> dimensionNumbers(const Node &n) {
  constexpr uint64_t kPacked = 2;
  std::map<uint64_t, Shape> fields;
  for (StringRef rest = n.text("dimension_numbers"); !rest.empty();) {
    const uint64_t tag = proto::takeVarint(rest);
    const uint64_t number = proto::takeVarint(rest);
    Shape &field = fields[tag >> 3];
    if (tag % 8 != kPacked) {
      field.push_back(static_cast<int64_t>(number));
      continue;
    }
    for (StringRef list = rest.take_front(number); !list.empty();)
      field.push_back(static_cast<int64_t>(proto::takeVarint(list)));
    rest = rest.substr(number);
  }
  return fields;
}

/// A number that is left out is 0.
int64_t onlyOf(Dims field) { return field.empty() ? 0 : field.back(); }

/// A StableHLO op that is put together for a TensorFlow node, whose functions its regions call.
class HloOp : Definitions {
public:
  HloOp(Builder &b, Node &source, StringRef name, const Values &operands)
      : b(b), source(source), operands(operands), state(b.location, cat("stablehlo.", name)),
        result(dtypeOf(operands[0])) {}

  HloOp &set(StringRef name, Dims values) {
    state.addAttribute(name, b.ops.getDenseI64ArrayAttr(values));
    return *this;
  }
  HloOp &setNumber(StringRef name, int64_t value) {
    state.addAttribute(name, b.ops.getI64IntegerAttr(value));
    return *this;
  }
  /// From the node's operands, which start at `first`.
  HloOp &setFromOperands(size_t first, ArrayRef<StringRef> names) {
    for (const StringRef name : names)
      set(name, source.constantInts(first++, cat("its ", name)));
    return *this;
  }
  HloOp &giving(DType dtype) {
    result = dtype;
    return *this;
  }

  /// Adds a region that calls the function in the node's `attribute` on scalars like `arguments`.
  HloOp &calling(StringRef attribute, const Values &arguments, size_t resultCount = 1) {
    const auto types =
        llvm::map_to_vector(arguments, [&](Value x) { return b.type({dtypeOf(x), Shape()}); });
    mlir::OpBuilder ops(b.ops.getContext());
    const ValueRange parameters = ops.createBlock(state.addRegion(), {}, types,
                                                  SmallVector<Location>(types.size(), b.location))
                                      ->getArguments();
    Builder inside(ops, b.location);
    const StringRef known = combinerOf(inside, attribute, parameters);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*ops.getBlock())))
      op.erase();
    ValueRange results = parameters.take_back();
    if (known != kSecond)
      results =
          ops.create(
                 b.location, ops.getStringAttr(cat("stablehlo.", known.empty() ? "call" : known)),
                 parameters, SmallVector<Type>(resultCount, types[0]),
                 ops.getNamedAttr("function", source.attribute<mlir::FlatSymbolRefAttr>(attribute)))
              ->getResults();
    ops.create(b.location, ops.getStringAttr("stablehlo.return"), results);
    return *this;
  }

  Values lower() {
    const mlir::OwningOpRef<ModuleOp> holder = ModuleOp::create(b.location);
    state.addOperands(operands);
    state.addTypes(b.type({result}));
    Operation *op = mlir::OpBuilder(holder.get().getBodyRegion()).create(state);
    auto rowOf = [](Operation *inner) { return hlo::rowFor(inner->getName().stripDialect()); };
    Importer importer(*holder, rowOf);
    importer.definitions = this;
    Node node(op, operands, importer);
    return rowOf(op)(b, node);
  }

private:
  std::optional<Values> expand(Builder &inside, Node &node) override {
    if (node.op->getName().stripDialect() != "call")
      return std::nullopt;
    return source.importer.call(
        inside, node.attribute<mlir::FlatSymbolRefAttr>("function").getValue(), node.operands);
  }

  /// StableHLO's name for the function, if it is one commutative op. Those have forms of their own.
  StringRef combinerOf(Builder &inside, StringRef attribute, ValueRange parameters) const {
    const Values results = call(inside, source, attribute, parameters);
    Value value = results.size() == 1 && parameters.size() == 2 ? results[0] : Value();
    // jax2tf marks results for differentiation, by copies.
    while (value && (value.getDefiningOp<CastOp>() || onlyReshapes(value.getDefiningOp())) &&
           value.getDefiningOp()->getOperand(0).getType() == value.getType())
      value = value.getDefiningOp()->getOperand(0);
    if (value && value == parameters[1])
      return kSecond;
    auto binary = value ? value.getDefiningOp<BinaryOp>() : nullptr;
    if (!binary ||
        !std::is_permutation(parameters.begin(), parameters.end(), binary->operand_begin()))
      return "";
    const std::map<Binary, StringRef> names{{Binary::Add, "add"},     {Binary::Mul, "multiply"},
                                            {Binary::Max, "maximum"}, {Binary::Min, "minimum"},
                                            {Binary::And, "and"},     {Binary::Or, "or"}};
    return names.contains(binary.getKind()) ? names.at(binary.getKind()) : "";
  }

  /// Stands for a function that gives its second argument.
  static constexpr llvm::StringLiteral kSecond = "second";

  Builder &b;
  Node &source;
  Values operands;
  mlir::OperationState state;
  DType result;
};

DType productType(const Node &n) { return n.dtype("preferred_element_type", dtypeOf(n[0])); }

Values lowerDot(Builder &b, Node &n) {
  auto fields = dimensionNumbers(n);
  return HloOp(b, n, "dot_general", n.range(0, 2))
      .set("contracting_dims", fields[1])
      .set("contracting_dims.1", fields[2])
      .set("batching_dims", fields[3])
      .set("batching_dims.1", fields[4])
      .giving(productType(n))
      .lower();
}

/// (input, kernel, strides, padding, the two dilations, groups)
Values lowerConv(Builder &b, Node &n) {
  auto fields = dimensionNumbers(n);
  // The role of each axis: -1 for the first field's, -2 for the second's, or its spatial place.
  auto roles = [&](int first, int second, int spatial) {
    const Shape axes =
        concatDims({{onlyOf(fields[second]), onlyOf(fields[first])}, fields[spatial]});
    return llvm::map_to_vector<6>(iota(0, std::ssize(axes)), [&](int64_t axis) -> int64_t {
      return llvm::find(axes, axis) - axes.begin() - 2;
    });
  };
  return HloOp(b, n, "convolution", n.range(0, 2))
      .set("dim_numbers", roles(7, 8, 11))
      .set("dim_numbers.1", roles(4, 3, 6))
      .set("dim_numbers.2", roles(9, 10, 12))
      .setFromOperands(2, {"stride", "pad", "lhs_dilate", "rhs_dilate"})
      .setNumber("batch_group_count", n.integer("batch_group_count", 1))
      .giving(productType(n))
      .lower();
}

/// (operand, indices, sizes)
Values lowerGather(Builder &b, Node &n) {
  auto fields = dimensionNumbers(n);
  return HloOp(b, n, "dynamic_gather", n.range(0, 3))
      .set("offset_dims", fields[1])
      .set("collapsed_slice_dims", fields[2])
      .set("start_index_map", fields[3])
      .setNumber("index_vector_dim", onlyOf(fields[4]))
      .set("operand_batching_dims", fields[5])
      .set("start_indices_batching_dims", fields[6])
      .lower();
}

Values lowerScatter(Builder &b, Node &n) {
  auto fields = dimensionNumbers(n);
  return HloOp(b, n, "scatter", n.range(0, 3))
      .set("update_window_dims", fields[1])
      .set("inserted_window_dims", fields[2])
      .set("scatter_dims_to_operand_dims", fields[3])
      .setNumber("index_vector_dim", onlyOf(fields[4]))
      .set("input_batching_dims", fields[5])
      .set("scatter_indices_batching_dims", fields[6])
      .calling("update_computation", {n[0], n[0]})
      .lower();
}

/// (x, starts, sizes). A box that does not fit is moved.
Values lowerDynamicSlice(Builder &b, Node &n) {
  const Value extents = b.asInts(n[2]);
  return b.make<SliceOp>(n[0], clamp(b, narrowBounds(b, n[1]), 0.0, b.sub(b.shape(n[0]), extents)),
                         extents);
}

Values lowerPad(Builder &b, Node &n) {
  if (isConstant(n[2]) && isConstant(n[3]))
    return HloOp(b, n, "pad", n.range(0, 2))
        .setFromOperands(2, {"low", "high", "interior"})
        .lower();
  return HloOp(b, n, "dynamic_pad", n.range(0, 5)).lower();
}

/// (tensors..., initial values...)
Values lowerReduce(Builder &b, Node &n) {
  return HloOp(b, n, "reduce", n.range(0))
      .set("dims", n.ints("dimensions_to_reduce"))
      .calling("reducer", n.range(0), n.operands.size() / 2)
      .lower();
}

Values lowerReduceWindow(Builder &b, Node &n) {
  return HloOp(b, n, "reduce_window", n.range(0, 2))
      .setFromOperands(2, {"window_dimensions", "stride", "lhs_dilate", "rhs_dilate", "pad"})
      .calling("computation", n.range(0, 2))
      .lower();
}

/// (x, window, strides, padding, source, initial value)
Values lowerSelectAndScatter(Builder &b, Node &n) {
  return HloOp(b, n, "select_and_scatter", {n[0], n[4], n[5]})
      .setFromOperands(1, {"window_dimensions", "stride", "pad"})
      .calling("select", {n[0], n[0]})
      .calling("scatter", {n[0], n[0]})
      .lower();
}

/// (tensors..., axis)
Values lowerVariadicSort(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() > 1, "it has nothing to sort");
  const Values lines = n.range(0, n.operands.size() - 1);
  Values pairs;
  for (const Value line : lines)
    pairs.append({line, line});
  return HloOp(b, n, "sort", lines)
      .setNumber("dim", n.constantInt(lines.size(), "the axis"))
      .calling("comparator", pairs)
      .lower();
}

/// (keys) or (keys, values)
Values lowerSort(Builder &b, Node &n) {
  const Values sorted = sortAlong(b, n[0], -1, false);
  return {sorted[0], n.optional(1) ? takeAlong(b, n[1], sorted[1], -1) : sorted[1]};
}

Values lowerReducePrecision(Builder &b, Node &n) { return hlo::rowFor("reduce_precision")(b, n); }

const std::map<StringRef, Lowering> &rows() {
  static const std::map<StringRef, Lowering> table{{"XlaConv", lowerConv},
                                                   {"XlaConvV2", lowerConv},
                                                   {"XlaDot", lowerDot},
                                                   {"XlaDotV2", lowerDot},
                                                   {"XlaDynamicSlice", lowerDynamicSlice},
                                                   {"XlaGather", lowerGather},
                                                   {"XlaKeyValueSort", lowerSort},
                                                   {"XlaPad", lowerPad},
                                                   {"XlaReduce", lowerReduce},
                                                   {"XlaReducePrecision", lowerReducePrecision},
                                                   {"XlaReduceWindow", lowerReduceWindow},
                                                   {"XlaScatter", lowerScatter},
                                                   {"XlaSelectAndScatter", lowerSelectAndScatter},
                                                   {"XlaSort", lowerSort},
                                                   {"XlaVariadicReduce", lowerReduce},
                                                   {"XlaVariadicReduceV2", lowerReduce},
                                                   {"XlaVariadicSort", lowerVariadicSort}};
  return table;
}

} // namespace

std::optional<Values> lowerXlaOp(Builder &b, Node &node) {
  const auto row = rows().find(node.op->getName().stripDialect());
  if (row == rows().end() || node.op->getName().getDialectNamespace() != "tf")
    return std::nullopt;
  return row->second(b, node);
}

std::vector<std::string> xlaOpNames() {
  return {llvm::make_first_range(rows()).begin(), llvm::make_first_range(rows()).end()};
}

} // namespace lathe
