#include "Kernels/Transpose.h"
#include "Kernels/Vector/Layers.h"
#include "Support/Parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Gemm.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

// A tile of the result lives in twelve registers, for the whole depth. Its panels of B stay in the
// cache while a block of A's rows goes by, and the next panels are fetched meanwhile.
constexpr int64_t kTileVectors = 12;
constexpr int64_t kTileRows = 6;

int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Tiles of one shape, one below the other.
struct Tiles {
  const Gemm &problem;
  const float *panels;
  int64_t panelSize;
  int64_t row;
  const float *addend;
  float *out;
  int64_t outStride;
  const char *ahead;
  int64_t aheadStep;
};

template <int Rows, int Panels>
HWY_INLINE void accumulate(std::array<V, Rows * Panels> &sums,
                           const std::array<const float *, Rows> &rows, int64_t k, const float *b,
                           int64_t panelSize) {
  std::array<V, Panels> weights;
#pragma unroll
  for (int s = 0; s < Panels; ++s)
    weights[s] = load(b + s * panelSize);
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const V a = all(rows[r][k]);
#pragma unroll
    for (int s = 0; s < Panels; ++s) {
      V sum = hn::MulAdd(a, weights[s], sums[r * Panels + s]);
#if HWY_TARGET <= HWY_SSSE3 && HWY_ARCH_X86
      // Or the compiler reorders the steps of an unrolled loop, and runs out of registers.
      asm volatile("" : "+v"(sum.raw));
#endif
      sums[r * Panels + s] = sum;
    }
  }
}

template <int Rows, int Panels>
void multiplyTiles(Tiles &tiles, int64_t count) {
  const Gemm &p = tiles.problem;
  const int64_t panelSize = tiles.panelSize;
  const int64_t length = p.length;
  const bool clamps = p.clamp != Interval();
  const int64_t aheadStep = tiles.aheadStep;
  const char *ahead = tiles.ahead;
  for (; count > 0; --count, tiles.row += Rows) {
    std::array<const float *, Rows> rows;
    std::array<V, Rows * Panels> sums;
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      rows[r] = p.a + (p.rowOffsets ? p.rowOffsets[tiles.row + r] : (tiles.row + r) * p.aStride);
#pragma unroll
    for (int i = 0; i < Rows * Panels; ++i)
      sums[i] = load(tiles.panels + i % Panels * panelSize);

    const float *b = tiles.panels + kLanes;
    for (int64_t k : p.segments) {
      const int64_t end = k + length;
#pragma nounroll
      for (; k + 4 <= end; k += 4, b += 4 * kLanes) {
        if constexpr (Rows > 1) {
          __builtin_prefetch(ahead, 0, 2);
          __builtin_prefetch(ahead + 64, 0, 2);
          ahead += aheadStep;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i)
          accumulate<Rows, Panels>(sums, rows, k + i, b + i * kLanes, panelSize);
      }
      if (length & 2) {
        accumulate<Rows, Panels>(sums, rows, k, b, panelSize);
        accumulate<Rows, Panels>(sums, rows, k + 1, b + kLanes, panelSize);
        b += 2 * kLanes;
      }
      if (length & 1) {
        accumulate<Rows, Panels>(sums, rows, end - 1, b, panelSize);
        b += kLanes;
      }
    }

    const int64_t stride = tiles.outStride;
    if (tiles.addend) {
#pragma unroll
      for (int i = 0; i < Rows * Panels; ++i)
        sums[i] += load(tiles.addend + i / Panels * stride + i % Panels * kLanes);
      tiles.addend += Rows * stride;
    }
    if (clamps) {
#pragma unroll
      for (V &sum : sums)
        sum = clampTo(sum, p.clamp.low, p.clamp.high);
    }
    float *const out = std::exchange(tiles.out, tiles.out + Rows * stride);
#pragma unroll
    for (int i = 0; i < Rows * Panels; ++i)
      store(sums[i], out + i / Panels * stride + i % Panels * kLanes);
  }
  tiles.ahead = ahead;
}

using TileKernel = void (*)(Tiles &, int64_t);

