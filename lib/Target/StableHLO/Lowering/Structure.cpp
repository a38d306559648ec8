// Constants, shapes, calls and control flow.
#include "Dialect/NN/IR/Quantization.h"
#include "Import/Importer.h"
#include "Import/Lowerings.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "Target/StableHLO/Lowering/Raising.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// Whether each user of the op is elementwise, and has the full shape from another operand.
bool usersBroadcast(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    const StringRef name = user->getName().stripDialect();
    return llvm::is_contained({"add", "subtract", "multiply", "divide", "maximum", "minimum",
                               "power", "compare", "select", "fma"},
                              name) &&
           llvm::any_of(user->getOperands(), keepsItsShape);
  });
}

/// The reduction behind `x` with its axes kept, if those are where `counts` is 0.
Value withKeptAxes(Builder &b, Value x, Dims counts) {
  auto reduce = x.getDefiningOp<ReduceOp>();
  const Shape added = llvm::filter_to_vector<6>(iota(0, static_cast<int64_t>(counts.size())),
                                                [&](int64_t axis) { return counts[axis] == 0; });
  if (!reduce || reduce.getKeepDims() || constantInts(reduce.getAxes()) != added)
    return {};
  return b.reduce(reduce.getKind(), reduce.getInput(), added, true);
}

Value broadcastInDim(Builder &b, const Node &n, Value x, Dims dims, Value shape) {
  const int64_t rank = dimOf(shape, 0);
  LATHE_REQUIRE(rank != kDynamic && dims.size() == rankOf(x) &&
                    resolveAxes(dims, rank).size() == dims.size(),
                "the axes ", show(dims), " do not suit ", specOf(x));
  Shape order = iota(0, rankOf(x));
  llvm::sort(order, [&](int64_t i, int64_t j) { return dims[i] < dims[j]; });
  Shape counts(rank, 0);
  for (const int64_t axis : dims)
    counts[resolveAxis(axis, rank)] = 1;
  // Leading axes of size 1 need no reshape, since nn broadcasts.
  x = b.transpose(x, order);
  const Value kept = withKeptAxes(b, x, counts);
  x = kept ? kept
           : b.mergeAxes(x, Dims(counts).drop_while([](int64_t count) { return count == 0; }));
  const bool isIota = n.op->getName().stripDialect().ends_with("iota");
  return constantInts(shape) == shapeOf(x) || (!isIota && usersBroadcast(n.op))
             ? x
             : b.broadcastTo(x, shape);
}

Value declaredShape(Builder &b, const Node &n) {
  LATHE_REQUIRE(declared(n).isStatic(), "its result's sizes must be known");
  return b.ints(declared(n).dims());
}

/// The vector `shape`, with the sizes that the result's type knows as constants.
Value withDeclaredSizes(Builder &b, const Node &n, Value shape) {
  shape = b.asInts(shape);
  if (isConstant(shape) || !declared(n).shape)
    return shape;
  SmallVector<Size> parts;
  for (const Spec spec = declared(n); const int64_t size : spec.dims())
    parts.push_back(size == kDynamic ? Size(b.slice(shape, 0, std::ssize(parts), 1)) : Size(size));
  return sizes(b, parts);
}

Value iotaOf(Builder &b, const Node &n, Value shape) {
  const int64_t axis = resolveAxis(n.integer("dim"), dimOf(shape, 0));
  return broadcastInDim(b, n, upTo(b, elementOf(b, shape, axis), declared(n).dtype), axis, shape);
}

Values lowerSlice(Builder &b, Node &n) {
  const Shape ranges = n.ints("ranges", Shape());
  auto bounds = [&](StringRef generic, size_t part) {
    Shape values = n.ints(generic, Shape());
    for (size_t i = part; i < ranges.size(); i += 3)
      values.push_back(ranges[i]);
    return b.ints(values);
  };
  if (rankOf(n[0]) == 0)
    return n[0];
  return b.make<StridedSliceOp>(n[0], bounds("start_indices", 0), bounds("limit_indices", 1),
                                bounds("strides", 2));
}

Values lowerInteriorPad(Builder &b, Node &n) {
  const int64_t rank = rankOf(n[0]);
  Shape amounts;
  Shape dilations;
  for (auto [low, high, interior] :
       llvm::zip(perAxis(n, "low", rank, 0), perAxis(n, "high", rank, 0),
                 perAxis(n, "interior", rank, 0))) {
    amounts.append({low, high});
    dilations.push_back(addDims(interior, 1));
  }
  return padAndDilate(b, n[0], amounts, dilations, n[1]);
}

