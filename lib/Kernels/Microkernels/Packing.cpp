// A panel has a row for each group of the depth, in which the columns' groups lie side by side.
// With 4 bits, a byte holds the weights of two such rows, and each block begins with a row of
// scales.
#include "Kernels/Microkernels/Microkernel.h"
#include "Kernels/Transpose.h"

namespace lathe::kernels::micro {
namespace {

// Weights pass through a buffer of this size, which stays in the cache.
constexpr int64_t kColumns = 16;
constexpr int64_t kDepth = 256;

/// Copies `count` weights of a column from `first` on, with zeros past its end, and sums them.
int32_t read(const Weights &weights, int64_t column, int64_t first, int64_t count,
             int8_t *__restrict to) {
  const int64_t real =
      column < weights.columns ? std::clamp<int64_t>(weights.depth - first, 0, count) : 0;
  std::fill(to + real, to + count, 0);
  if (real == 0)
    return 0;
  const int64_t step = weights.depthStride;
  const auto *from = reinterpret_cast<const uint8_t *>(weights.first) +
                     column * weights.columnStride + first * step;
  const uint8_t flip = weights.isSigned ? 0 : 0x80;
  if (step == 1)
    for (int64_t k = 0; k < real; ++k)
      to[k] = static_cast<int8_t>(from[k] ^ flip);
  else
    for (int64_t k = 0; k < real; ++k)
      to[k] = static_cast<int8_t>(from[k * step] ^ flip);
  // Unsigned bytes have an instruction for their sum.
  uint32_t sum = 0;
  for (int64_t k = 0; k < real; ++k)
    sum += static_cast<uint8_t>(to[k]) ^ 0x80U;
  return static_cast<int32_t>(sum - 128 * real);
}

/// `Group` is an unsigned integer that holds one group.
template <typename Group>
void packAs(const Microkernel &kernel, const Weights &weights, char *panel, void *sums) {
  constexpr int64_t kGroup = sizeof(Group);
  constexpr int64_t kGroups = kDepth / kGroup;
  constexpr auto kLowHalves = static_cast<Group>(0x0f0f0f0f0f0f0f0f);
  const int64_t width = kernel.paddedWidth(weights.columns);
  const bool isNarrow = weights.blockDepth > 0;
  const int64_t blockDepth = isNarrow ? weights.blockDepth : kernel.paddedDepth(weights.depth);
  const int64_t blocks = isNarrow ? weights.depth / blockDepth : 1;
  const int64_t perGroup = isNarrow ? 2 * kGroup : kGroup;
  std::memset(sums, 0, width * sizeof(float));
  std::array<Group, kColumns * kGroups> buffer;
  for (int64_t column = 0; column < width; column += kColumns) {
    const int64_t columns = std::min(kColumns, width - column);
    char *to = panel;
    for (int64_t block = 0; block < blocks; ++block) {
      std::array<float, kColumns> scales{};
      if (isNarrow) {
        // The kernels leave each weight in the high half of a byte.
        for (int64_t c = column; c < std::min(column + columns, weights.columns); ++c)
          scales[c - column] = weights.scales[c * blocks + block];
        std::transform(scales.begin(), scales.begin() + columns,
                       reinterpret_cast<float *>(to) + column, [](float x) { return x / 16; });
        to += width * sizeof(float);
      }
      for (int64_t k = 0; k < blockDepth; k += kDepth) {
        const int64_t count = std::min(kDepth, blockDepth - k);
        for (int64_t c = 0; c < columns; ++c) {
          Group *own = &buffer[c * kGroups];
          const int32_t sum = read(weights, column + c, block * blockDepth + k, count,
                                   reinterpret_cast<int8_t *>(own));
          if (!isNarrow) {
            static_cast<uint32_t *>(sums)[column + c] += sum;
            continue;
          }
          static_cast<float *>(sums)[column + c] += scales[c] * static_cast<float>(sum);
          for (int64_t i = 0; i < count / perGroup; ++i)
            own[i] = (own[2 * i] & kLowHalves) | ((own[2 * i + 1] & kLowHalves) << 4);
        }
        transposeBlock(buffer.data(), kGroups, reinterpret_cast<Group *>(to) + column, width,
                       columns, count / perGroup);
        to += count / perGroup * width * kGroup;
      }
    }
  }
}

} // namespace

int64_t packedBytesPerColumn(const Microkernel &kernel, int64_t depth, int64_t blockDepth) {
  return blockDepth ? depth / 2 + depth / blockDepth * int64_t{sizeof(float)}
                    : kernel.paddedDepth(depth);
}

void pack(const Microkernel &kernel, const Weights &weights, char *panel, void *sums) {
  if (kernel.group == 2)
    return packAs<uint16_t>(kernel, weights, panel, sums);
  (kernel.group == 4 ? packAs<uint32_t> : packAs<uint64_t>)(kernel, weights, panel, sums);
}

} // namespace lathe::kernels::micro
