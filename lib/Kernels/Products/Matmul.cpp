#include "Kernels/Movement.h"
#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// Copies the input into the workspace, and multiplies from there.
Task withDenseInput(Product product) {
  const View strided = std::exchange(product.input, product.input.dense());
  const Task inner = matmulTask(product);
  const size_t own = aligned(strided.bytes());
  return {[inner, own, copy = copyTask(strided, product.input)](Addresses at) {
            char *dense = at.get(Product::Workspace);
            copy({at.get(Product::Input), dense});
            inner({dense, at.get(Product::Weights), at.get(Product::Bias), at.get(Product::Addend),
                   at.get(Product::Result), dense + own});
          },
          own + inner.workspace};
}

View withBatch(const View &matrices, Dims batch) {
  return matrices.broadcastTo(concatDims({batch, Dims(matrices.shape).take_back(2)}));
}

} // namespace

Task matmulTask(const Product &product) {
  const View &b = product.weights;
  const int64_t depth = b.dim(-2);
  const int64_t columns = b.dim(-1);
  const Dims batchOfB = Dims(b.shape).drop_back(2);
  const bool hasOneMatrix = elementCount(batchOfB) == 1;
  View a = product.input;
  const int64_t inputRows = a.size() / depth;
  const std::optional<View> flat = a.reshaped({inputRows, depth});
  if (product.integers ? !a.isDense()
                       : (depth > 1 && a.strides.back() != 1) || (hasOneMatrix && !flat))
    return withDenseInput(product);

  std::vector<RightSides::Part> parts;
  for (const int64_t offset : leadingOffsets(b, 2))
    parts.push_back({offset, 0});
  const RightSides sides(product, {columns, b.strides.back(), 1, depth, b.strides.end()[-2]},
                         parts);
  const int64_t words = sides.words();
  if (hasOneMatrix)
    a = *flat;
  if (product.integers) {
    a.shape.back() = words;
    a = a.dense();
  }
  const Shape batch =
      hasOneMatrix ? Shape() : broadcastShapes(Dims(a.shape).drop_back(2), batchOfB);
  const std::vector<int64_t> ofA = leadingOffsets(withBatch(a, batch), 2);
  const std::vector<int64_t> ofB =
      hasOneMatrix ? std::vector<int64_t>{0}
                   : leadingOffsets(View(b.dtype, batchOfB).broadcastTo(batch), 0);
  const int64_t rows = a.dim(-2);
  const int64_t rowStride = a.strides.end()[-2];
  const int64_t grain = grainFor(rows * depth * columns / 8);

  auto run = [=](Addresses at) {
    const float *left = at.get<float>(Product::Input);
    if (const std::optional<IntegerScheme> &integers = sides.product.integers) {
      auto *wide = at.get<float>(Product::Workspace);
      parallelFor(inputRows, grainFor(depth / 4), [&](int64_t first, int64_t last) {
        widenPixels(at.get(Product::Input) + first * depth, integers->input, last - first, depth,
                    depth, wide + first * words);
      });
      left = wide;
    }
    parallelFor(static_cast<int64_t>(ofA.size()), grain, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        vector::Gemm gemm{.rows = rows, .a = left + ofA[i], .aStride = rowStride, .length = words};
        sides.multiplyInto(gemm, ofB[i], at, i * rows * columns, columns);
      }
    });
  };
  return {run, product.integers ? inputRows * words * sizeof(float) : 0};
}

} // namespace lathe::kernels
