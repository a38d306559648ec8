#include "Dialect/NN/IR/IndexOps.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Movement.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/IndexOps.cpp.inc"

namespace lathe::nn {

void addIndexFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/IndexOps.cpp.inc"
      >();
}

namespace {

void checkIndices(const Fact &indices) {
  LATHE_REQUIRE(isInteger(indices.dtype), "indices must be integers, not ", indices.dtype);
}

/// The shape of the slices that the tuples in `indices` name.
std::optional<Shape> tupleSlices(const Fact &input, const Fact &indices) {
  checkIndices(indices);
  const int64_t width = indices.dim(-1);
  if (!input.shape || width == kDynamic)
    return std::nullopt;
  LATHE_REQUIRE(width <= input.rank(), "index tuples of ", width, " do not suit ", input);
  return concatDims({Dims(indices.dims()).drop_back(), Dims(input.dims()).drop_front(width)});
}

} // namespace

Specs SliceOp::infer(Facts in) {
  const Shape starts = in[1].ints(in[0].rank(), "the starts");
  Shape sizes = in[2].ints(in[0].rank(), "the sizes");
  for (auto [start, size, length] : llvm::zip(starts, sizes, in[0].dims())) {
    const int64_t room = addDims(length, multiplyDims(-1, start));
    size = size == -1 ? room : size;
    LATHE_REQUIRE((start >= 0 || start == kDynamic) && (size >= 0 || size == kDynamic) &&
                      (room == kDynamic || size <= room),
                  "the slice of ", show(sizes), " from ", show(starts), " is outside ", in[0]);
  }
  return {{in[0].dtype, sizes}};
}

Tensors SliceOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::slice(in[0], in[1].toInts(), out[0].dims())};
}

Specs StridedSliceOp::infer(Facts in) {
  const int64_t rank = in[0].rank();
  Shape shape = in[0].dims();
  for (auto [size, start, stop, step] :
       llvm::zip(shape, in[1].ints(rank, "the starts"), in[2].ints(rank, "the stops"),
                 in[3].ints(rank, "the steps")))
    size =
        isStatic({size, start, stop, step}) ? SliceRange(size, start, stop, step).count : kDynamic;
  return {{in[0].dtype, shape}};
}

Tensors StridedSliceOp::compute(Inputs in, ArrayRef<Spec> out) {
  Shape starts = in[1].toInts();
  const Shape steps = in[3].toInts();
  for (auto [start, size, step] : llvm::zip(starts, in[0].shape(), steps))
    start = SliceRange(size, start, start, step).first;
  return {kernels::slice(in[0], starts, out[0].dims(), steps)};
}

Specs UpdateSliceOp::infer(Facts in) {
  commonDType(in.take_front(2));
  (void)in[2].ints(in[0].rank(), "the starts");
  LATHE_REQUIRE(
      llvm::equal(in[0].dims(), in[1].dims(),
                  [](int64_t room, int64_t size) { return room == kDynamic || size <= room; }),
      "an update of ", in[1], " does not fit into ", in[0]);
  return {in[0]};
}

Tensors UpdateSliceOp::compute(Inputs in, ArrayRef<Spec>) {
  Shape starts = in[2].toInts();
  for (auto [start, room, size] : llvm::zip(starts, in[0].shape(), in[1].shape()))
    start = std::clamp<int64_t>(start, 0, room - size);
  return {kernels::updateSlice(in[0], in[1], starts)};
}

Specs GatherOp::infer(Facts in) {
  checkIndices(in[1]);
  if (!in[0].shape || !in[1].shape)
    return {{in[0].dtype}};
  const Dims input = in[0].dims();
  const Dims indices = in[1].dims();
  const int64_t axis = resolveAxis(getAxis(), in[0].rank());
  const int64_t batchRank = getBatchRank();
  LATHE_REQUIRE(batchRank >= 0 && batchRank <= axis && batchRank <= in[1].rank(), batchRank,
                " batch axes do not suit axis ", axis, " and the indices ", in[1]);
  Shape shape = concatDims(
      {input.take_front(axis), indices.drop_front(batchRank), input.drop_front(axis + 1)});
  for (int64_t i = 0; i < batchRank; ++i)
    shape[i] = mergeDims(input[i], indices[i], "the batch sizes");
  return {{in[0].dtype, shape}};
}

Tensors GatherOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::gather(in[0], in[1], resolveAxis(getAxis(), in[0].rank()), getBatchRank(),
                          getOutOfRange(), out[0].dims())};
}

Specs GatherNdOp::infer(Facts in) { return {{in[0].dtype, tupleSlices(in[0], in[1])}}; }

Tensors GatherNdOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::gatherNd(in[0], in[1], getOutOfRange(), out[0].dims())};
}

Specs ScatterNdOp::infer(Facts in) {
  const Spec expected{in[0].dtype, tupleSlices(in[0], in[1])};
  LATHE_REQUIRE(expected.compatible(in[2]), "the updates are ", in[2], ", not ", expected);
  LATHE_REQUIRE(!isComparison(getCombine().value_or(Binary::Add)) &&
                    getCombine() != Binary::Complex,
                "updates cannot be combined into another dtype");
  return {in[0]};
}

Tensors ScatterNdOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::scatterNd(in[0], in[1], in[2], getCombine(), getOutOfRange())};
}

} // namespace lathe::nn
