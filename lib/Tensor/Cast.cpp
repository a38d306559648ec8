#include "Tensor/Cast.h"

#include <cmath>

namespace lathe {
namespace {

template <typename To, typename From>
To convert(From value) {
  constexpr auto kIsHalf = []<typename T>(T) {
    return std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
  };
  if constexpr (kIsComplex<From> && (kIsComplex<To> || std::is_same_v<To, bool>)) {
    if constexpr (kIsComplex<To>)
      return To(value);
    else
      return value != From();
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(value.real());
  } else if constexpr (kIsHalf(From())) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf(To())) {
    return To(static_cast<float>(value));
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max()))
      return Limits::max();
    if (value <= static_cast<From>(Limits::min()))
      return Limits::min();
    return std::isnan(value) ? 0 : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename To, typename From>
void convertAll(const void *in, int64_t step, void *out, int64_t count) {
  // Whole checkpoints go this way, so it alone is worth the code of a vector loop.
  if (std::is_same_v<From, BFloat16> && std::is_same_v<To, float> && step == 1) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<uint32_t *>(out)[i] = uint32_t{static_cast<const uint16_t *>(in)[i]} << 16;
    return;
  }
#pragma clang loop unroll(disable) interleave(disable)
  for (int64_t i = 0; i < count; ++i)
    static_cast<To *>(out)[i] = convert<To>(static_cast<const From *>(in)[i * step]);
}

} // namespace

CastRun castRun(DType from, DType to) {
  CastRun run = nullptr;
  visitNumeric(from, [&]<typename From>(From) {
    visitNumeric(to, [&]<typename To>(To) { run = convertAll<To, From>; });
  });
  return run;
}

} // namespace lathe
