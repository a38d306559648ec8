#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Scatter.h"
#include "Kernels/Walk.h"
#include "Tensor/Cast.h"

#include <cstring>

namespace lathe::kernels {
namespace {

constexpr int64_t kSkipped = -1;

/// The place that `index` means on an axis of `size`, or kSkipped.
int64_t placeOf(int64_t index, int64_t size, OutOfRange outOfRange) {
  if (index >= 0 && index < size)
    return index;
  if (outOfRange == OutOfRange::Clamp && size > 0)
    return index < 0 ? 0 : size - 1;
  LATHE_REQUIRE(outOfRange == OutOfRange::Zero, "index ", index, " is outside [0, ", size, ")");
  return kSkipped;
}

/// The flat position in `sizes` of each of `count` index tuples, or kSkipped.
Shape flatten(const Tensor &indices, int64_t count, Dims sizes, OutOfRange outOfRange) {
  const Shape values = indices.toInts();
  Shape positions(count, 0);
  const int64_t *next = values.data();
  for (int64_t &position : positions) {
    for (const int64_t size : sizes) {
      const int64_t place = placeOf(*next++, size, outOfRange);
      position = place != kSkipped && position != kSkipped ? position * size + place : kSkipped;
    }
  }
  return positions;
}

/// Copies slices of `width` bytes, and returns the end of what it wrote.
char *copySlices(const char *source, Dims positions, size_t width, char *target) {
  for (const int64_t position : positions) {
    if (position == kSkipped)
      std::memset(target, 0, width);
    else if (width == 4)
      std::memcpy(target, source + position * 4, 4);
    else
      std::memcpy(target, source + position * width, width);
    target += width;
  }
  return target;
}

Shape flattenTuples(const Tensor &x, const Tensor &indices, OutOfRange outOfRange) {
  return flatten(indices, elementCount(Dims(indices.shape()).drop_back()),
                 Dims(x.shape()).take_front(indices.dim(-1)), outOfRange);
}

} // namespace

Task gatherTask(const View &x, const View &indices, int64_t axis, int64_t batchRank,
                OutOfRange outOfRange) {
  const AroundAxis around(x.shape, axis);
  const int64_t count = indices.size();
  const int64_t batches = elementCount(Dims(x.shape).take_front(batchRank));
  const int64_t perBatch = count / batches;
  const int64_t outerPerBatch = around.outer / batches;
  const size_t width = around.inner * sizeOf(x.dtype);
  auto run = [=, widen = castRun(indices.dtype, DType::I64)](Addresses at) {
    const MutableArrayRef<int64_t> positions(at.get<int64_t>(3), count);
    widen(at.get(1), 1, positions.data(), count);
    for (int64_t &position : positions)
      position = placeOf(position, around.length, outOfRange);
    const char *source = at.get(0);
    char *target = at.get(2);
    for (int64_t batch = 0; batch < batches; ++batch)
      for (int64_t i = 0; i < outerPerBatch; ++i, source += around.length * width)
        target = copySlices(source, positions.slice(batch * perBatch, perBatch), width, target);
  };
  return {run, count * sizeof(int64_t)};
}

Tensor gather(const Tensor &x, const Tensor &indices, int64_t axis, int64_t batchRank,
              OutOfRange outOfRange, Dims resultShape) {
  if (elementCount(resultShape) == 0)
    return {x.dtype(), resultShape};
  return runOnce(gatherTask(x, indices, axis, batchRank, outOfRange), {x, indices}, x.dtype(),
                 resultShape);
}

Tensor gatherNd(const Tensor &x, const Tensor &indices, OutOfRange outOfRange, Dims resultShape) {
  Tensor result(x.dtype(), resultShape);
  const int64_t sliceSize = elementCount(Dims(x.shape()).drop_front(indices.dim(-1)));
  copySlices(x.data<char>(), flattenTuples(x, indices, outOfRange), sliceSize * sizeOf(x.dtype()),
             result.mutableData<char>());
  return result;
}

void scatterInto(Tensor &target, const Tensor &indices, const Tensor &updates,
                 std::optional<Binary> combine, OutOfRange outOfRange) {
  const int64_t sliceSize = elementCount(Dims(target.shape()).drop_front(indices.dim(-1)));
  const size_t width = sliceSize * sizeOf(target.dtype());
  const Shape positions = flattenTuples(target, indices, outOfRange);
  if (sliceSize == 0 || positions.empty())
    return;
  const View slice(target.dtype(), sliceSize);
  const Task task = combine ? binaryTask(*combine, slice, slice, Activation::None) : Task();
  Tensor combined(target.dtype(), sliceSize);
  for (auto [i, position] : llvm::enumerate(positions)) {
    if (position == kSkipped)
      continue;
    // The rows of a large table are not in the cache.
    if (const size_t later = i + 8; later < positions.size() && positions[later] != kSkipped)
      for (size_t line = 0; line < std::min<size_t>(width, 256); line += 64)
        __builtin_prefetch(target.data<char>() + positions[later] * width + line, 1);
    char *place = target.mutableData<char>() + position * width;
    const char *update = updates.data<char>() + i * width;
    if (task)
      task({place, update, combined.mutableData<char>()});
    else if (combine)
      combined = binary(*combine, target.part(position * sliceSize, sliceSize),
                        updates.part(static_cast<int64_t>(i) * sliceSize, sliceSize));
    std::memcpy(place, combine ? combined.data<char>() : update, width);
  }
}

Tensor scatterNd(const Tensor &x, const Tensor &indices, const Tensor &updates,
                 std::optional<Binary> combine, OutOfRange outOfRange) {
  Tensor result = broadcastTo(x, x.shape());
  scatterInto(result, indices, updates, combine, outOfRange);
  return result;
}

} // namespace lathe::kernels
