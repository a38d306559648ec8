#include "Kernels/QuantizedTasks.h"

#include "Kernels/Walk.h"

namespace lathe::kernels {
namespace {

std::optional<vector::ByteCode> byteCodeOf(const Quantization &q) {
  return q.scales.size() == 1 && holdsBytes(q) ? std::optional(byteCodeAt(q, 0)) : std::nullopt;
}

std::optional<vector::Rescale> rescaleBy(ArrayRef<Multiplier> multipliers, int64_t channels,
                                         const vector::ByteCode &code) {
  vector::Rescale rescale{.code = code};
  for (int64_t c = 0; c < channels + vector::kMaxLanes; ++c) {
    const Multiplier &by = multipliers[std::min<size_t>(c, multipliers.size() - 1)];
    if (by.exponent > 30 || by.exponent < -31 || by.fraction < 0)
      return std::nullopt;
    rescale.leftShifts.push_back(std::max(by.exponent, 0));
    rescale.fractions.push_back(by.fraction);
    rescale.rightShifts.push_back(std::max(-by.exponent, 0));
  }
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

template <typename T>
Task lookUpAs(const Tensor &table, int64_t count) {
  return mapTask<uint8_t, T>(count, [table](const uint8_t *in, T *out, int64_t length) {
    const T *entries = table.data<T>();
#pragma clang loop unroll_count(8) vectorize(disable)
    for (int64_t i = 0; i < length; ++i)
      out[i] = entries[in[i]];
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
      for (; run < last; ++run)
        vector::roundToInt8(at.get<float>(0) + run * length, at.get<float>(1) + run * length,
                            length, asymmetric);
    });
  }};
}

Tensor allBytes(DType dtype) {
  Tensor bytes(dtype, 256);
  std::iota(bytes.mutableData<uint8_t>(), bytes.mutableData<uint8_t>() + 256, 0);
  return bytes;
}

Task lookUpTask(const Tensor &table, int64_t count) {
  return sizeOf(table.dtype()) == 1 ? lookUpAs<uint8_t>(table, count)
                                    : lookUpAs<uint32_t>(table, count);
}

Task lookUpTask(const Tensor &table, const View &a, const View &b) {
  return {[table, walk = Walk<2>(a.shape, {a.strides, b.strides})](Addresses at) {
    walk.inParallel([&](int64_t position, Walk<2>::Offsets from, int64_t length) {
      const auto [stepA, stepB] = walk.steps();
      const auto *entries = table.data<uint8_t>();
      const uint8_t *x = at.get<uint8_t>(0) + from[0];
      const uint8_t *y = at.get<uint8_t>(1) + from[1];
      uint8_t *out = at.get<uint8_t>(2) + position;
      if (stepA == 1 && stepB == 1) {
#pragma clang loop unroll_count(8) vectorize(disable)
        for (int64_t i = 0; i < length; ++i)
          out[i] = entries[y[i] * 256 + x[i]];
      } else {
        for (int64_t i = 0; i < length; ++i)
          out[i] = entries[y[i * stepB] * 256 + x[i * stepA]];
      }
    });
  }};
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
      uint32_t *__restrict const sums = scratch.as<uint32_t>();
      for (; i < last; ++i) {
        const uint8_t *bytes = at.get<uint8_t>(0) + i * length * inner;
        std::fill_n(sums, inner, start);
        if (inner == 1)
          *sums = std::accumulate(bytes, bytes + length, start,
                                  [flip](uint32_t sum, uint8_t x) { return sum + (x ^ flip); });
        for (int64_t row = 0; inner > 1 && row < length; ++row, bytes += inner)
          for (int64_t c = 0; c < inner; ++c)
            sums[c] += bytes[c] ^ flip;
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
    scheme.rescale.factors = factors;
    scheme.rescale.factors.resize(channels + vector::kMaxLanes, factors[0]);
  } else if (auto rescale = rescaleBy(llvm::to_vector_of<Multiplier>(factors), channels, *out)) {
    scheme.rescale = std::move(*rescale);
  } else {
    return std::nullopt;
  }
  return scheme;
}

} // namespace lathe::kernels
