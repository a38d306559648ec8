#include "Dialect/NN/IR/ShapeOps.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Window.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/ShapeOps.cpp.inc"

namespace lathe::nn {

void addShapeFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/ShapeOps.cpp.inc"
      >();
}

namespace {

Tensors reshapeTo(Inputs in, ArrayRef<Spec> out) { return {in[0].reshaped(out[0].dims())}; }

/// The shape that all `parts` share, but for `freeAxis`, where their sizes add up.
std::optional<Shape> sharedShape(Facts parts, std::optional<int64_t> freeAxis) {
  const Fact *ranked = llvm::find_if(parts, [](const Fact &part) { return part.shape; });
  if (ranked == parts.end())
    return std::nullopt;
  Shape shape(ranked->rank(), kDynamic);
  const int64_t free = freeAxis ? resolveAxis(*freeAxis, ranked->rank()) : -1;
  if (freeAxis)
    shape[free] = 0;
  for (const Fact &part : parts) {
    LATHE_REQUIRE(!part.shape || part.rank() == ranked->rank(), "the parts' ranks differ: ", part,
                  " and ", *ranked);
    for (int64_t axis = 0; axis < ranked->rank(); ++axis)
      shape[axis] = axis == free ? addDims(shape[axis], part.dim(axis))
                                 : mergeDims(shape[axis], part.dim(axis), "the parts' sizes");
  }
  return shape;
}

Tensors cut(const Tensor &x, int64_t axis, ArrayRef<Spec> parts, bool dropsAxis) {
  Shape begin(x.rank(), 0);
  Shape sizes = x.shape();
  Tensors results;
  for (const Spec &part : parts) {
    sizes[axis] = dropsAxis ? 1 : part.dim(axis);
    results.push_back(kernels::slice(x, begin, sizes).reshaped(part.dims()));
    begin[axis] += sizes[axis];
  }
  return results;
}

Shape nonNegative(const Fact &fact, int64_t count, StringRef what) {
  Shape values = fact.ints(count, what);
  LATHE_REQUIRE(llvm::all_of(values, [](int64_t v) { return v >= 0 || v == kDynamic; }), what, " ",
                show(values), " must not be negative");
  return values;
}

Spec padded(const Fact &input, const Fact &amountsFact) {
  const Shape amounts = nonNegative(amountsFact, 2 * input.rank(), "the padding");
  Shape shape = input.dims();
  for (auto [axis, size] : llvm::enumerate(shape))
    size = addDims(size, addDims(amounts[2 * axis], amounts[2 * axis + 1]));
  return {input.dtype, shape};
}

int64_t divideEvenly(int64_t size, int64_t parts) {
  if (size == kDynamic || parts == kDynamic)
    return kDynamic;
  LATHE_REQUIRE(parts > 0 && size % parts == 0, "a size of ", size, " does not divide by ", parts);
  return size / parts;
}

Shape blockOf(Facts in) {
  const int64_t count = in[1].dim(0);
  LATHE_REQUIRE(count >= 1 && count < in[0].rank(), "the block does not suit ", in[0]);
  return nonNegative(in[1], count, "the block");
}

/// `batched` as [block0, block1, ..., batch, size0, size1, ..., rest].
Shape splitBatch(Dims batched, Dims block) {
  return concatDims({block, batched[0] / elementCount(block), batched.slice(1, block.size()),
                     elementCount(batched.drop_front(1 + block.size()))});
}

} // namespace

Specs ShapeOp::infer(Facts in) {
  return {{DType::I32, Shape{in[0].shape ? in[0].rank() : kDynamic}}};
}

Tensors ShapeOp::compute(Inputs in, ArrayRef<Spec>) {
  return {Tensor::ofInts(DType::I32, in[0].rank(), in[0].shape())};
}

