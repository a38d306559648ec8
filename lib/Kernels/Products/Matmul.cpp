#include "Kernels/Movement.h"
#include "Kernels/Products/ByteProduct.h"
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
  if ((depth > 1 && a.strides.back() != 1) || (hasOneMatrix && !flat))
    return withDenseInput(product);

  Matrices matrices{columns, b.strides.back(), depth, b.strides.end()[-2]};
  for (const int64_t offset : leadingOffsets(b, 2))
    matrices.parts.push_back({offset, 0});
  if (hasOneMatrix)
    a = *flat;
  const Shape batch =
      hasOneMatrix ? Shape() : broadcastShapes(Dims(a.shape).drop_back(2), batchOfB);
  const std::vector<int64_t> ofA = leadingOffsets(withBatch(a, batch), 2);
  const std::vector<int64_t> ofB =
      hasOneMatrix ? std::vector<int64_t>{0}
                   : leadingOffsets(View(b.dtype, batchOfB).broadcastTo(batch), 0);
  const int64_t rows = a.dim(-2);
  const int64_t rowStride = a.strides.end()[-2];
  const int64_t grain = grainFor(rows * depth * columns / 8);

  auto forEachMatrix = [&](auto multiply) {
    return Task{[=, size = static_cast<int64_t>(sizeOf(a.dtype))](Addresses at) {
      parallelFor(std::ssize(ofA), grain, [&](int64_t first, int64_t last) {
        for (int64_t i = first; i < last; ++i)
          multiply(at.get(Product::Input) + ofA[i] * size, ofB[i], at, i * rows * columns);
      });
    }};
  };
  if (product.multipliesBytes())
    return forEachMatrix([=, sides = ByteProduct(product, matrices)](const char *left, size_t part,
                                                                     Addresses at, int64_t offset) {
      sides.multiplyInto({{.count = rows, .first = left, .stride = rowStride, .length = depth}},
                         part, at, offset, columns);
    });
  return forEachMatrix([=, sides = RightSides(product, matrices)](const char *left, size_t part,
                                                                  Addresses at, int64_t offset) {
    vector::Gemm gemm{.rows = rows,
                      .a = reinterpret_cast<const float *>(left),
                      .aStride = rowStride,
                      .length = depth};
    sides.multiplyInto(gemm, part, at, offset, columns);
  });
}

} // namespace lathe::kernels
