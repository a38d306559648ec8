#include "Kernels/Elementwise.h"
#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"

#include <cmath>

namespace lathe::kernels {
namespace {

using Complex = std::complex<double>;
template <typename T, typename Result = T>
using Function = Result (*)(T, T);

template <typename T>
Function<T, bool> comparison(Binary kind) {
  if (kind == Binary::Equal)
    return [](T a, T b) { return a == b; };
  if (kind == Binary::NotEqual)
    return [](T a, T b) { return a != b; };
  if constexpr (!kIsComplex<T>) {
    // clang-format off
    switch (kind) {
    case Binary::Less: return [](T a, T b) { return a < b; };
    case Binary::LessEqual: return [](T a, T b) { return a <= b; };
    case Binary::Greater: return [](T a, T b) { return a > b; };
    case Binary::GreaterEqual: return [](T a, T b) { return a >= b; };
    default: break;
    }
    // clang-format on
  }
  return nullptr;
}

/// Computes in `Ring`, which for integers is unsigned and so wraps around.
template <typename T, typename Ring = T>
Function<T> ring(Binary kind) {
  // clang-format off
  switch (kind) {
  case Binary::Add: return [](T a, T b) -> T { return Ring(a) + Ring(b); };
  case Binary::Sub: return [](T a, T b) -> T { return Ring(a) - Ring(b); };
  case Binary::Mul: return [](T a, T b) -> T { return Ring(a) * Ring(b); };
  case Binary::SquaredDifference: return [](T a, T b) -> T { return (Ring(a) - Ring(b)) * (Ring(a) - Ring(b)); };
  default: return nullptr;
  }
  // clang-format on
}

/// Whether a truncating division that left `remainder` rounded up.
template <typename T>
bool roundedUp(T remainder, T divisor) {
  return remainder != 0 && (remainder > 0) != (divisor > 0);
}

double floorMod(double a, double b) {
  const double remainder = std::fmod(a, b);
  return roundedUp(remainder, b) ? remainder + b : remainder;
}

Function<double> functionFor(Binary kind, double /*tag*/) {
  // clang-format off
  switch (kind) {
  case Binary::Div: return [](double a, double b) { return a / b; };
  case Binary::Rem: return [](double a, double b) { return std::fmod(a, b); };
  case Binary::FloorMod: return floorMod;
  case Binary::Pow: return [](double a, double b) { return std::pow(a, b); };
  case Binary::Max: return [](double a, double b) { return std::isnan(b) ? b : std::max(a, b); };
  case Binary::Min: return [](double a, double b) { return std::isnan(b) ? b : std::min(a, b); };
  case Binary::Atan2: return [](double a, double b) { return std::atan2(a, b); };
  case Binary::Prelu: return [](double a, double b) { return a < 0 ? a * b : a; };
  default: return ring<double>(kind);
  }
  // clang-format on
}

Function<Complex> functionFor(Binary kind, Complex /*tag*/) {
  if (kind == Binary::Div)
    return [](Complex a, Complex b) { return a / b; };
  if (kind == Binary::Pow)
    return [](Complex a, Complex b) { return b == 0.0 ? 1.0 : std::pow(a, b); };
  return kind == Binary::SquaredDifference ? nullptr : ring<Complex>(kind);
}

template <std::integral T>
T quotient(T a, T b) {
  LATHE_REQUIRE(b != 0, "integer division by zero");
  return std::is_signed_v<T> && b == T(-1) ? -static_cast<uint64_t>(a) : a / b;
}

template <std::integral T>
T rest(T a, T b) {
  return a - static_cast<uint64_t>(quotient(a, b)) * b;
}

template <std::integral T>
T power(T base, T exponent) {
  LATHE_REQUIRE(exponent > 0 || exponent == 0, "an integer is raised to a negative power");
  uint64_t result = 1;
  for (uint64_t factor = base; exponent != 0; exponent >>= 1, factor *= factor)
    result *= exponent & 1 ? factor : 1;
  return result;
}

template <std::integral T>
Function<T> functionFor(Binary kind, T /*tag*/) {
  // clang-format off
  switch (kind) {
  case Binary::Div: return quotient<T>;
  case Binary::Rem: return rest<T>;
  case Binary::FloorDiv: return [](T a, T b) -> T { return quotient(a, b) - roundedUp(rest(a, b), b); };
  case Binary::FloorMod: return [](T a, T b) -> T { return rest(a, b) + (roundedUp(rest(a, b), b) ? b : 0); };
  case Binary::Pow: return power<T>;
  case Binary::Max: return [](T a, T b) { return std::max(a, b); };
  case Binary::Min: return [](T a, T b) { return std::min(a, b); };
  case Binary::And: return [](T a, T b) { return a & b; };
  case Binary::Or: return [](T a, T b) { return a | b; };
  case Binary::Xor: return [](T a, T b) { return a ^ b; };
  case Binary::ShiftLeft: return [](T a, T b) { return a << b; };
  case Binary::ShiftRight: return [](T a, T b) { return a >> b; };
  default: return ring<T, uint64_t>(kind);
  }
  // clang-format on
}

Walk<2> walkOver(const Tensor &result, const Tensor &a, const Tensor &b) {
  const Dims shape = result.shape();
  return {shape, {broadcastStrides(a.shape(), shape), broadcastStrides(b.shape(), shape)}};
}

template <typename T, typename Result>
Tensor map(DType dtype, const Tensor &a, const Tensor &b, Function<T, Result> function) {
  Tensor result(dtype, broadcastShapes(a.shape(), b.shape()));
  const Walk<2> walk = walkOver(result, a, b);
  const auto [stepA, stepB] = walk.steps();
  walk.inParallel([&](int64_t position, Walk<2>::Offsets at, int64_t length) {
    Result *out = result.mutableData<Result>() + position;
    for (int64_t i = 0; i < length; ++i)
      out[i] = function(a.data<T>()[at[0] + i * stepA], b.data<T>()[at[1] + i * stepB]);
  });
  return result;
}

Tensor clampShift(const Tensor &counts) {
  auto bound = [&](int64_t value) { return Tensor::ofInts(counts.dtype(), {}, value); };
  const auto bits = static_cast<int64_t>(8 * sizeOf(counts.dtype()));
  return plain::binary(Binary::Min, plain::binary(Binary::Max, counts, bound(0)), bound(bits - 1));
}

} // namespace

DType resultOf(Binary kind, DType operands) {
  bool defined = false;
  if (operands == DType::String)
    defined = kind == Binary::Equal || kind == Binary::NotEqual;
  else if (kind == Binary::Complex)
    defined = operands == DType::F32 || operands == DType::F64;
  else if (kind == Binary::FloorDiv && isFloat(operands))
    defined = true;
  else
    visitWide(operands, [&]<typename T>(T tag) {
      defined = comparison<T>(kind) != nullptr || functionFor(kind, tag) != nullptr;
    });
  LATHE_REQUIRE(defined, kindName(kind), " is not defined for ", operands);
  if (kind == Binary::Complex)
    return operands == DType::F32 ? DType::C64 : DType::C128;
  return isComparison(kind) ? DType::Bool : operands;
}

Tensor plain::binary(Binary kind, const Tensor &a, const Tensor &b) {
  const DType dtype = resultOf(kind, a.dtype());
  if (a.dtype() == DType::String)
    return map(dtype, a, b, comparison<std::string_view>(kind));
  // The quotient is rounded to its own precision first, as TensorFlow and LiteRT do.
  if (kind == Binary::FloorDiv && isFloat(dtype))
    return plain::unary(Unary::Floor, plain::binary(Binary::Div, a, b));

  const DType wide = wideOf(a.dtype());
  const bool shifts = kind == Binary::ShiftLeft || kind == Binary::ShiftRight;
  const Tensor left = a.cast(wide);
  const Tensor right = (shifts ? clampShift(b) : b).cast(wide);
  if (kind == Binary::Complex)
    return map(
               DType::C128, left, right, +[](double x, double y) { return Complex(x, y); })
        .cast(dtype);
  Tensor result;
  visitWide(wide, [&]<typename T>(T tag) {
    result = isComparison(kind) ? map(dtype, left, right, comparison<T>(kind))
                                : map(wide, left, right, functionFor(kind, tag));
  });
  return result.cast(dtype);
}

Tensor binary(Binary kind, const Tensor &a, const Tensor &b, Activation activation) {
  const vector::BinaryRun run = fitsFloat32(a.dtype()) ? vector::binaryRun(kind) : nullptr;
  if (!run)
    return activate(activation, plain::binary(kind, a, b));
  const Tensor left = a.cast(DType::F32);
  const Tensor right = b.cast(DType::F32);
  const Interval clamp = clampOf(activation);
  Tensor result(DType::F32, broadcastShapes(a.shape(), b.shape()));
  const Walk<2> walk = walkOver(result, a, b);
  const auto [stepA, stepB] = walk.steps();
  walk.inParallel([&](int64_t position, Walk<2>::Offsets at, int64_t length) {
    run(left.data<float>() + at[0], stepA != 0, right.data<float>() + at[1], stepB != 0,
        result.mutableData<float>() + position, length, clamp);
  });
  return result.cast(a.dtype());
}

Tensor select(const Tensor &condition, const Tensor &onTrue, const Tensor &onFalse) {
  const Shape shape =
      broadcastShapes(condition.shape(), broadcastShapes(onTrue.shape(), onFalse.shape()));
  Tensor result(onTrue.dtype(), shape);
  const Walk<3> walk(shape, {broadcastStrides(condition.shape(), shape),
                             broadcastStrides(onTrue.shape(), shape),
                             broadcastStrides(onFalse.shape(), shape)});
  visitWidth(result.dtype(), [&]<typename T>(T) {
    walk.inParallel([&](int64_t position, Walk<3>::Offsets at, int64_t length) {
      const auto [stepCondition, stepTrue, stepFalse] = walk.steps();
      const bool *flags = condition.data<bool>() + at[0];
      const T *yes = onTrue.data<T>() + at[1];
      const T *no = onFalse.data<T>() + at[2];
      T *out = result.mutableData<T>() + position;
      for (int64_t i = 0; i < length; ++i)
        out[i] = flags[i * stepCondition] ? yes[i * stepTrue] : no[i * stepFalse];
    });
  });
  return result;
}

} // namespace lathe::kernels
