// The loops around an instruction that multiplies small integers. A tile of sums stays in registers
// for the whole depth. Include this where the instruction set is turned on.
#pragma once

#include "Kernels/Microkernels/Microkernel.h"

namespace lathe::kernels::micro {

template <typename T, int Count>
using Vec [[gnu::vector_size(sizeof(T) * Count)]] = T;

/// An instruction set derives from this, and adds
///   static Ints dot(Ints sums, Ints inputs, Bytes weights)
/// in which `inputs` repeats one group of each of the sum's rows.
template <Microkernel::Input Input, int Lanes, int Group, int Registers, int RowsPerSum = 1>
struct Geometry {
  static constexpr Microkernel::Input kInput = Input;
  static constexpr int kLanes = Lanes, kGroup = Group, kRowsPerSum = RowsPerSum;
  static constexpr int kInputBytes = Group * (Input == Microkernel::Input::Int16 ? 2 : 1);
  /// A quarter of the registers is left for the factors.
  static constexpr int kSums = Registers * 3 / 4, kVectors = Registers / 8;
  using Ints = Vec<int32_t, Lanes * RowsPerSum>;
  using Floats = Vec<float, Lanes * RowsPerSum>;
  using Bytes = Vec<int8_t, Lanes * Group>;
  /// If not 0, `dot` sums 4-bit weights in 16 bits, which hold this depth. The set then also has
  ///   static Bytes nibbles(Bytes both, bool high), and static Ints widen(Ints sums).
  static constexpr int64_t kShortDepth = 0;
};

template <typename Isa, int Vectors>
class Tiles {
  using Ints = Isa::Ints;
  using Floats = Isa::Floats;
  using Bytes = Isa::Bytes;
  static constexpr int64_t kWidth = int64_t{Vectors} * Isa::kLanes;
  static constexpr int64_t kRowBytes = kWidth * Isa::kGroup;
  static constexpr int kHighest = Isa::kSums / Vectors < 8 ? Isa::kSums / Vectors : 8;

  template <typename V>
  [[gnu::always_inline]] static V load(const void *from) {
    V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
  }

  /// The sums of one vector of columns: for each row of a sum, `stride` numbers apart.
  template <typename V, typename T>
  [[gnu::always_inline]] static V loadSums(const T *from, int64_t stride) {
    if constexpr (Isa::kRowsPerSum == 1)
      return load<V>(from);
    else
      return __builtin_bit_cast(V,
                                Vec<int64_t, 2>{load<int64_t>(from), load<int64_t>(from + stride)});
  }

  template <typename V, typename T>
  [[gnu::always_inline]] static void storeSums(V v, T *to) {
#pragma unroll
    for (int r = 0; r < Isa::kRowsPerSum; ++r)
      __builtin_memcpy(to + r * kWidth, reinterpret_cast<const T *>(&v) + r * Isa::kLanes,
                       sizeof(T) * Isa::kLanes);
  }

  template <int Height>
  struct Sums {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): a library's template lacks the instruction set.
    Ints of[Height][Vectors];

    /// `Half` is 0 for whole bytes, and 1 or 2 for their low or high 4 bits.
    template <int Half>
    [[gnu::always_inline]] void add(const char *a, int64_t aStride, const char *b) {
      Bytes weights[Vectors]; // NOLINT(modernize-avoid-c-arrays)
#pragma unroll
      for (int v = 0; v < Vectors; ++v) {
        const auto both = load<Vec<uint8_t, sizeof(Bytes)>>(b + v * sizeof(Bytes));
        if constexpr (Isa::kShortDepth > 0)
          weights[v] = Isa::nibbles(__builtin_bit_cast(Bytes, both), Half == 2);
        else
          weights[v] =
              __builtin_bit_cast(Bytes, Half == 0 ? both : (Half == 1 ? both << 4 : both & 0xf0));
      }
#pragma unroll
      for (int r = 0; r < Height; ++r) {
        const char *row = a + r * aStride * Isa::kRowsPerSum;
        Ints inputs;
        if constexpr (Isa::kRowsPerSum == 1)
          inputs = Ints{} + load<int32_t>(row);
        else
          inputs = loadSums<Ints>(row, aStride);
#pragma unroll
        for (int v = 0; v < Vectors; ++v)
          of[r][v] = Isa::dot(of[r][v], inputs, weights[v]);
      }
    }
  };

  /// Tall tiles share the fetching of the next panel. A lone row must fetch ahead in its own.
  struct Prefetcher {
    uintptr_t ahead;
    int64_t step;

    template <int Height>
    [[gnu::always_inline]] void fetch(const char *b) {
      constexpr int64_t kDistance = 4096;
      if constexpr (Height == 1) {
#pragma unroll
        for (int64_t i = 0; i < kRowBytes; i += 64)
          __builtin_prefetch(b + kDistance + i, 0, 2);
      } else {
        __builtin_prefetch(__builtin_bit_cast(const char *, ahead), 0, 2);
        ahead += step;
      }
    }
  };

