#include "Kernels/Elementwise.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"
#include "Tensor/Cast.h"

#include <cmath>
#include <numbers>

namespace lathe::kernels {
namespace {

using Complex = std::complex<double>;
template <typename T>
using Function = T (*)(T);

/// What is written alike for real and complex numbers.
template <typename T>
Function<T> analytic(Unary kind) {
  // clang-format off
  switch (kind) {
  case Unary::Abs: return [](T x) -> T { return std::abs(x); };
  case Unary::Neg: return [](T x) { return -x; };
  case Unary::Square: return [](T x) { return x * x; };
  case Unary::Sqrt: return [](T x) { return std::sqrt(x); };
  case Unary::Rsqrt: return [](T x) { return 1.0 / std::sqrt(x); };
  case Unary::Exp: return [](T x) { return std::exp(x); };
  case Unary::Log: return [](T x) { return std::log(x); };
  case Unary::Sin: return [](T x) { return std::sin(x); };
  case Unary::Cos: return [](T x) { return std::cos(x); };
  case Unary::Tanh: return [](T x) { return std::tanh(x); };
  case Unary::Logistic: return [](T x) { return 1.0 / (1.0 + std::exp(-x)); };
  case Unary::Real: return [](T x) -> T { return std::real(x); };
  case Unary::Imag: return [](T x) -> T { return std::imag(x); };
  default: return nullptr;
  }
  // clang-format on
}

template <typename T>
Function<T> clamp(Unary kind) {
  // clang-format off
  switch (kind) {
  case Unary::Relu: return [](T x) { return std::max<T>(x, 0); };
  case Unary::Relu6: return [](T x) { return std::clamp<T>(x, 0, 6); };
  case Unary::ReluN1To1: return [](T x) { return std::clamp<T>(x, std::is_signed_v<T> ? -1 : 0, 1); };
  case Unary::Relu0To1: return [](T x) { return std::clamp<T>(x, 0, 1); };
  default: return nullptr;
  }
  // clang-format on
}

double geluTanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Function<double> functionFor(Unary kind, double /*tag*/) {
  // clang-format off
  switch (kind) {
  case Unary::Sign: return [](double x) { return x > 0 || x < 0 ? std::copysign(1.0, x) : x; };
  case Unary::Floor: return [](double x) { return std::floor(x); };
  case Unary::Ceil: return [](double x) { return std::ceil(x); };
  case Unary::Round: return [](double x) { return std::nearbyint(x); };
  case Unary::Expm1: return [](double x) { return std::expm1(x); };
  case Unary::Log1p: return [](double x) { return std::log1p(x); };
  case Unary::Erf: return [](double x) { return std::erf(x); };
  case Unary::Erfc: return [](double x) { return std::erfc(x); };
  case Unary::Softplus: return [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); };
  case Unary::Softsign: return [](double x) { return x / (std::abs(x) + 1); };
  case Unary::Elu: return [](double x) { return x < 0 ? std::expm1(x) : x; };
  case Unary::Gelu: return [](double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); };
  case Unary::GeluTanh: return geluTanh;
  case Unary::Swish: return [](double x) { return x / (1 + std::exp(-x)); };
  case Unary::HardSwish: return [](double x) { return x * std::clamp(x + 3, 0.0, 6.0) / 6; };
  default: return clampOf(kind) ? clamp<double>(kind) : analytic<double>(kind);
  }
  // clang-format on
}

Function<Complex> functionFor(Unary kind, Complex /*tag*/) { return analytic<Complex>(kind); }

template <std::integral T>
Function<T> functionFor(Unary kind, T /*tag*/) {
  // clang-format off
  switch (kind) {
  case Unary::Abs: return [](T x) -> T { return x > 0 ? x : -static_cast<uint64_t>(x); };
  case Unary::Neg: return [](T x) -> T { return -static_cast<uint64_t>(x); };
  case Unary::Sign: return [](T x) -> T { return x > 0 ? 1 : -(x != 0); };
  case Unary::Square: return [](T x) -> T { return static_cast<uint64_t>(x) * x; };
  case Unary::Not: return [](T x) { return ~x; };
  case Unary::Floor: case Unary::Ceil: case Unary::Round: return [](T x) { return x; };
  default: return clamp<T>(kind);
  }
  // clang-format on
}

