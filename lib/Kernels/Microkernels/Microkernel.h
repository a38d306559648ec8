// The innermost loops of products of bytes, one for each instruction set. This folder needs nothing
// but the standard library, so that it can be built and tested for another CPU.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace lathe::kernels::micro {

/// Some rows, times one panel of packed weights.
struct PanelProduct {
  /// The stride is in bytes. Rows are read and written up to a multiple of `rowStep`.
  const char *a;
  int64_t aStride, rows;
  /// As Microkernel::paddedDepth() and paddedWidth() give them.
  int64_t depth, width;
  const char *weights;
  /// 0 for 8-bit weights, whose sums are int32 and go on from `start`. Otherwise the weights have 4
  /// bits and a scale for each block of this depth, and the sums are floats.
  int64_t blockDepth;
  const int32_t *start;
  /// [rows, width]
  void *sums;
  /// Weights that will be needed next, or null.
  const char *next = nullptr;
};

/// 4-bit blocks are a multiple of this deep.
constexpr int64_t kBlockStep = 16;

struct Microkernel {
  enum class Input : uint8_t { UInt8, Int8, Int16 };

  std::string_view name;
  bool (*isSupported)();
  void (*multiply)(const PanelProduct &);
  /// The dtype of the rows. Weights are signed.
  Input input;
  /// A vector holds `group` neighbouring weights of each of `lanes` columns.
  int64_t lanes, group;
  /// The widest panel.
  int64_t width;
  int64_t rowStep = 1;
  /// If not 0, the kernel is fastest on depths that are a multiple of this.
  int64_t depthStep = 0;
  /// If not null, that one is faster on 4-bit weights, and takes no others.
  const Microkernel *forBlocks = nullptr;

  [[nodiscard]] int64_t paddedDepth(int64_t depth) const;
  [[nodiscard]] int64_t paddedWidth(int64_t columns) const;
  [[nodiscard]] int64_t paddedRows(int64_t rows) const;
};

/// Those of this architecture, the slowest first. That one runs anywhere.
std::span<const Microkernel *const> microkernels();

/// The weights of one panel.
struct Weights {
  const char *first;
  int64_t columns, columnStride;
  int64_t depth, depthStride;
  /// If not, 128 is taken from each.
  bool isSigned = true;
  /// For 4-bit weights, which here have a byte each: [columns, depth / blockDepth].
  int64_t blockDepth = 0;
  const float *scales = nullptr;
};

int64_t packedBytesPerColumn(const Microkernel &kernel, int64_t depth, int64_t blockDepth);
/// `sums` gets each column's sum: an int32, or for blocks a float that includes the scales.
void pack(const Microkernel &kernel, const Weights &weights, char *panel, void *sums);

} // namespace lathe::kernels::micro
