#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"
#include "Tensor/Cast.h"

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

/// Calls `work(a, b, results, count)` on the elements as `working`, whose C++ type is T. Its
/// results are `made`, and end up as `to`.
template <typename T, typename Result, typename Work>
Task chunked(const View &a, const View &b, DType working, DType made, DType to, Work work) {
  return {[=, walk = Walk<2>(a.shape, {a.strides, b.strides}), widen = castRun(a.dtype, working),
           narrow = castRun(made, to), inSize = static_cast<int64_t>(sizeOf(a.dtype)),
           outSize = sizeOf(to)](Addresses at) {
    walk.inParallel([&](int64_t position, Walk<2>::Offsets from, int64_t length) {
      const auto [stepA, stepB] = walk.steps();
      std::array<T, kChunk> left;
      std::array<T, kChunk> right;
      std::array<Result, kChunk> results;
      for (int64_t i = 0; i < length; i += kChunk) {
        const int64_t count = std::min(kChunk, length - i);
        widen(at.get(0) + (from[0] + i * stepA) * inSize, stepA, left.data(), count);
        widen(at.get(1) + (from[1] + i * stepB) * inSize, stepB, right.data(), count);
        work(left.data(), right.data(), results.data(), count);
        narrow(results.data(), 1, at.get(2) + (position + i) * outSize, count);
      }
    });
  }};
}

template <typename T, typename Result>
Task mapTask(const View &a, const View &b, DType made, DType to, Function<T, Result> function) {
  return chunked<T, Result>(a, b, wideOf(a.dtype), made, to,
                            [function](const T *x, const T *y, Result *out, int64_t count) {
                              std::transform(x, x + count, y, out, function);
                            });
}

bool isShift(Binary kind) { return kind == Binary::ShiftLeft || kind == Binary::ShiftRight; }

/// Takes the counts of shifts as they are.
Task plainTask(Binary kind, const View &a, const View &b) {
  const DType dtype = resultOf(kind, a.dtype);
  if (kind == Binary::Complex)
    return mapTask(a, b, DType::C128, dtype, +[](double x, double y) { return Complex(x, y); });
  Task task;
  visitWide(a.dtype, [&]<typename T>(T tag) {
    task = isComparison(kind) ? mapTask(a, b, dtype, dtype, comparison<T>(kind))
                              : mapTask(a, b, wideOf(dtype), dtype, functionFor(kind, tag));
  });
  return task;
}

Task compareStrings(Binary kind, const View &a, const View &b) {
  return {[=, walk = Walk<2>(a.shape, {a.strides, b.strides})](Addresses at) {
    walk.inOrder([&](int64_t position, Walk<2>::Offsets from, int64_t length) {
      const auto [stepA, stepB] = walk.steps();
      for (int64_t i = 0; i < length; ++i)
        at.get<bool>(2)[position + i] =
            (at.get<std::string_view>(0)[from[0] + i * stepA] ==
             at.get<std::string_view>(1)[from[1] + i * stepB]) == (kind == Binary::Equal);
    });
  }};
}

Task vectorTask(vector::BinaryRun run, const View &a, const View &b, Interval clamp) {
  const Walk<2> walk(a.shape, {a.strides, b.strides});
  if (a.dtype != DType::F32 || llvm::any_of(walk.steps(), [](uint64_t step) { return step > 1; }))
    return chunked<float, float>(a, b, DType::F32, DType::F32, a.dtype,
                                 [=](const float *x, const float *y, float *out, int64_t count) {
                                   run(x, true, y, true, out, count, clamp);
                                 });
  return {[=](Addresses at) {
    const auto [stepA, stepB] = walk.steps();
    walk.inParallel([&](int64_t position, Walk<2>::Offsets from, int64_t length) {
      run(at.get<float>(0) + from[0], stepA != 0, at.get<float>(1) + from[1], stepB != 0,
          at.get<float>(2) + position, length, clamp);
    });
  }};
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
  // The quotient is rounded to its own precision first, as TensorFlow and LiteRT do.
  if (kind == Binary::FloorDiv && isFloat(dtype))
    return plain::unary(Unary::Floor, plain::binary(Binary::Div, a, b));
  const Shape shape = broadcastShapes(a.shape(), b.shape());
  const auto make = a.dtype() == DType::String ? compareStrings : plainTask;
  return runOnce(make(kind, View(a).broadcastTo(shape), View(b).broadcastTo(shape)),
                 {a, (isShift(kind) ? clampShift(b) : b).cast(a.dtype())}, dtype, shape);
}

Task binaryTask(Binary kind, const View &a, const View &b, Activation activation) {
  if (const vector::BinaryRun run = fitsFloat32(a.dtype) ? vector::binaryRun(kind) : nullptr)
    return vectorTask(run, a, b, clampOf(activation));
  if (activation != Activation::None || !isNumeric(a.dtype) || isShift(kind) ||
      (kind == Binary::FloorDiv && isFloat(a.dtype)))
    return {};
  return plainTask(kind, a, b);
}

Tensor binary(Binary kind, const Tensor &a, const Tensor &b, Activation activation) {
  const Shape shape = broadcastShapes(a.shape(), b.shape());
  if (const Task task =
          binaryTask(kind, View(a).broadcastTo(shape), View(b).broadcastTo(shape), activation))
    return runOnce(task, {a, b.cast(a.dtype())}, resultOf(kind, a.dtype()), shape);
  return activate(activation, plain::binary(kind, a, b));
}

Task selectTask(const View &condition, const View &onTrue, const View &onFalse) {
  const Walk<3> walk(condition.shape, {condition.strides, onTrue.strides, onFalse.strides});
  Task task;
  visitWidth(onTrue.dtype, [&]<typename T>(T) {
    task.run = [walk](Addresses at) {
      walk.inParallel([&](int64_t position, Walk<3>::Offsets from, int64_t length) {
        const auto [stepCondition, stepTrue, stepFalse] = walk.steps();
        const bool *flags = at.get<bool>(0) + from[0];
        const T *yes = at.get<T>(1) + from[1];
        const T *no = at.get<T>(2) + from[2];
        T *out = at.get<T>(3) + position;
        if (stepCondition == 0 && (*flags ? stepTrue : stepFalse) == 1)
          std::copy_n(*flags ? yes : no, length, out);
        else
          for (int64_t i = 0; i < length; ++i)
            out[i] = flags[i * stepCondition] ? yes[i * stepTrue] : no[i * stepFalse];
      });
    };
  });
  return task;
}

Tensor select(const Tensor &condition, const Tensor &onTrue, const Tensor &onFalse) {
  const Shape shape =
      broadcastShapes(condition.shape(), broadcastShapes(onTrue.shape(), onFalse.shape()));
  return runOnce(selectTask(View(condition).broadcastTo(shape), View(onTrue).broadcastTo(shape),
                            View(onFalse).broadcastTo(shape)),
                 {condition, onTrue, onFalse}, onTrue.dtype(), shape);
}

} // namespace lathe::kernels
