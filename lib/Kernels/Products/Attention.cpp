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

  /// out = a times the first [depth, outputs] of matrix `index`
  void multiply(const float *a, int64_t count, int64_t aStride, const float *all, int64_t index,
                int64_t depth, int64_t outputs, float *out) const {
    const auto pack = [&](int64_t column, int64_t width, float *panels) {
      vector::packPanels(
          {all + offsets[index] + column * columnStride, depth, rowStride, width, columnStride},
          nullptr, panels);
    };
    vector::gemm({.rows = count,
                  .columns = outputs,
                  .a = a,
                  .aStride = aStride,
                  .length = depth,
                  .pack = pack,
                  .result = out,
                  .resultStride = outputs});
  }

  std::vector<int64_t> offsets;
  int64_t rows, columns, rowStride, columnStride;
};

/// How many keys count for some rows of a mask. A row that is hidden throughout weighs them all.
int64_t visibleLength(const float *mask, ArrayRef<int64_t> rows, int64_t length) {
  constexpr float kHidden = -1e30F;
  int64_t visible = 0;
  for (const int64_t row : rows) {
    int64_t own = length;
    while (own > 0 && mask[row + own - 1] <= kHidden)
      --own;
    if (own == 0 || own == length)
      return length;
    visible = std::max(visible, own);
  }
  return visible;
}

} // namespace

Task attentionTask(const Attention &attention) {
  constexpr int64_t kBlockRows = 132;
  const Batch queries(attention.queries);
  const Batch keys(attention.keys);
  const Batch values(attention.values);
  const auto maskRows =
      attention.mask ? leadingOffsets(*attention.mask, 1) : std::vector<int64_t>();
  const bool maskMoves = attention.mask && attention.mask->strides.back() != 0;
  const int64_t blocks = llvm::divideCeilSigned(queries.rows, kBlockRows);
  const int64_t count = static_cast<int64_t>(queries.offsets.size()) * blocks;
  const int64_t most = std::min(queries.rows, kBlockRows);
  const vector::BinaryRun times = vector::binaryRun(Binary::Mul);
  const vector::BinaryRun plus = vector::binaryRun(Binary::Add);
  return {[=, scale = attention.scale](Addresses at) {
    parallelFor(
        count, grainFor(most * keys.columns * keys.rows / 4), [&](int64_t part, int64_t last) {
          const Scratch scratch(most * keys.columns * sizeof(float));
          auto *const scores = scratch.as<float>();
          for (; part < last; ++part) {
            const int64_t i = part / blocks;
            const int64_t row = part % blocks * kBlockRows;
            const int64_t rows = std::min(kBlockRows, queries.rows - row);
            const ArrayRef<int64_t> masks =
                maskRows.empty() ? ArrayRef<int64_t>()
                                 : ArrayRef(maskRows).slice(i * queries.rows + row, rows);
            const int64_t length =
                maskMoves ? visibleLength(at.get<float>(3), masks, keys.columns) : keys.columns;
            keys.multiply(at.get<float>(0) + queries.offsets[i] + row * queries.rowStride, rows,
                          queries.rowStride, at.get<float>(1), i, keys.rows, length, scores);
            if (scale != 1)
              times(scores, true, &scale, false, scores, rows * length, {});
            for (auto [r, mask] : llvm::enumerate(masks))
              plus(scores + r * length, true, at.get<float>(3) + mask, maskMoves,
                   scores + r * length, length, {});
            vector::softmax(scores, scores, rows, length);
            values.multiply(scores, rows, length, at.get<float>(2), i, length, values.columns,
                            at.get<float>(4) + (i * queries.rows + row) * values.columns);
          }
        });
  }};
}

} // namespace lathe::kernels