/// By panels and then rows, from 1.
constexpr std::array<std::array<TileKernel, kTileRows>, 4> kKernels{{
    {multiplyTiles<1, 1>, multiplyTiles<2, 1>, multiplyTiles<3, 1>, multiplyTiles<4, 1>,
     multiplyTiles<5, 1>, multiplyTiles<6, 1>},
    {multiplyTiles<1, 2>, multiplyTiles<2, 2>, multiplyTiles<3, 2>, multiplyTiles<4, 2>,
     multiplyTiles<5, 2>, multiplyTiles<6, 2>},
    {multiplyTiles<1, 3>, multiplyTiles<2, 3>, multiplyTiles<3, 3>, multiplyTiles<4, 3>},
    {multiplyTiles<1, 4>, multiplyTiles<2, 4>},
}};

/// Rows in tiles of nearly equal heights, since a low tile is slow.
struct RowSplit {
  RowSplit(int64_t rows, int64_t most)
      : tiles(divideUp(rows, most)), height(rows / tiles), taller(rows - height * tiles) {}
  int64_t tiles, height, taller;
};

void multiplyPanels(Tiles tiles, const RowSplit &split, int64_t panels) {
  const auto &kernels = kKernels[panels - 1];
  if (split.taller > 0)
    kernels[split.height](tiles, split.taller);
  kernels[split.height - 1](tiles, split.tiles - split.taller);
}

void copyRows(const float *from, int64_t fromStride, float *to, int64_t toStride, int64_t rows,
              int64_t columns) {
  for (int64_t r = 0; r < rows; ++r, from += fromStride, to += toStride) {
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes)
      store(load(from + c), to + c);
#pragma clang loop unroll(disable) vectorize(disable)
    for (; c < columns; ++c)
      *static_cast<volatile float *>(to + c) = from[c];
  }
}

/// For tiles whose last panel is not whole.
void multiplyThroughBuffer(Tiles tiles, const RowSplit &split, int64_t rows, int64_t panels,
                           int64_t columns) {
  const int64_t width = panels * kLanes;
  const Scratch buffer(rows * width * sizeof(float));
  float *const out = std::exchange(tiles.out, buffer.as<float>());
  const int64_t outStride = std::exchange(tiles.outStride, width);
  if (tiles.addend) {
    std::fill_n(tiles.out, rows * width, 0.0F);
    copyRows(std::exchange(tiles.addend, tiles.out), outStride, tiles.out, width, rows, columns);
  }
  multiplyPanels(tiles, split, panels);
  copyRows(tiles.out, width, out, outStride, rows, columns);
}

void multiplyBlock(const Gemm &p, const float *panels, int64_t panelSize, const Block &block) {
  const int64_t count = divideUp(block.columns, kLanes);
  const RowSplit narrow(block.rows, kTileRows);
  // Short panels are in the cache anyway.
  const int64_t aheadStep =
      panelSize < 48 * kLanes ? 0 : std::min<int64_t>(128, divideUp(32 * kLanes, narrow.tiles));
  for (int64_t s = 0, width = 0; s < count; s += width) {
    const int64_t left = count - s;
    width = left <= 3 ? left : (block.rows <= 2 ? 4 : 2);
    const RowSplit split = width == 3 ? RowSplit(block.rows, kTileVectors / 3) : narrow;
    const int64_t column = s * kLanes;
    const Tiles tiles{
        p,
        panels + s * panelSize,
        panelSize,
        block.row,
        p.addend ? p.addend + block.row * p.resultStride + block.column + column : nullptr,
        block.words + column,
        block.stride,
        reinterpret_cast<const char *>(panels + (aheadStep ? s + width : s) * panelSize),
        aheadStep};
    if (column + width * kLanes > block.columns)
      multiplyThroughBuffer(tiles, split, block.rows, width, block.columns - column);
    else
      multiplyPanels(tiles, split, width);
  }
  if (p.finish)
    p.finish(block);
}

/// The panels [first, last) of some rows, in groups that stay in the cache until they are finished.
void multiplyPart(const Gemm &p, int64_t row, int64_t rows, int64_t first, int64_t last) {
  const int64_t panelSize = (p.length * static_cast<int64_t>(p.segments.size()) + 1) * kLanes;
  if (p.panels && !p.finish) {
    const int64_t column = first * kLanes;
    return multiplyBlock(p, p.panels + first * panelSize, panelSize,
                         {row, rows, column, std::min(p.columns, last * kLanes) - column,
                          p.result + row * p.resultStride + column, p.resultStride});
  }
  const int64_t packedWords = rows <= 2 ? 1 << 16 : 1 << 18;
  const int64_t group = p.panels ? 32 : std::clamp<int64_t>(packedWords / panelSize / 4, 1, 4) * 4;
  const int64_t most = std::min(group + 1, last - first);
  const Scratch scratch(p.panels ? 0 : most * panelSize * sizeof(float));
  for (int64_t s = first, count = 0; s < last; s += count) {
    count = last - s <= most ? last - s : group;
    const int64_t column = s * kLanes;
    const int64_t columns = std::min(p.columns - column, count * kLanes);
    if (!p.panels)
      p.pack(column, columns, scratch.as<float>());
    multiplyBlock(
        p, p.panels ? p.panels + s * panelSize : scratch.as<float>(), panelSize,
        {row, rows, column, columns, p.result + row * p.resultStride + column, p.resultStride});
  }
}

