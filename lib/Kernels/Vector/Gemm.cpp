#include "Kernels/Transpose.h"
#include "Kernels/Vector/Vector.h"
#include "Support/Parallel.h"
#include "Tensor/Tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Gemm.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, 16> kTag;
using V = hn::Vec<hn::CappedTag<float, 16>>;

// A tile of the result lives in registers. A panel of B, one tile wide, stays in the L1 cache
// while the rows go by; a block of A's rows and a group of panels share the L2 cache.
constexpr int64_t kLanes = hn::MaxLanes(kTag);
constexpr int64_t kTileRows = 6;
constexpr int64_t kTileColumns = 2 * kLanes;
constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockRows = 240;
constexpr int64_t kGroupColumns = 128;

struct Tile {
  const float *a;
  int64_t aStride;
  const float *panel;
  int64_t depth;
  /// What the sums start from: the bias with stride 0, or the sums so far.
  const float *start;
  int64_t startStride;
  float *out;
  int64_t outStride;
  Interval clamp;
};

template <int Rows>
void multiplyTile(const Tile &tile) {
  std::array<V, Rows> left;
  std::array<V, Rows> right;
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    left[row] = hn::LoadU(kTag, tile.start + row * tile.startStride);
    right[row] = hn::LoadU(kTag, tile.start + row * tile.startStride + kLanes);
  }
#pragma unroll 4
  for (int64_t k = 0; k < tile.depth; ++k) {
    const V leftB = hn::Load(kTag, tile.panel + k * kTileColumns);
    const V rightB = hn::Load(kTag, tile.panel + k * kTileColumns + kLanes);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const V a = hn::Set(kTag, tile.a[row * tile.aStride + k]);
      left[row] = hn::MulAdd(a, leftB, left[row]);
      right[row] = hn::MulAdd(a, rightB, right[row]);
    }
  }
  // With the sum as the second operand, a NaN passes through Min and Max.
  const V low = hn::Set(kTag, tile.clamp.low);
  const V high = hn::Set(kTag, tile.clamp.high);
  float *const out = tile.out;
  const int64_t outStride = tile.outStride;
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    hn::StoreU(hn::Min(high, hn::Max(low, left[row])), kTag, out + row * outStride);
    hn::StoreU(hn::Min(high, hn::Max(low, right[row])), kTag, out + row * outStride + kLanes);
  }
}

void multiplyTile(const Tile &tile, int64_t rows, int64_t columns) {
  constexpr std::array kByRows = {multiplyTile<1>, multiplyTile<2>, multiplyTile<3>,
                                  multiplyTile<4>, multiplyTile<5>, multiplyTile<6>};
  if (columns == kTileColumns)
    return kByRows[rows - 1](tile);
  std::array<float, kTileRows * kTileColumns> buffer{};
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(tile.start + row * tile.startStride, columns, &buffer[row * kTileColumns]);
  Tile padded = tile;
  padded.start = padded.out = buffer.data();
  padded.startStride = padded.outStride = kTileColumns;
  kByRows[rows - 1](padded);
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(&buffer[row * kTileColumns], columns, tile.out + row * tile.outStride);
}

/// Lays out B[k, k + depth)[column, column + width) as panels of [depth, kTileColumns].
void packPanels(const Gemm &p, int64_t k, int64_t depth, int64_t column, int64_t width,
                float *panels) {
  const int64_t whole = width - width % kTileColumns;
  if (whole < width)
    std::fill_n(panels + whole * depth, kTileColumns * depth, 0.0F);
  if (p.transposeB) {
    for (int64_t c = 0; c < width; c += kTileColumns)
      transposeBlock(p.b + (column + c) * p.depth + k, p.depth, panels + c * depth, kTileColumns,
                     std::min(kTileColumns, width - c), depth);
    return;
  }
  for (int64_t i = 0; i < depth; ++i) {
    const float *row = p.b + (k + i) * p.columns + column;
    for (int64_t c = 0; c < whole; c += kTileColumns)
      std::memcpy(panels + c * depth + i * kTileColumns, row + c, kTileColumns * sizeof(float));
    std::copy(row + whole, row + width, panels + whole * depth + i * kTileColumns);
  }
}

void multiplyBlock(const Gemm &p, int64_t row, int64_t rows, int64_t firstColumn,
                   int64_t lastColumn) {
  thread_local Tensor scratch(DType::F32, (kGroupColumns + kBlockRows) * kBlockDepth);
  auto *const panels = scratch.mutableData<float>();
  float *const gathered = panels + kGroupColumns * kBlockDepth;
  const int64_t depthStep =
      llvm::divideCeilSigned(p.depth, llvm::divideCeilSigned(p.depth, kBlockDepth));
  for (int64_t k = 0; k < p.depth; k += depthStep) {
    const int64_t depth = std::min(depthStep, p.depth - k);
    const float *a = p.a ? p.a + row * p.depth + k : gathered;
    const int64_t aStride = p.a ? p.depth : depth;
    for (int64_t r = 0; !p.a && r < rows; ++r)
      p.gatherRow(row + r, k, k + depth, gathered + r * depth);
    const Interval clamp = k + depth == p.depth ? p.clamp : Interval();

    for (int64_t group = firstColumn; group < lastColumn; group += kGroupColumns) {
      const int64_t width = std::min(kGroupColumns, lastColumn - group);
      packPanels(p, k, depth, group, width, panels);
      for (int64_t c = 0; c < width; c += kTileColumns) {
        for (int64_t r = 0; r < rows; r += kTileRows) {
          float *out = p.result + (row + r) * p.resultStride + group + c;
          multiplyTile({a + r * aStride, aStride, panels + c * depth, depth,
                        k == 0 ? p.bias + group + c : out, k == 0 ? 0 : p.resultStride, out,
                        p.resultStride, clamp},
                       std::min(kTileRows, rows - r), std::min(kTileColumns, width - c));
        }
      }
    }
  }
}

void multiply(const Gemm &p) {
  if (p.rows == 0 || p.columns == 0)
    return;
  auto evenStep = [](int64_t total, int64_t parts, int64_t unit) {
    return llvm::divideCeilSigned(total, parts * unit) * unit;
  };
  const int64_t rowStep = evenStep(p.rows, llvm::divideCeilSigned(p.rows, kBlockRows), kTileRows);
  const int64_t rowBlocks = llvm::divideCeilSigned(p.rows, rowStep);
  // Columns are split only to keep every thread busy, as each part gathers A again.
  const bool small = p.rows * p.columns * p.depth < (1 << 18);
  const int64_t wanted = small || threadCount() == 1 ? 1 : 2 * threadCount();
  const int64_t columnStep =
      evenStep(p.columns, llvm::divideCeilSigned(wanted, rowBlocks), kTileColumns);
  const int64_t columnBlocks = llvm::divideCeilSigned(p.columns, columnStep);
  parallelFor(rowBlocks * columnBlocks, 1, [&](int64_t block, int64_t) {
    const int64_t row = block / columnBlocks * rowStep;
    const int64_t column = block % columnBlocks * columnStep;
    multiplyBlock(p, row, std::min(rowStep, p.rows - row), column,
                  std::min(p.columns, column + columnStep));
  });
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(multiply);

void gemm(const Gemm &problem) { HWY_DYNAMIC_DISPATCH(multiply)(problem); }

} // namespace lathe::kernels::vector
#endif