/// Calls `work(chunk, count)` on the elements as `working`, whose C++ type is T.
template <typename T, typename Work>
Task chunked(DType from, DType working, DType to, int64_t count, Work work) {
  return {[=, widen = castRun(from, working), narrow = castRun(working, to), inSize = sizeOf(from),
           outSize = sizeOf(to)](Addresses at) {
    parallelFor(count, grainFor(8), [&](int64_t first, int64_t last) {
      for (std::array<T, kChunk> chunk; first < last; first += kChunk) {
        const int64_t length = std::min(kChunk, last - first);
        widen(at.get(0) + first * inSize, 1, chunk.data(), length);
        work(chunk.data(), length);
        narrow(chunk.data(), 1, at.get(1) + first * outSize, length);
      }
    });
  }};
}

Task plainTask(Unary kind, DType dtype, int64_t count) {
  Task task;
  visitWide(dtype, [&]<typename T>(T tag) {
    Function<T> function = functionFor(kind, tag);
    if (dtype == DType::Bool)
      function = [](T x) -> T { return x == T(); };
    // The squares of float32 parts cannot overflow, so the slow care of std::abs is not needed.
    if (dtype == DType::C64 && kind == Unary::Abs)
      function = [](T x) -> T {
        const double norm = std::real(x) * std::real(x) + std::imag(x) * std::imag(x);
        return std::isnan(norm) ? std::hypot(std::real(x), std::imag(x)) : std::sqrt(norm);
      };
    task = chunked<T>(dtype, wideOf(dtype), resultOf(kind, dtype), count,
                      [function](T *x, int64_t n) { std::transform(x, x + n, x, function); });
  });
  return task;
}

} // namespace

DType resultOf(Unary kind, DType operand) {
  bool defined = kind == Unary::Not;
  if (operand != DType::Bool)
    visitWide(operand, [&](auto tag) { defined = functionFor(kind, tag) != nullptr; });
  LATHE_REQUIRE(defined, kindName(kind), " is not defined for ", operand);
  const bool makesReal = kind == Unary::Abs || kind == Unary::Real || kind == Unary::Imag;
  return makesReal ? realOf(operand) : operand;
}

Tensor plain::unary(Unary kind, const Tensor &x) {
  return runOnce(plainTask(kind, x.dtype(), x.size()), x, resultOf(kind, x.dtype()), x.shape());
}

Task unaryTask(Unary kind, DType dtype, int64_t count) {
  const vector::UnaryRun run = fitsFloat32(dtype) ? vector::unaryRun(kind) : nullptr;
  if (!run)
    return plainTask(kind, dtype, count);
  if (dtype != DType::F32)
    return chunked<float>(dtype, DType::F32, dtype, count,
                          [run](float *x, int64_t n) { run(x, x, n); });
  return {[=](Addresses at) {
    parallelFor(count, grainFor(2), [&](int64_t first, int64_t last) {
      run(at.get<float>(0) + first, at.get<float>(1) + first, last - first);
    });
  }};
}

Tensor unary(Unary kind, const Tensor &x) {
  return runOnce(unaryTask(kind, x.dtype(), x.size()), x, resultOf(kind, x.dtype()), x.shape());
}

Task castTask(const View &x, DType to) {
  return {[walk = Walk<1>(x.shape, {x.strides}), run = castRun(x.dtype, to),
           inSize = static_cast<int64_t>(sizeOf(x.dtype)), outSize = sizeOf(to)](Addresses at) {
    walk.inParallel([&](int64_t position, Walk<1>::Offsets from, int64_t length) {
      run(at.get(0) + from[0] * inSize, walk.steps()[0], at.get(1) + position * outSize, length);
    });
  }};
}

Tensor activate(Activation activation, const Tensor &x) {
  const std::optional<Unary> kind = asUnary(activation);
  return kind ? unary(*kind, x) : x;
}

} // namespace lathe::kernels