void gemm(const Gemm &p) {
  if (p.rows == 0 || p.columns == 0)
    return;
  const int64_t depth = p.length * static_cast<int64_t>(p.segments.size());
  const int64_t panels = divideUp(p.columns, kLanes);
  // Shallow products are bound by their stores, which are faster to few rows at a time.
  const int64_t blockRows = depth <= 160 ? 48 : (p.panels ? 144 : 264);
  const int64_t work = std::max<int64_t>(p.rows, 4) * p.columns * depth;
  const int64_t threads = work < (1 << 18) ? 1 : threadCount();
  if (threads == 1 && p.rows <= blockRows)
    return multiplyPart(p, 0, p.rows, 0, panels);

  const int64_t wanted = threads == 1 ? 1 : std::min(8 * threads, work >> 17);
  const int64_t units = std::max<int64_t>(1, panels / (p.rows <= 2 ? 4 : 2));
  int64_t rowParts = divideUp(p.rows, blockRows);
  const int64_t columnParts = std::min(units, divideUp(wanted, rowParts));
  rowParts = std::max(rowParts, std::min(wanted / columnParts, p.rows / (2 * kTileRows)));
  const int64_t tiles = divideUp(p.rows, kTileRows);
  auto rowAt = [&](int64_t part) { return std::min(p.rows, tiles * part / rowParts * kTileRows); };
  auto panelAt = [&](int64_t part) {
    return part == columnParts ? panels : units * part / columnParts * (p.rows <= 2 ? 4 : 2);
  };
  parallelFor(rowParts * columnParts, 1, [&](int64_t part, int64_t) {
    const int64_t i = part / columnParts;
    const int64_t j = part % columnParts;
    multiplyPart(p, rowAt(i), rowAt(i + 1) - rowAt(i), panelAt(j), panelAt(j + 1));
  });
}

void packPanels(const Matrix &m, const float *bias, float *panels) {
  const int64_t size = (m.depth + 1) * kLanes;
  const int64_t whole = m.columns / kLanes;
  for (int64_t column = 0; column < m.columns; column += kLanes) {
    float *panel = panels + column / kLanes * size;
    const float *from = m.words + column * m.columnStride;
    const int64_t count = std::min(kLanes, m.columns - column);
    if (count < kLanes)
      std::fill_n(panel, size, 0.0F);
    store(bias ? loadSome(bias + column, count) : all(0), panel);
    if (m.columnStride == 1 && count == kLanes)
      continue;
    if (m.depthStride == 1)
      transposeBlock(from, m.columnStride, panel + kLanes, kLanes, count, m.depth);
    else
      for (int64_t k = 0; k < m.depth; ++k)
        for (int64_t c = 0; c < count; ++c)
          panel[(k + 1) * kLanes + c] = from[k * m.depthStride + c * m.columnStride];
  }
  // A few rows at a time, so that both sides use whole cache lines.
  for (int64_t first = 0; m.columnStride == 1 && first < m.depth; first += 8)
    for (int64_t s = 0; s < whole; ++s)
      for (int64_t k = first; k < std::min(m.depth, first + 8); ++k)
        store(load(m.words + k * m.depthStride + s * kLanes), panels + s * size + (k + 1) * kLanes);
}

int64_t lanes() { return kLanes; }

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(gemm);
HWY_EXPORT(packPanels);
HWY_EXPORT(lanes);

void gemm(const Gemm &problem) { HWY_DYNAMIC_DISPATCH(gemm)(problem); }

void packPanels(const Matrix &matrix, const float *bias, float *panels) {
  HWY_DYNAMIC_DISPATCH(packPanels)(matrix, bias, panels);
}

int64_t lanes() { return HWY_DYNAMIC_DISPATCH(lanes)(); }

} // namespace lathe::kernels::vector
#endif