/// An index that names no branch means the last.
Values lowerCase(Builder &b, Node &n, unsigned first) {
  if (first + 1 >= n.op->getNumRegions())
    return apply(b, n, first, {});
  return b.branch(
      b.equal(n[0], first), [&] { return apply(b, n, first, {}); },
      [&] { return lowerCase(b, n, first + 1); });
}

Values lowerWhile(Builder &b, Node &n) {
  auto condition = [&](ValueRange values) {
    const Values results = apply(b, n, 0, values);
    LATHE_REQUIRE(results.size() == 1, "its condition gives ", results.size(), " values");
    return asCondition(b, results[0]);
  };
  return b.loop(n.operands, condition, [&](ValueRange values) { return apply(b, n, 1, values); });
}

} // namespace

Spec declared(const Node &n, unsigned result) {
  LATHE_REQUIRE(result < n.op->getNumResults(), "it has no result");
  const Value value = n.op->getResult(result);
  return isQuantized(value) ? Spec{DType::F32, specOf(value).shape} : specOf(value);
}

Shape staticShapeOf(Value x) {
  LATHE_REQUIRE(specOf(x).isStatic(), "the sizes of ", specOf(x),
                " must be known; fix them with --input-shape");
  return shapeOf(x);
}

Shape perAxis(const Node &n, StringRef name, int64_t rank, int64_t fallback, int64_t width) {
  Shape values = n.ints(name, Shape(rank * width, fallback));
  LATHE_REQUIRE(values.size() == rank * width && llvm::all_of(values, llvm::isInt<32>), "its ",
                name, " ", show(values), " does not suit rank ", rank);
  return values;
}

mlir::Region &regionOf(const Node &n, unsigned region) {
  if (region < n.op->getNumRegions())
    return n.op->getRegion(region);
  auto called = n.op->getAttrOfType<mlir::ArrayAttr>("called_computations");
  LATHE_REQUIRE(called && region < called.size(), "a region is missing");
  auto symbol = dyn_cast<mlir::FlatSymbolRefAttr>(called[region]);
  auto function =
      symbol ? mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(n.op, symbol) : nullptr;
  LATHE_REQUIRE(function, "the function that it calls is missing");
  return function.getBody();
}

Values apply(Builder &b, const Node &n, unsigned region, ValueRange arguments) {
  return n.importer.inlineRegion(b, regionOf(n, region), arguments);
}

Value padAndDilate(Builder &b, Value x, Dims amounts, Dims dilations, Value value) {
  const int64_t rank = rankOf(x);
  Shape outer(amounts);
  for (int64_t axis = 0; axis < rank; ++axis) {
    LATHE_REQUIRE(dilations[axis] > 0, "a dilation must be positive");
    if (dilations[axis] == 1 || dimOf(x, axis) == 0 || dimOf(x, axis) == 1)
      continue;
    Shape counts(rank, 1);
    counts[axis] = 2;
    x = b.mergeAxes(
        padAlong(b, b.expandDims(x, axis + 1), axis + 1, int64_t{0}, dilations[axis] - 1, value),
        counts);
    outer[2 * axis + 1] -= dilations[axis] - 1;
  }
  x = b.pad(x,
            llvm::map_to_vector(outer, [](int64_t amount) { return std::max<int64_t>(amount, 0); }),
            value);
  if (llvm::all_of(outer, [](int64_t amount) { return amount >= 0; }))
    return x;
  Shape starts;
  Shape stops;
  for (int64_t axis = 0; axis < rank; ++axis) {
    starts.push_back(std::max<int64_t>(-outer[2 * axis], 0));
    stops.push_back(outer[2 * axis + 1] < 0 ? outer[2 * axis + 1] : INT32_MAX);
  }
  return b.make<StridedSliceOp>(x, b.ints(starts), b.ints(stops), b.ints(Shape(rank, 1)));
}

Value padDynamically(Builder &b, Value x, Value amounts, Dims dilations, Value value) {
  LATHE_REQUIRE(dilations.size() == rankOf(x) && specOf(amounts).shape == Shape({rankOf(x), 2}),
                "its padding does not suit ", specOf(x));
  if (const std::optional<Shape> known = constantInts(amounts))
    return padAndDilate(b, x, *known, dilations, value);
  return b.make<PadOp>(padAndDilate(b, x, Shape(2 * rankOf(x), 0), dilations, value), amounts,
                       value);
}

