// Holds each microkernel against plain loops. Instructions that a CPU may lack also run as scalar
// models. This file is built for AArch64 too.
#include "Kernels/Microkernels/Microkernel.h"

#include "Kernels/Microkernels/AmxTiles.h"
#include "Kernels/Microkernels/Tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <gtest/gtest.h>
#include <random>

namespace lathe::kernels::micro {
namespace {

/// VPDPBUSD
template <int Lanes, int Registers>
struct VnniModel : Geometry<Microkernel::Input::UInt8, Lanes, 4, Registers> {
  template <typename Ints, typename Bytes>
  [[gnu::always_inline]] static Ints dot(const Ints &sums, const Ints &inputs,
                                         const Bytes &weights) {
    Ints result = sums;
    add(reinterpret_cast<uint32_t *>(&result), reinterpret_cast<const uint8_t *>(&inputs),
        reinterpret_cast<const int8_t *>(&weights));
    return result;
  }
  [[gnu::noinline]] static void add(uint32_t *sums, const uint8_t *inputs, const int8_t *weights) {
    for (int i = 0; i < 4 * Lanes; ++i)
      sums[i / 4] += inputs[i] * weights[i];
  }
};

struct AmxModel {
  using Row = std::array<uint8_t, 64>;
  static inline std::array<std::array<Row, 16>, 8> tiles;
  static inline bool isConfigured = false;

  static void begin() { isConfigured = true; }
  static void end() { isConfigured = false; }
  template <int Tile>
  static void load(const void *from, int64_t stride) {
    ASSERT_TRUE(isConfigured);
    for (int64_t r = 0; r < 16; ++r)
      std::memcpy(&tiles[Tile][r], static_cast<const char *>(from) + r * stride, sizeof(Row));
  }
  template <int Tile>
  static void store(void *to, int64_t stride) {
    for (int64_t r = 0; r < 16; ++r)
      std::memcpy(static_cast<char *>(to) + r * stride, &tiles[Tile][r], sizeof(Row));
  }
  /// TDPBUSD
  template <int Sums, int Rows, int Weights>
  static void multiply() {
    for (int m = 0; m < 16; ++m) {
      auto sums = std::bit_cast<std::array<uint32_t, 16>>(tiles[Sums][m]);
      for (int k = 0; k < 64; ++k)
        for (int n = 0; n < 16; ++n)
          sums[n] += tiles[Rows][m][k] * static_cast<int8_t>(tiles[Weights][k / 4][4 * n + k % 4]);
      tiles[Sums][m] = std::bit_cast<Row>(sums);
    }
  }
  static void multiplyByVectors(const PanelProduct &p) { Tiles<VnniModel<16, 32>, 4>::multiply(p); }
};

std::vector<Microkernel> withModels() {
  constexpr auto always = [] { return true; };
  std::vector<Microkernel> all;
#ifdef __x86_64__
  all = {microkernelOf<VnniModel<8, 16>>("model of avx-vnni", always),
         AmxTiles<AmxModel>::microkernel("model of amx", always)};
#endif
  for (const Microkernel *kernel : microkernels())
    all.push_back(*kernel);
  return all;
}

class Microkernels : public testing::TestWithParam<Microkernel> {
protected:
  void SetUp() override {
    if (!GetParam().isSupported())
      GTEST_SKIP() << "this CPU lacks it";
  }

  int64_t draw(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  }

  /// Any numbers, or only the least, or only the greatest.
  std::vector<int64_t> numbers(int64_t count, int64_t low, int64_t high) {
    const int64_t kind = draw(0, 3);
    std::vector<int64_t> values(count);
    std::ranges::generate(values, [&] { return kind > 1 ? draw(low, high) : (kind ? high : low); });
    return values;
  }