Specs ReshapeOp::infer(Facts in) {
  std::optional<Shape> shape = in[1].ints();
  if (!shape)
    return {{in[0].dtype}};
  const Shape asked = *shape;
  const int64_t total = in[0].shape ? elementCount(in[0].dims()) : kDynamic;
  LATHE_REQUIRE(llvm::count(asked, -1) <= 1, "the shape ", show(asked), " has more than one -1");
  if (int64_t *open = llvm::find(*shape, -1); open != shape->end()) {
    *open = 1;
    int64_t others = elementCount(*shape);
    int64_t available = total;
    // With no elements, TensorFlow divides the sizes that are not 0.
    if (others == 0 && in[0].isStatic()) {
      auto nonZero = [](Dims dims) {
        return elementCount(llvm::filter_to_vector(dims, [](int64_t size) { return size != 0; }));
      };
      others = nonZero(*shape);
      available = nonZero(in[0].dims());
    }
    *open = available == kDynamic || others <= 0 ? kDynamic : available / others;
  }
  const int64_t count = elementCount(*shape);
  LATHE_REQUIRE(count == total || count == kDynamic || total == kDynamic, "cannot reshape ", in[0],
                " to ", show(asked));
  return {{in[0].dtype, shape}};
}

Tensors ReshapeOp::compute(Inputs in, ArrayRef<Spec> out) { return reshapeTo(in, out); }

Specs ExpandDimsOp::infer(Facts in) {
  if (!in[0].shape)
    return {in[0]};
  const int64_t axis = in[1].ints(1, "the axis")[0];
  if (axis == kDynamic)
    return {{in[0].dtype, Shape(in[0].rank() + 1, kDynamic)}};
  Shape shape = in[0].dims();
  shape.insert(shape.begin() + resolveAxis(axis, in[0].rank() + 1), 1);
  return {{in[0].dtype, shape}};
}

Tensors ExpandDimsOp::compute(Inputs in, ArrayRef<Spec> out) { return reshapeTo(in, out); }

Specs SqueezeOp::infer(Facts in) {
  if (!in[0].shape)
    return {in[0]};
  Shape shape = in[0].dims();
  const Shape axes = resolveAxes(getAxes(), in[0].rank());
  for (const int64_t axis : llvm::reverse(axes)) {
    LATHE_REQUIRE(shape[axis] == 1 || shape[axis] == kDynamic, "cannot squeeze axis ", axis, " of ",
                  in[0]);
    shape.erase(shape.begin() + axis);
  }
  return {{in[0].dtype, shape}};
}

Tensors SqueezeOp::compute(Inputs in, ArrayRef<Spec> out) { return reshapeTo(in, out); }

Specs TransposeOp::infer(Facts in) {
  const int64_t rank = in[0].rank();
  const Shape order = in[1].ints(rank, "the permutation");
  if (!isStatic(order))
    return {{in[0].dtype, Shape(rank, kDynamic)}};
  LATHE_REQUIRE(
      llvm::all_of(iota(0, rank), [&](int64_t a) { return llvm::is_contained(order, a); }),
      show(order), " is not a permutation");
  return {{in[0].dtype, permute(in[0].dims(), order)}};
}

Tensors TransposeOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::transpose(in[0], in[1].toInts())};
}

Specs BroadcastToOp::infer(Facts in) {
  std::optional<Shape> shape = in[1].ints();
  if (!shape || !in[0].shape)
    return {{in[0].dtype, shape}};
  const Spec result{in[0].dtype, broadcastShapes(in[0].dims(), *shape)};
  LATHE_REQUIRE(result.compatible({result.dtype, shape}), "cannot broadcast ", in[0], " to ",
                show(*shape));
  return {result.meet({result.dtype, shape})};
}

Tensors BroadcastToOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::broadcastTo(in[0], out[0].dims())};
}

Specs TileOp::infer(Facts in) {
  Shape shape = nonNegative(in[1], in[0].rank(), "the multiples");
  for (auto [times, size] : llvm::zip(shape, in[0].dims()))
    times = multiplyDims(times, size);
  return {{in[0].dtype, shape}};
}

