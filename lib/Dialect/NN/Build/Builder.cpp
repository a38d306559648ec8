#include "Dialect/NN/Build/Builder.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "llvm/ADT/ScopeExit.h"

namespace lathe::nn {

std::optional<Shape> asReshapeOperand(Dims shape) {
  const auto dynamic = llvm::count(shape, kDynamic);
  if (dynamic > 1 || (dynamic == 1 && llvm::is_contained(shape, 0)))
    return std::nullopt;
  Shape operand(shape);
  llvm::replace(operand, kDynamic, int64_t{-1});
  return operand;
}

Values Builder::finish(Operation *op) {
  llvm::scope_exit discard([op] { op->destroy(); });
  const Specs specs = inferResults(op);
  for (auto [result, spec] : llvm::zip(op->getResults(), specs))
    result.setType(isQuantized(result) ? withShape(result.getType(), spec.shape) : type(spec));
  Values folded;
  for (const Tensor &tensor : fold(op))
    folded.push_back(constant(tensor));
  if (!folded.empty())
    return folded;
  discard.release();
  return ValueRange(ops.insert(op)->getResults());
}

Values Builder::remake(Operation *op, ValueRange operands, ArrayRef<mlir::NamedAttribute> changes) {
  Operation *copy = op->cloneWithoutRegions();
  copy->setLoc(location);
  copy->setOperands(operands);
  setPending(copy, false);
  for (const mlir::NamedAttribute change : changes)
    copy->setAttr(change.getName(), change.getValue());
  return finish(copy);
}

Value Builder::constant(const Tensor &tensor) {
  return constant(toAttribute(typeOf(ops.getContext(), tensor.spec()), tensor));
}

Value Builder::constant(mlir::ElementsAttr elements) {
  LATHE_REQUIRE(findDType(elements.getType()), "the type ", elements.getType(),
                " is not supported");
  return ConstantOp::create(ops, location, elements.getType(), elements);
}

Value Builder::scalar(DType dtype, double value) {
  return constant(value == 0 ? Tensor::zeros(dtype, {}) : Tensor::ofDoubles(dtype, {}, value));
}

Value Builder::index(int64_t value) { return constant(Tensor::ofInts(DType::I32, {}, value)); }

Value Builder::ints(Dims values) {
  return constant(Tensor::ofInts(DType::I32, static_cast<int64_t>(values.size()), values));
}

Value Builder::asInts(Value integers) {
  LATHE_REQUIRE(isInteger(dtypeOf(integers)), "expected integers, found ", dtypeOf(integers));
  if (dtypeOf(integers) != DType::I32 && isConstant(integers))
    integers = cast(integers, DType::F64);
  return cast(integers, DType::I32);
}

Value Builder::fill(Value shape, DType dtype, double value) {
  return broadcastTo(scalar(dtype, value), shape);
}

Value Builder::fillLike(Value x, double value) { return fill(shape(x), dtypeOf(x), value); }

Value Builder::unary(Unary kind, Value x) { return make<UnaryOp>(x, kind); }

std::pair<Value, Value> Builder::resolve(Term a, Term b) {
  return {a.value ? a.value : scalar(dtypeOf(b.value), a.number),
          b.value ? b.value : scalar(dtypeOf(a.value), b.number)};
}

Value Builder::binary(Binary kind, Term a, Term b, Activation activation) {
  const auto [lhs, rhs] = resolve(a, b);
  return make<BinaryOp>(lhs, rhs, kind, activation);
}

Value Builder::select(Value condition, Term onTrue, Term onFalse) {
  const auto [yes, no] = resolve(onTrue, onFalse);
  return make<SelectOp>(condition, yes, no);
}

Value Builder::cast(Value x, DType to) { return dtypeOf(x) == to ? x : make<CastOp>(x, to); }

Value Builder::activate(Activation activation, Value x) {
  const std::optional<Unary> function = asUnary(activation);
  return function ? unary(*function, x) : x;
}

Value Builder::shape(Value x) { return make<ShapeOp>(x); }

Value Builder::dims(Value x, Dims axes) {
  const int64_t rank = rankOf(x);
  const Shape resolved =
      llvm::map_to_vector<6>(axes, [&](int64_t a) { return resolveAxis(a, rank); });
  if (const Shape sizes = permute(shapeOf(x), resolved); isStatic(sizes))
    return ints(sizes);
  const auto count = static_cast<int64_t>(axes.size());
  if (resolved == iota(resolved[0], resolved[0] + count))
    return slice(shape(x), 0, resolved[0], count);
  return gather(shape(x), ints(resolved));
}

Value Builder::dim(Value x, int64_t axis) {
  if (dimOf(x, axis) != kDynamic)
    return index(dimOf(x, axis));
  return gather(shape(x), index(resolveAxis(axis, rankOf(x))));
}

Value Builder::reshape(Value x, Value shape) { return make<ReshapeOp>(x, asInts(shape)); }

Value Builder::reshape(Value x, Dims shape) {
  if (specOf(x).isStatic() && shapeOf(x) == shape)
    return x;
  const std::optional<Shape> operand = asReshapeOperand(shape);
  if (!operand)
    fail("too many sizes of ", show(shape), " are dynamic; fix some with --input-shape");
  return reshape(x, ints(*operand));
}

Value Builder::mergeAxes(Value x, Dims counts) {
  if (llvm::all_of(counts, [](int64_t count) { return count == 1; }))
    return x;
  const Shape input = shapeOf(x);
  Shape merged;
  SmallVector<Shape> groups;
  for (int64_t first = 0; const int64_t count : counts) {
    merged.push_back(elementCount(Dims(input).slice(first, count)));
    groups.push_back(iota(first, first + count));
    first += count;
  }
  if (asReshapeOperand(merged))
    return reshape(x, merged);
  Values sizes;
  for (const Shape &axes : groups)
    sizes.push_back(axes.size() == 1 ? dims(x, axes)
                                     : reduce(Reduction::Prod, dims(x, axes), 0, true));
  return reshape(x, concat(sizes, 0));
}

Value Builder::expandDims(Value x, int64_t axis) { return make<ExpandDimsOp>(x, index(axis)); }

Value Builder::squeeze(Value x, Dims axes) { return axes.empty() ? x : make<SqueezeOp>(x, axes); }

Value Builder::transpose(Value x, Dims order) {
  return order == Dims(iota(0, rankOf(x))) ? x : make<TransposeOp>(x, ints(order));
}

Value Builder::moveAxis(Value x, int64_t from, int64_t to) {
  const int64_t rank = rankOf(x);
  Shape order = iota(0, rank);
  order.erase(order.begin() + resolveAxis(from, rank));
  order.insert(order.begin() + resolveAxis(to, rank), resolveAxis(from, rank));
  return transpose(x, order);
}

Value Builder::broadcastTo(Value x, Value shape) { return make<BroadcastToOp>(x, asInts(shape)); }

Value Builder::concat(ValueRange parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : make<ConcatOp>(parts, axis);
}

Value Builder::stack(ValueRange parts, int64_t axis) { return make<StackOp>(parts, axis); }

Value Builder::slice(Value x, int64_t axis, int64_t start, int64_t size) {
  axis = resolveAxis(axis, rankOf(x));
  if (start == 0 && (size == -1 || size == dimOf(x, axis)))
    return x;
  Shape starts(rankOf(x), 0);
  Shape sizes(rankOf(x), -1);
  starts[axis] = start;
  sizes[axis] = size;
  return make<SliceOp>(x, ints(starts), ints(sizes));
}

Value Builder::pad(Value x, Dims amounts, Term value) {
  if (llvm::all_of(amounts, [](int64_t amount) { return amount == 0; }))
    return x;
  const Value table = constant(Tensor::ofInts(DType::I32, {rankOf(x), 2}, amounts));
  return make<PadOp>(x, table, resolve(x, value).second);
}

Value Builder::gather(Value x, Value indices, int64_t axis, int64_t batchRank) {
  return make<GatherOp>(x, indices, axis, batchRank, OutOfRange::Error);
}

Value Builder::reduce(Reduction kind, Value x, Dims axes, bool keepDims) {
  return axes.empty() ? x : make<ReduceOp>(x, ints(axes), kind, keepDims);
}

Value Builder::matmul(Value a, Value b, bool transposeA, bool transposeB) {
  return make<MatmulOp>(a, b, Value(), transposeA, transposeB);
}

} // namespace lathe::nn