  void check(int64_t rows, int64_t depth, int64_t columns, int64_t blockDepth) {
    SCOPED_TRACE(testing::Message() << rows << " by " << depth << " by " << columns);
    const Microkernel &kernel =
        blockDepth && GetParam().forBlocks ? *GetParam().forBlocks : GetParam();
    const int64_t least = kernel.input == Microkernel::Input::UInt8 ? 0 : -128;
    const int64_t size = kernel.input == Microkernel::Input::Int16 ? 2 : 1;
    const int64_t padded = blockDepth ? depth : kernel.paddedDepth(depth);
    const int64_t width = kernel.paddedWidth(columns);
    const int64_t blocks = blockDepth ? depth / blockDepth : 1;
    const auto inputs = numbers(kernel.paddedRows(rows) * padded, least, least + 255);
    const auto weights = numbers(columns * depth, blockDepth ? -8 : -128, blockDepth ? 7 : 127);
    std::vector<char> a(inputs.size() * size);
    for (size_t i = 0; i < inputs.size(); ++i)
      std::memcpy(&a[i * size], &inputs[i], size);
    const bool isSigned = blockDepth || draw(0, 1);
    std::vector<char> stored(weights.size());
    std::ranges::transform(weights, stored.begin(),
                           [&](int64_t w) { return isSigned ? w : w + 128; });
    // Powers of two keep the float sums exact.
    std::vector<float> scales(columns * blocks);
    std::ranges::generate(scales, [&] {
      return std::ldexp(draw(0, 1) ? 1.0F : -1.0F, static_cast<int>(draw(-3, 0)));
    });
    std::vector<int32_t> start(width);
    std::ranges::generate(start, [&] { return draw(INT32_MIN, INT32_MAX); });
    const auto [columnStride, depthStride] = draw(0, 1) ? std::pair<int64_t, int64_t>(depth, 1)
                                                        : std::pair<int64_t, int64_t>(1, columns);

    std::vector<char> panel(width * packedBytesPerColumn(kernel, depth, blockDepth));
    std::vector<uint32_t> totals(width), sums(kernel.paddedRows(rows) * width);
    pack(kernel,
         {stored.data(), columns, columnStride, depth, depthStride, isSigned, blockDepth,
          scales.data()},
         panel.data(), totals.data());
    kernel.multiply({a.data(), padded * size, rows, padded, width, panel.data(), blockDepth,
                     start.data(), sums.data(), draw(0, 1) ? panel.data() : nullptr});

    // The row after the last is one of ones, for the columns' sums.
    for (int64_t r = 0; r <= rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) {
        double wanted = blockDepth || r == rows ? 0 : start[c];
        for (int64_t k = 0; k < depth; ++k)
          wanted += static_cast<double>((r == rows ? 1 : inputs[r * padded + k]) *
                                        weights[c * columnStride + k * depthStride]) *
                    (blockDepth ? scales[c * blocks + k / blockDepth] : 1);
        const uint32_t got = r == rows ? totals[c] : sums[r * width + c];
        if (blockDepth)
          ASSERT_EQ(std::bit_cast<float>(got), wanted) << r << ", " << c;
        else
          ASSERT_EQ(got, static_cast<uint32_t>(static_cast<int64_t>(wanted))) << r << ", " << c;
      }
    }
  }

  std::mt19937 random{1};
};

TEST_P(Microkernels, MultiplyBytes) {
  for (int64_t rows = 1; rows < 52 && !HasFailure(); rows += rows < 18 ? 1 : 7)
    for (int64_t width = GetParam().width; width > 0; width -= GetParam().lanes)
      for (const int64_t depth : {draw(1, 9), draw(10, 70), draw(250, 530)})
        check(rows, depth, width - draw(0, GetParam().lanes - 1), 0);
}

TEST_P(Microkernels, MultiplyBlocksOfFourBits) {
  for (int64_t rows = 1; rows < 19 && !HasFailure(); ++rows)
    for (int64_t width = GetParam().width; width > 0; width -= GetParam().lanes)
      for (const int64_t block : {kBlockStep, 2 * kBlockStep, 19 * kBlockStep})
        check(rows, block * draw(1, 3), width - draw(0, GetParam().lanes - 1), block);
}

INSTANTIATE_TEST_SUITE_P(, Microkernels, testing::ValuesIn(withModels()), [](const auto &info) {
  std::string name(info.param.name);
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-'; }, '_');
  return name;
});

} // namespace
} // namespace lathe::kernels::micro