Tensors TileOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::tile(in[0], in[1].toInts())};
}

Specs ReverseOp::infer(Facts in) { return {in[0]}; }

Tensors ReverseOp::compute(Inputs in, ArrayRef<Spec>) {
  const Shape axes = resolveAxes(in[1].toInts(), in[0].rank());
  LATHE_REQUIRE(std::ssize(axes) == in[1].size(), "it names an axis twice");
  return {kernels::reverse(in[0], axes)};
}

Specs ConcatOp::infer(Facts in) { return {{commonDType(in), sharedShape(in, getAxis())}}; }

Tensors ConcatOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::concat(in, resolveAxis(getAxis(), in[0].rank()))};
}

Specs StackOp::infer(Facts in) {
  Spec result{commonDType(in), sharedShape(in, std::nullopt)};
  if (result.shape)
    result.shape->insert(result.shape->begin() + resolveAxis(getAxis(), result.rank() + 1),
                         static_cast<int64_t>(in.size()));
  return {result};
}

Tensors StackOp::compute(Inputs in, ArrayRef<Spec> out) {
  const int64_t axis = resolveAxis(getAxis(), out[0].rank());
  Shape shape = out[0].dims();
  shape[axis] = 1;
  return {kernels::concat(
      llvm::map_to_vector(in, [&](const Tensor &part) { return part.reshaped(shape); }), axis)};
}

Specs SplitOp::infer(Facts in) {
  const int64_t axis = resolveAxis(getAxis(), in[0].rank());
  const int64_t length = in[0].dim(axis);
  const int64_t count = getNumResults();
  Shape sizes =
      in.size() > 1 ? in[1].ints(count, "the sizes") : Shape(count, divideEvenly(length, count));
  auto total = [&] { return std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, addDims); };
  if (int64_t *open = llvm::find(sizes, -1); open != sizes.end()) {
    *open = 0;
    *open = addDims(length, multiplyDims(-1, total()));
  }
  mergeDims(total(), length, "the sum of the parts and the axis");
  Specs parts;
  for (const int64_t size : sizes) {
    Shape shape = in[0].dims();
    shape[axis] = elementCount(size);
    parts.push_back({in[0].dtype, shape});
  }
  return parts;
}

Tensors SplitOp::compute(Inputs in, ArrayRef<Spec> out) {
  return cut(in[0], resolveAxis(getAxis(), in[0].rank()), out, false);
}

Specs UnstackOp::infer(Facts in) {
  Shape shape = in[0].dims();
  mergeDims(in[0].dim(getAxis()), getNumResults(), "the axis and the number of parts");
  shape.erase(shape.begin() + resolveAxis(getAxis(), in[0].rank()));
  return Specs(getNumResults(), {in[0].dtype, shape});
}

Tensors UnstackOp::compute(Inputs in, ArrayRef<Spec> out) {
  return cut(in[0], resolveAxis(getAxis(), in[0].rank()), out, true);
}

Specs PadOp::infer(Facts in) {
  commonDType({in[0], in[2]});
  return {padded(in[0], in[1])};
}

Tensors PadOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::pad(in[0], in[1].toInts(), in[2])};
}

Specs MirrorPadOp::infer(Facts in) {
  const Shape amounts = in[1].ints(2 * in[0].rank(), "the padding");
  for (auto [i, amount] : llvm::enumerate(amounts)) {
    const int64_t size = in[0].dims()[i / 2];
    LATHE_REQUIRE(size == kDynamic || amount <= 0 ||
                      amount <= size - (getMode() == Mirror::Reflect),
                  "cannot mirror ", amount, " elements of an axis of ", size);
  }
  return {padded(in[0], in[1])};
}

Tensors MirrorPadOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::mirrorPad(in[0], in[1].toInts(), getMode())};
}