  template <int Height>
  [[gnu::always_inline]] static void ofBytes(const PanelProduct &p, const char *a, int32_t *out,
                                             Prefetcher &prefetcher) {
    const int64_t aStride = p.aStride;
    Sums<Height> sums;
#pragma unroll
    for (int i = 0; i < Height * Vectors; ++i)
      sums.of[i / Vectors][i % Vectors] = loadSums<Ints>(p.start + i % Vectors * Isa::kLanes, 0);
    const char *b = p.weights;
    const char *const end = b + p.depth * kWidth;
#pragma nounroll
    do {
      prefetcher.template fetch<Height>(b);
      sums.template add<0>(a, aStride, b);
      a += Isa::kInputBytes;
    } while ((b += kRowBytes) != end);
#pragma unroll
    for (int i = 0; i < Height * Vectors; ++i)
      storeSums(sums.of[i / Vectors][i % Vectors], out + placeOf(i));
  }

  /// The float sums stay in memory, as the registers are full.
  template <int Height>
  [[gnu::always_inline]] static void ofBlocks(const PanelProduct &p, const char *a, float *out,
                                              Prefetcher &prefetcher) {
    const int64_t aStride = p.aStride;
    const int64_t blockBytes = p.blockDepth / 2 * kWidth;
#pragma unroll
    for (int i = 0; i < Height * Vectors; ++i)
      storeSums(Floats{}, out + placeOf(i));
    const char *b = p.weights;
#pragma nounroll
    for (int64_t blocks = p.depth / p.blockDepth; blocks > 0; --blocks) {
      const auto *scales = reinterpret_cast<const float *>(b);
      prefetcher.template fetch<Height>(b);
      b += kWidth * sizeof(float);
      const char *const end = b + blockBytes;
      if constexpr (Isa::kShortDepth > 0)
        for (constexpr int64_t kBytes = Isa::kShortDepth / 2 * kWidth; end - b > kBytes;)
          addBlock<Height>(a, aStride, b, b + kBytes, scales, out, prefetcher);
      addBlock<Height>(a, aStride, b, end, scales, out, prefetcher);
    }
  }

  /// Moves `a` on, and `b` to `end`.
  template <int Height>
  [[gnu::always_inline]] static void addBlock(const char *&a, int64_t aStride, const char *&b,
                                              const char *end, const float *scales, float *out,
                                              Prefetcher &prefetcher) {
    Sums<Height> sums{};
#pragma nounroll
    do {
      prefetcher.template fetch<Height>(b);
      sums.template add<1>(a, aStride, b);
      // Loading the weights again is cheaper than keeping them.
      asm volatile("" ::: "memory");
      sums.template add<2>(a + Isa::kInputBytes, aStride, b);
      a += 2 * Isa::kInputBytes;
    } while ((b += kRowBytes) != end);
#pragma unroll
    for (int i = 0; i < Height * Vectors; ++i) {
      Ints sum = sums.of[i / Vectors][i % Vectors];
      if constexpr (Isa::kShortDepth > 0)
        sum = Isa::widen(sum);
      storeSums(loadSums<Floats>(out + placeOf(i), kWidth) +
                    __builtin_convertvector(sum, Floats) *
                        loadSums<Floats>(scales + i % Vectors * Isa::kLanes, 0),
                out + placeOf(i));
    }
  }

  static constexpr int64_t placeOf(int64_t sum) {
    return sum / Vectors * Isa::kRowsPerSum * kWidth + sum % Vectors * Isa::kLanes;
  }

  /// `count` tiles from `row` on.
  template <int Height = kHighest>
  [[gnu::noinline]] static void run(const PanelProduct &p, int64_t height, int64_t row,
                                    int64_t count, Prefetcher &shared) {
    if constexpr (Height > 1)
      if (height < Height)
        return run<Height - 1>(p, height, row, count, shared);
    Prefetcher prefetcher = shared;
    for (; count > 0; --count, row += int64_t{Height} * Isa::kRowsPerSum) {
      const char *a = p.a + row * p.aStride;
      if (Isa::kShortDepth > 0 || p.blockDepth)
        ofBlocks<Height>(p, a, static_cast<float *>(p.sums) + row * kWidth, prefetcher);
      else
        ofBytes<Height>(p, a, static_cast<int32_t *>(p.sums) + row * kWidth, prefetcher);
    }
    shared = prefetcher;
  }

public:
  static void multiply(const PanelProduct &p) {
    if constexpr (Vectors > 1)
      if (p.width < kWidth)
        return Tiles<Isa, Vectors - 1>::multiply(p);
    // Tiles have nearly equal heights, since a low one is slow.
    const auto rows = static_cast<int32_t>((p.rows + Isa::kRowsPerSum - 1) / Isa::kRowsPerSum);
    const int32_t tiles = (rows + kHighest - 1) / kHighest;
    const int64_t height = rows / tiles;
    const int64_t taller = rows - height * tiles;
    const int64_t share = (static_cast<int32_t>(kRowBytes) + tiles - 1) / tiles;
    Prefetcher prefetcher{reinterpret_cast<uintptr_t>(p.next ? p.next : p.weights),
                          p.next ? (share < 64 ? share : 64) : 0};
    if (taller > 0)
      run(p, height + 1, 0, taller, prefetcher);
    run(p, height, taller * (height + 1) * Isa::kRowsPerSum, tiles - taller, prefetcher);
  }
};

template <typename Isa>
constexpr Microkernel microkernelOf(std::string_view name, bool (*isSupported)(),
                                    const Microkernel *forBlocks = nullptr) {
  return {name,        isSupported, Tiles<Isa, Isa::kVectors>::multiply,  Isa::kInput,
          Isa::kLanes, Isa::kGroup, int64_t{Isa::kVectors} * Isa::kLanes, Isa::kRowsPerSum,
          0,           forBlocks};
}

} // namespace lathe::kernels::micro
