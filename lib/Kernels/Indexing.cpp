#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Scatter.h"
#include "Kernels/Walk.h"

#include <cstring>

namespace lathe::kernels {
namespace {

constexpr int64_t kSkipped = -1;

/// The flat position in `sizes` of each of `count` index tuples, or kSkipped.
Shape flatten(const Tensor &indices, int64_t count, Dims sizes, OutOfRange outOfRange) {
  const Shape values = indices.toInts();
  Shape positions(count, 0);
  const int64_t *next = values.data();
  for (int64_t &position : positions) {
    for (const int64_t size : sizes) {
      int64_t index = *next++;
      if (outOfRange == OutOfRange::Clamp && size > 0)
        index = std::clamp<int64_t>(index, 0, size - 1);
      const bool inside = index >= 0 && index < size;
      LATHE_REQUIRE(inside || outOfRange == OutOfRange::Zero, "index ", index, " is outside [0, ",
                    size, ")");
      position = inside && position != kSkipped ? position * size + index : kSkipped;
    }
  }
  return positions;
}

/// Copies slices of `width` bytes, and returns the end of what it wrote.
char *copySlices(const char *source, Dims positions, size_t width, char *target) {
  for (const int64_t position : positions) {
    if (position == kSkipped)
      std::memset(target, 0, width);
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

Tensor gather(const Tensor &x, const Tensor &indices, int64_t axis, int64_t batchRank,
              OutOfRange outOfRange, Dims resultShape) {
  Tensor result(x.dtype(), resultShape);
  if (result.size() == 0)
    return result;
  const AroundAxis around(x.shape(), axis);
  const Shape positions = flatten(indices, indices.size(), around.length, outOfRange);
  const int64_t batches = elementCount(Dims(x.shape()).take_front(batchRank));
  const int64_t perBatch = indices.size() / batches;
  const size_t width = around.inner * sizeOf(x.dtype());
  char *target = result.mutableData<char>();
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    const int64_t batch = outer / (around.outer / batches);
    target = copySlices(x.data<char>() + outer * around.length * width,
                        Dims(positions).slice(batch * perBatch, perBatch), width, target);
  }
  return result;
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
  for (auto [i, position] : llvm::enumerate(positions)) {
    if (position == kSkipped)
      continue;
    Tensor update = updates.part(static_cast<int64_t>(i) * sliceSize, sliceSize);
    if (combine)
      update = binary(*combine, target.part(position * sliceSize, sliceSize), update);
    std::memcpy(target.mutableData<char>() + position * width, update.data<char>(), width);
  }
}

Tensor scatterNd(const Tensor &x, const Tensor &indices, const Tensor &updates,
                 std::optional<Binary> combine, OutOfRange outOfRange) {
  Tensor result = broadcastTo(x, x.shape());
  scatterInto(result, indices, updates, combine, outOfRange);
  return result;
}

} // namespace lathe::kernels