void addStructureOps(Lowerings &rows) {
  rows["constant"] = [](Builder &b, Node &n) -> Values {
    const auto value = n.attribute<mlir::ElementsAttr>("value");
    LATHE_REQUIRE(n.op->getNumResults() == 1, "it must have one result");
    // Widened 4-bit integers would not wrap around, so they may only be converted.
    if (!llvm::all_of(n.op->getUsers(),
                      [](Operation *user) { return user->getName().stripDialect() == "convert"; }))
      declared(n);
    return asDeclared(b, n, storedConstant(b, value));
  };
  rows["iota"] = [](Builder &b, Node &n) -> Values { return iotaOf(b, n, declaredShape(b, n)); };
  rows["dynamic_iota"] = [](Builder &b, Node &n) -> Values { return iotaOf(b, n, b.asInts(n[0])); };
  rows["broadcast_in_dim"] = [](Builder &b, Node &n) -> Values {
    return broadcastInDim(b, n, n[0], n.ints("dims"), declaredShape(b, n));
  };
  rows["dynamic_broadcast_in_dim"] = [](Builder &b, Node &n) -> Values {
    return broadcastInDim(b, n, n[0], n.ints("dims"), withDeclaredSizes(b, n, n[1]));
  };
  rows["broadcast"] = [](Builder &b, Node &n) -> Values {
    return b.broadcastTo(n[0], declaredShape(b, n));
  };
  rows["reshape"] = [](Builder &b, Node &n) -> Values {
    return b.reshape(n[0], declaredShape(b, n));
  };
  rows["dynamic_reshape"] = [](Builder &b, Node &n) -> Values {
    const Value shape = withDeclaredSizes(b, n, n[1]);
    const bool isPlain =
        !isConstant(shape) && declared(n).shape && asReshapeOperand(declared(n).dims());
    return isPlain ? b.reshape(n[0], declared(n).dims()) : b.reshape(n[0], shape);
  };
  rows["get_dimension_size"] = [](Builder &b, Node &n) -> Values {
    return b.dim(n[0], n.integer("dim"));
  };
  rows["transpose"] = [](Builder &b, Node &n) -> Values {
    return b.transpose(n[0], n.ints("dims"));
  };
  rows["reverse"] = [](Builder &b, Node &n) -> Values {
    return b.make<ReverseOp>(n[0], b.ints(n.ints("dims")));
  };
  rows["concatenate"] = [](Builder &b, Node &n) -> Values {
    return b.concat(n.range(0), n.integer("dim"));
  };
  rows["slice"] = lowerSlice;
  rows["real_dynamic_slice"] = [](Builder &b, Node &n) -> Values {
    const Value starts = b.asInts(n[1]);
    if (uniformValue(n[3]) == 1)
      return b.make<SliceOp>(n[0], starts, withDeclaredSizes(b, n, b.sub(b.asInts(n[2]), starts)));
    const Value taken = b.make<StridedSliceOp>(n[0], starts, b.asInts(n[2]), b.asInts(n[3]));
    return b.reshape(taken, withDeclaredSizes(b, n, b.shape(taken)));
  };
  rows["dynamic_pad"] = [](Builder &b, Node &n) -> Values {
    const Shape dilations = llvm::map_to_vector<6>(n.constantInts(4, "its interior padding"),
                                                   [](int64_t gap) { return addDims(gap, 1); });
    return padDynamically(b, n[0], b.stack({b.asInts(n[2]), b.asInts(n[3])}, 1), dilations, n[1]);
  };
  rows["pad"] = lowerInteriorPad;

  rows["optimization_barrier"] = [](Builder &, Node &n) { return n.operands; };
  rows["while"] = lowerWhile;
  rows["case"] = [](Builder &b, Node &n) { return lowerCase(b, n, 0); };
  rows["if"] = [](Builder &b, Node &n) {
    return b.branch(n[0], [&] { return apply(b, n, 0, {}); }, [&] { return apply(b, n, 1, {}); });
  };
  rows["map"] = [](Builder &b, Node &n) -> Values {
    return b.broadcastTo(apply(b, n, 0, n.operands).front(), b.shape(n[0]));
  };
}

} // namespace lathe::hlo