Specs SpaceToBatchOp::infer(Facts in) {
  const Shape block = blockOf(in);
  const Shape amounts = nonNegative(in[2], 2 * in[1].dim(0), "the padding");
  Shape shape = in[0].dims();
  shape[0] = multiplyDims(shape[0], elementCount(block));
  for (auto [i, size] : llvm::enumerate(block))
    shape[i + 1] =
        divideEvenly(addDims(shape[i + 1], addDims(amounts[2 * i], amounts[2 * i + 1])), size);
  return {{in[0].dtype, shape}};
}

Tensors SpaceToBatchOp::compute(Inputs in, ArrayRef<Spec> out) {
  Shape amounts = concatDims({{0, 0}, in[2].toInts()});
  amounts.resize(2 * in[0].rank(), 0);
  const Tensor whole = kernels::pad(in[0], amounts, Tensor::zeros(in[0].dtype(), {}));
  const Shape order = kernels::blocksFirst(in[1].size());
  const Shape split = permute(splitBatch(out[0].dims(), in[1].toInts()), inversePermutation(order));
  return {kernels::transpose(whole.reshaped(split), order).reshaped(out[0].dims())};
}

Specs BatchToSpaceOp::infer(Facts in) {
  const Shape block = blockOf(in);
  const Shape crops = nonNegative(in[2], 2 * in[1].dim(0), "the crops");
  Shape shape = in[0].dims();
  shape[0] = divideEvenly(shape[0], elementCount(block));
  for (auto [i, size] : llvm::enumerate(block))
    shape[i + 1] = addDims(multiplyDims(shape[i + 1], size),
                           multiplyDims(-1, addDims(crops[2 * i], crops[2 * i + 1])));
  return {{in[0].dtype, shape}};
}

Tensors BatchToSpaceOp::compute(Inputs in, ArrayRef<Spec> out) {
  const Shape block = in[1].toInts();
  const Shape crops = in[2].toInts();
  Shape whole = out[0].dims();
  Shape begin(whole.size(), 0);
  for (auto [i, size] : llvm::enumerate(block)) {
    whole[i + 1] = in[0].shape()[i + 1] * size;
    begin[i + 1] = crops[2 * i];
  }
  const Tensor merged = kernels::transpose(in[0].reshaped(splitBatch(in[0].shape(), block)),
                                           inversePermutation(kernels::blocksFirst(in[1].size())));
  return {kernels::slice(merged.reshaped(whole), begin, out[0].dims())};
}

Specs RangeOp::infer(Facts in) {
  const DType dtype = commonDType(in);
  const Tensors bounds{in[0].known(), in[1].known(), in[2].known()};
  if (!llvm::all_of(bounds, [](const Tensor &bound) { return bound && bound.size() == 1; }))
    return {{dtype, Shape{kDynamic}}};
  auto rounded = [&](double value) {
    return isFloat(dtype) ? Tensor::ofDoubles(dtype, {}, value).toDoubles()[0] : value;
  };
  const double span = rounded(bounds[1].toDoubles()[0] - bounds[0].toDoubles()[0]);
  const double count = std::ceil(rounded(span / bounds[2].toDoubles()[0]));
  LATHE_REQUIRE(span * bounds[2].toDoubles()[0] >= 0 && count < 0x1p62,
                "the range never reaches its limit");
  return {{dtype, Shape{static_cast<int64_t>(count)}}};
}

Tensors RangeOp::compute(Inputs in, ArrayRef<Spec> out) {
  LATHE_REQUIRE(out[0].isStatic(), "a range's bounds must be scalars");
  Tensor counts(DType::I64, out[0].dims());
  std::iota(counts.mutableData<int64_t>(), counts.mutableData<int64_t>() + counts.size(), 0);
  const Tensor offsets =
      kernels::binary(Binary::Mul, counts.cast(out[0].dtype), in[2].reshaped({}));
  return {kernels::binary(Binary::Add, offsets, in[0].reshaped({}))};
}

} // namespace lathe::nn
