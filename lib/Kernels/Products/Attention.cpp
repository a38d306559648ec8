#include "Kernels/BinaryKind.h"
#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// The matrices of one operand.
struct Batch {
  explicit Batch(const View &view)
      : offsets(leadingOffsets(view, 2)), rows(view.dim(-2)), columns(view.dim(-1)),
        rowStride(view.strides.end()[-2]), columnStride(view.strides.back()) {}

  /// out = a times matrix `index`
  void multiply(const float *a, int64_t count, int64_t aStride, const float *all, int64_t index,
                float *out) const {
    const auto pack = [&](int64_t column, int64_t width, float *panels) {
      vector::packPanels(
          {all + offsets[index] + column * columnStride, rows, rowStride, width, columnStride},
          nullptr, panels);
    };
    vector::gemm({.rows = count,
                  .columns = columns,
                  .a = a,
                  .aStride = aStride,
                  .length = rows,
                  .pack = pack,
                  .result = out,
                  .resultStride = columns});
  }

  std::vector<int64_t> offsets;
  int64_t rows, columns, rowStride, columnStride;
};

} // namespace

Task attentionTask(const Attention &attention) {
  constexpr int64_t kBlockRows = 132;
  const Batch queries(attention.queries);
  const Batch keys(attention.keys);
  const Batch values(attention.values);
  const std::optional<Batch> mask(attention.mask);
  const int64_t length = keys.columns;
  const int64_t blocks = llvm::divideCeilSigned(queries.rows, kBlockRows);
  const int64_t count = static_cast<int64_t>(queries.offsets.size()) * blocks;
  const int64_t most = std::min(queries.rows, kBlockRows);
  const vector::BinaryRun times = vector::binaryRun(Binary::Mul);
  const vector::BinaryRun plus = vector::binaryRun(Binary::Add);
  return {[=, scale = attention.scale](Addresses at) {
    parallelFor(count, grainFor(most * length * keys.rows / 4), [&](int64_t part, int64_t last) {
      const Scratch scratch(most * length * sizeof(float));
      auto *const scores = scratch.as<float>();
      for (; part < last; ++part) {
        const int64_t i = part / blocks;
        const int64_t row = part % blocks * kBlockRows;
        const int64_t rows = std::min(kBlockRows, queries.rows - row);
        keys.multiply(at.get<float>(0) + queries.offsets[i] + row * queries.rowStride, rows,
                      queries.rowStride, at.get<float>(1), i, scores);
        if (scale != 1)
          times(scores, true, &scale, false, scores, rows * length, {});
        for (int64_t r = 0; mask && r < rows; ++r)
          plus(scores + r * length, true,
               at.get<float>(3) + mask->offsets[i] + (row + r) * mask->rowStride,
               mask->columnStride != 0, scores + r * length, length, {});
        vector::softmax(scores, scores, rows, length);
        values.multiply(scores, rows, length, at.get<float>(2), i,
                        at.get<float>(4) + (i * queries.rows + row) * values.columns);
      }
    });
  }};
}

} // namespace lathe::kernels
