// The choices that ops and kernels share. The names are the IR's spelling, so they never change.
#pragma once

#include "Support/Error.h"

#include <array>
#include <limits>
#include <optional>

namespace lathe {

template <typename Kind>
struct KindNames;

// clang-format off
#define LATHE_KIND_NAMES(Kind, ...)                                                                \
  template <> struct KindNames<Kind> {                                                             \
    static constexpr auto kAll = std::to_array<llvm::StringLiteral>({__VA_ARGS__});                \
  }

// These two grow, so each has a header that only those who name its values include.
enum class Unary : uint8_t;
enum class Binary : uint8_t;

enum class Activation : uint8_t { None, Relu, ReluN1To1, Relu6 };
LATHE_KIND_NAMES(Activation, "none", "relu", "relu_n1_to_1", "relu6");

enum class Reduction : uint8_t { Sum, Mean, Prod, Max, Min, Any, All };
LATHE_KIND_NAMES(Reduction, "sum", "mean", "prod", "max", "min", "any", "all");

/// Same pads so that the output has ceil(input / stride) places, with the odd one at the end.
enum class Padding : uint8_t { Same, Valid };
LATHE_KIND_NAMES(Padding, "same", "valid");

/// Reflect mirrors about the edge element; Symmetric repeats it.
enum class Mirror : uint8_t { Reflect, Symmetric };
LATHE_KIND_NAMES(Mirror, "reflect", "symmetric");

/// What an index outside its axis means. Zero reads zeros, and skips a write.
enum class OutOfRange : uint8_t { Error, Clamp, Zero };
LATHE_KIND_NAMES(OutOfRange, "error", "clamp", "zero");

enum class Interpolation : uint8_t { Nearest, Bilinear };
LATHE_KIND_NAMES(Interpolation, "nearest", "bilinear");

/// Uniform is over [0, 1).
enum class Distribution : uint8_t { Uniform, Normal };
LATHE_KIND_NAMES(Distribution, "uniform", "normal");
// clang-format on

template <typename Kind>
StringRef kindName(Kind kind) {
  return KindNames<Kind>::kAll[static_cast<size_t>(kind)];
}

template <typename Kind>
std::optional<Kind> findKind(StringRef name) {
  for (size_t i = 0; i < KindNames<Kind>::kAll.size(); ++i)
    if (KindNames<Kind>::kAll[i] == name)
      return static_cast<Kind>(i);
  return std::nullopt;
}

template <typename Kind>
Kind parseKind(StringRef name) {
  if (const std::optional<Kind> kind = findKind<Kind>(name))
    return *kind;
  fail("'", name, "' is not a known choice");
}

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Interval {
  float low = -kInfinity;
  float high = kInfinity;
  bool operator==(const Interval &) const = default;
};

/// The range to which `kind` clamps, if that is all it does.
std::optional<Interval> clampOf(Unary kind);
Interval clampOf(Activation activation);
/// Nothing for Activation::None.
std::optional<Unary> asUnary(Activation activation);
std::optional<Activation> asActivation(Unary kind);

} // namespace lathe
