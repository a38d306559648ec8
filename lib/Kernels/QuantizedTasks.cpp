#include "Kernels/QuantizedTasks.h"

#include "Kernels/Movement.h"
#include "Kernels/Products/ByteProduct.h"
#include "Kernels/Walk.h"
#include "llvm/ADT/Sequence.h"

namespace lathe::kernels {
namespace {

std::optional<vector::ByteCode> byteCodeOf(const Quantization &q) {
  return q.scales.size() == 1 && holdsBytes(q) ? std::optional(byteCodeAt(q, 0)) : std::nullopt;
}

/// Whether a sum with a result in a byte's range is half-way in both roundings. Only then does a
/// negative one round otherwise than its absolute value.
bool tiesTwice(int32_t fraction, int shift) {
  // Such a sum is under 2^(shift + 10), and its product with the fraction an odd multiple of 2^30.
  if (fraction == 0 ||
      (fraction >= 1 << 30 && std::countr_zero<uint32_t>(fraction) + shift + 10 < 30))
    return false;
  return llvm::any_of(llvm::seq(257), [&](int k) {
    return ((static_cast<__int128>(2 * k + 1) << (30 + shift)) - (1 << 30)) % fraction == 0;
  });
}

std::optional<vector::Rescale> rescaleBy(ArrayRef<Multiplier> multipliers, int64_t channels,
                                         const vector::ByteCode &code) {
  using Way = vector::Rescale::Way;
  vector::Rescale rescale{.code = code,
                          .way = code.low >= code.zero ? Way::Positive : Way::Mirrored};
  for (const Multiplier &by : multipliers) {
    if (by.exponent > 30 || by.exponent < -31 || by.fraction < 0)
      return std::nullopt;
    const int shift = by.fraction == 0 ? 1 : std::max(-by.exponent, 0);
    rescale.leftShifts.push_back(std::max(by.exponent, 0));
    rescale.fractions.push_back(by.fraction);
    rescale.rightShifts.push_back(shift);
    if (shift == 0 || (rescale.way == Way::Mirrored && tiesTwice(by.fraction, shift)))
      rescale.way = Way::TwoSteps;
  }
  for (auto *list : {&rescale.leftShifts, &rescale.fractions, &rescale.rightShifts})
    list->resize(channels + vector::kMaxLanes, list->back());
  return rescale;
}

/// Calls `work(in, out, count)` on parts of one operand and the result.
template <typename In, typename Out, typename Work>
Task mapTask(int64_t count, Work work) {
  return {[=](Addresses at) {
    parallelFor(count, grainFor(1), [&](int64_t first, int64_t last) {
      work(at.get<In>(0) + first, at.get<Out>(1) + first, last - first);
    });
  }};
}

/// An op on two operands of bytes: `dense(a, b, out, length)` takes the runs in which both move.
template <typename Dense>
Task pairsTask(const Tensor &table, const View &a, const View &b, Dense dense) {
  const Walk<2> walk(a.shape, {a.strides, b.strides});
  // Short runs, as under a gate of channels, are faster joined: the other operand is repeated.
  constexpr int64_t kLongRun = 1024;
  if constexpr (!std::is_null_pointer_v<Dense>)
    if (walk.runLength() < std::min(kLongRun, walk.size()) && a.isDense() != b.isDense())
      return {[repeats = a.isDense() ? 1 : 0, repeat = copyTask(a.isDense() ? b : a, a.dense()),
               joined = pairsTask(table, a.dense(), b.dense(), dense)](Addresses at) {
                repeat({at.get(repeats), at.get(3)});
                joined({at.get(repeats ? 0 : 3), at.get(repeats ? 3 : 1), at.get(2)});
              },
              a.bytes()};
  return {[=](Addresses at) {
    walk.inParallel([&](int64_t position, Walk<2>::Offsets from, int64_t length) {
      const auto [stepA, stepB] = walk.steps();
      const char *x = at.get(0) + from[0];
      const char *y = at.get(1) + from[1];
      char *out = at.get(2) + position;
      if constexpr (!std::is_null_pointer_v<Dense>)
        if (stepA == 1 && stepB == 1 && length >= vector::kMaxLanes)
          return dense(x, y, out, length);
      const char *entries = table.data<char>();
#pragma clang loop unroll_count(4) vectorize(disable)
      for (int64_t i = 0; i < length; ++i)
        out[i] =
            entries[static_cast<uint8_t>(y[i * stepB]) * 256 + static_cast<uint8_t>(x[i * stepA])];
    });
  }};
}

bool givesTable(const vector::ByteSum &sum) {
  const Tensor all = allBytes(DType::U8);
  std::array<char, 256> same, got;
  return llvm::all_of(llvm::seq<int64_t>(256), [&](int64_t y) {
    same.fill(static_cast<char>(y));
    vector::addBytes(sum, all.data<char>(), same.data(), got.data(), 256);
    return std::equal(got.begin(), got.end(), sum.table + 256 * y);
  });
}

} // namespace

bool holdsBytes(const Quantization &q) {
  const int64_t lowest = q.storage == DType::I8 ? -128 : 0;
  return sizeOf(q.storage) == 1 && llvm::all_of(q.zeroPoints, [&](int64_t zero) {
           return zero >= lowest && zero < lowest + 256;
         });
}

vector::ByteCode byteCodeAt(const Quantization &q, size_t block) {
  return {q.storage == DType::I8, q.scales[block], static_cast<int32_t>(q.zeroPoints[block]),
          static_cast<int32_t>(q.low), static_cast<int32_t>(q.high)};
}

Task quantizeTask(int64_t count, const Quantization &to) {
  const std::optional<vector::ByteCode> code = byteCodeOf(to);
  if (!code)
    return {};
  return mapTask<float, char>(count, [code](const float *in, char *out, int64_t length) {
    vector::quantize(in, *code, out, length);
  });
}

Task dequantizeTask(int64_t count, const Quantization &from) {
  const std::optional<vector::ByteCode> code = byteCodeOf(from);
  if (!code)
    return {};
  return mapTask<char, float>(count, [code](const char *in, float *out, int64_t length) {
    vector::dequantize(in, *code, out, length);
  });
}

Task roundRunsTask(int64_t count, int64_t length, bool asymmetric) {
  return {[=](Addresses at) {
    parallelFor(count / length, grainFor(length), [&](int64_t run, int64_t last) {
      for (; run < last; ++run) {
        const float *in = at.get<float>(0) + run * length;
        const vector::RunCode code = runCodeOf(in, length, asymmetric);
        parallelFor(length, grainFor(1), [&](int64_t i, int64_t end) {
          vector::roundToFloats(in + i, code, at.get<float>(1) + run * length + i, end - i);
        });
      }
    });
  }};
}

Tensor allBytes(DType dtype) {
  Tensor bytes(dtype, 256);
  std::iota(bytes.mutableData<uint8_t>(), bytes.mutableData<uint8_t>() + 256, 0);
  return bytes;
}

Task lookUpTask(const Tensor &table, int64_t count) {
  if (sizeOf(table.dtype()) == 1)
    return mapTask<uint8_t, uint8_t>(count,
                                     [table](const uint8_t *in, uint8_t *out, int64_t length) {
                                       vector::lookUp(table.data<uint8_t>(), in, out, length);
                                     });
  return mapTask<uint8_t, uint32_t>(count,
                                    [table](const uint8_t *in, uint32_t *out, int64_t length) {
                                      const auto *entries = table.data<uint32_t>();
#pragma clang loop unroll_count(8) vectorize(disable)
                                      for (int64_t i = 0; i < length; ++i)
                                        out[i] = entries[in[i]];
                                    });
}

Task lookUpTask(const Tensor &table, const View &a, const View &b) {
  return pairsTask(table, a, b, nullptr);
}

Task addBytesTask(const Tensor &table, const View &a, const View &b, const ByteOperands &q,
                  double sign) {
  const double x = double{q.a.scale()} / q.result.scale();
  const double y = sign * q.b.scale() / q.result.scale();
  const double most = 512 * (std::abs(x) + std::abs(y) + 1);
  if (!(most < 1 << 15) || a.dtype != table.dtype() || b.dtype != table.dtype() ||
      !holdsBytes(q.a) || !holdsBytes(q.b) || !holdsBytes(q.result))
    return lookUpTask(table, a, b);
  const int shift = 30 - std::ilogb(most);
  vector::ByteSum sum{static_cast<int32_t>(std::lround(std::ldexp(x, shift))),
                      static_cast<int32_t>(std::lround(std::ldexp(y, shift))),
                      1 << (shift - 1),
                      shift,
                      0,
                      table.data<char>(),
                      byteCodeAt(q.result, 0)};
  sum.offset -= static_cast<int32_t>(sum.a * q.a.zeroPoint() + sum.b * q.b.zeroPoint());
  // The table rounds three times, so the sum may differ from it, but only next to a tie.
  for (; sum.margin < 1 << (shift - 8); sum.margin = std::max(4, 2 * sum.margin))
    if (givesTable(sum))
      return pairsTask(table, a, b,
                       [sum](const char *left, const char *right, char *out, int64_t length) {
                         vector::addBytes(sum, left, right, out, length);
                       });
  return lookUpTask(table, a, b);
}

Task multiplyBytesTask(const Tensor &table, const View &a, const View &b, const ByteOperands &q,
                       Multiplier by) {
  constexpr int64_t kWidth = vector::kMaxLanes;
  const std::optional<vector::ByteCode> ofA = byteCodeOf(q.a), ofB = byteCodeOf(q.b),
                                        code = byteCodeOf(q.result);
  const auto rescale = ofA && ofB && code ? rescaleBy(by, kWidth, *code) : std::nullopt;
  if (!rescale)
    return lookUpTask(table, a, b);
  return pairsTask(table, a, b, [=](const char *x, const char *y, char *out, int64_t length) {
    std::array<int32_t, 128 * kWidth> products;
    auto *const words = reinterpret_cast<float *>(products.data());
    for (int64_t i = 0; i < length; i += std::ssize(products)) {
      const int64_t count = std::min(std::ssize(products), length - i);
      const int64_t whole = count / kWidth * kWidth;
      vector::multiplyBytes(x + i, *ofA, y + i, *ofB, products.data(), count);
      vector::rescale({0, count / kWidth, 0, kWidth, words, kWidth}, *rescale, out + i, kWidth);
      vector::rescale({0, 1, 0, count - whole, words + whole, 0}, *rescale, out + i + whole, 0);
    }
  });
}

Task sumBytesTask(Dims shape, const Quantization &from, Multiplier by, const Quantization &to) {
  const AroundAxis around(shape, 1);
  const std::optional<vector::ByteCode> in = byteCodeOf(from);
  const std::optional<vector::ByteCode> out = byteCodeOf(to);
  const auto rescale = in && out ? rescaleBy(by, around.inner, *out) : std::nullopt;
  if (!rescale)
    return {};
  return {[=](Addresses at) {
    const int64_t length = around.length;
    const int64_t inner = around.inner;
    const uint8_t flip = in->isSigned ? 0x80 : 0;
    const auto start = static_cast<uint32_t>(-length * (in->zero + flip));
    parallelFor(around.outer, grainFor(length * inner), [&](int64_t i, int64_t last) {
      const Scratch scratch((inner + vector::kMaxLanes) * sizeof(float));
      for (; i < last; ++i) {
        std::fill_n(scratch.as<uint32_t>(), inner, start);
        vector::addByteRows(at.get<uint8_t>(0) + i * length * inner, flip, length, inner,
                            scratch.as<uint32_t>());
        vector::rescale({0, 1, 0, inner, scratch.as<float>(), 0}, *rescale, at.get(1) + i * inner,
                        0);
      }
    });
  }};
}

std::optional<IntegerScheme> integerScheme(const Quantization &input, const Quantization &weights,
                                           const Quantization &result, int64_t channels,
                                           ArrayRef<double> factors, bool exactly) {
  std::optional<vector::ByteCode> in = byteCodeOf(input);
  const std::optional<vector::ByteCode> out = byteCodeOf(result);
  if (!in || !out || !holdsBytes(weights) ||
      !llvm::all_of(factors, [](double factor) { return std::isfinite(factor); }))
    return std::nullopt;
  in->scale = 1;
  IntegerScheme scheme{*in, {weights.zeroPoints.begin(), weights.zeroPoints.end()}, {.code = *out}};
  scheme.weightZeros.resize(channels, scheme.weightZeros[0]);
  if (exactly) {
    scheme.rescale.way = vector::Rescale::Way::Doubles;
    scheme.rescale.factors = factors;
    scheme.rescale.factors.resize(channels + vector::kMaxLanes, factors[0]);
  } else if (auto rescale = rescaleBy(llvm::to_vector_of<Multiplier>(factors), channels, *out)) {
    scheme.rescale = std::move(*rescale);
  } else {
    return std::nullopt;
  }
  return scheme;
}

std::optional<HybridScheme> hybridScheme(const Quantization &weights, Dims shape,
                                         int64_t channelAxis, bool asymmetric) {
  const int64_t channels = shape[channelAxis];
  const auto count = std::ssize(weights.scales);
  const bool isRowWise = shape.size() == 2 && channelAxis == 0;
  if (weights.storage != DType::I8 || channels == 0 ||
      llvm::any_of(weights.zeroPoints, [](int64_t zero) { return zero != 0; }) ||
      (count > 1 && (weights.grid[channelAxis] != channels || (count > channels && !isRowWise))))
    return std::nullopt;
  const int64_t blocks = std::max<int64_t>(1, count / channels);
  const int64_t blockDepth = shape.back() / blocks;
  // A longer block's sum could overflow.
  const bool isNarrow = isRowWise && weights.low >= -8 && weights.high <= 7 &&
                        blockDepth % micro::kBlockStep == 0 && blockDepth <= 1 << 16;
  if ((blocks > 1 && !isNarrow) ||
      elementCount(shape) / channels > (isNarrow ? INT64_MAX : 1 << 16))
    return std::nullopt;
  Tensor scales(DType::F32, {channels, blocks});
  if (count == 1)
    std::fill_n(scales.mutableData<float>(), channels, weights.scales[0]);
  else
    llvm::copy(weights.scales, scales.mutableData<float>());
  return HybridScheme{asymmetric, scales, isNarrow ? blockDepth : 0};
}

} // namespace lathe::kernels
