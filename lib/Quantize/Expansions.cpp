#include "Quantize/Expansions.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"

#include <numbers>

namespace lathe::quant {
namespace {

using namespace nn;

Quantization numbersOf(Value value) { return quantizationOf(value.getType()); }

/// Arithmetic on quantized values.
struct Steps {
  QuantizedBuilder &d;
  DType storage;
  /// Whether the target takes every step so far.
  bool isLegal = true;

  /// What `make` builds from floats, on `operands`.
  Value step(ValueRange operands, const Quantization &result,
             function_ref<Value(Builder &, ValueRange)> make) {
    mlir::Block sketch;
    const auto floats = llvm::map_to_vector(operands, [&](Value x) -> Value {
      return isQuantized(x)
                 ? sketch.addArgument(d.b.type({DType::F32, specOf(x).shape}), d.b.location)
                 : x;
    });
    mlir::OpBuilder ops(d.ops.getContext());
    ops.setInsertionPointToEnd(&sketch);
    Builder b(ops, d.b.location);
    const Value made = d.quantized(make(b, floats).getDefiningOp(), operands, result)[0];
    isLegal &= isConstant(made) || d.isLegal(made);
    return made;
  }
  Value binary(Binary kind, Value x, Value y, Quantization result,
               Activation activation = Activation::None) {
    const float least = kind == Binary::Mul
                            ? numbersOf(x).scale() * numbersOf(y).scale()
                            : std::max(numbersOf(x).scale(), numbersOf(y).scale()) / 128;
    result.scales[0] = std::max(result.scales[0], least);
    return step({x, y}, result, [&](Builder &b, ValueRange in) {
      return b.binary(kind, in[0], in[1], activation);
    });
  }
  Value unary(Unary kind, Value x, const Quantization &result) {
    return step(x, result, [&](Builder &b, ValueRange in) { return b.unary(kind, in[0]); });
  }
  Value logistic(Value x) { return unary(Unary::Logistic, x, probabilities(storage)); }
  Value number(double value, const Quantization &as) {
    return d.convert(d.b.scalar(DType::F32, value), as);
  }
  Value number(double value) { return number(value, upTo(value)); }
  [[nodiscard]] Quantization upTo(double peak) const {
    return spanning({static_cast<float>(peak), static_cast<float>(peak)}, storage);
  }
};

/// The gate of the tanh form, which is within 5e-4 of the exact one: logistic(x (a + b x^2)).
Value geluGate(Steps &s, Value x) {
  constexpr double kSaturated = 4.25;
  const double a = 2 * std::sqrt(2 / std::numbers::pi);
  const double b = a * 0.044715;
  const double largest = a + b * kSaturated * kSaturated;
  const Value near = s.d.convert(x, s.upTo(kSaturated));
  const Value square = s.binary(Binary::Mul, near, near, s.upTo(kSaturated * kSaturated));
  const Value bend = s.binary(Binary::Mul, square, s.number(b), s.upTo(largest));
  const Value slope = s.binary(Binary::Add, bend, s.number(a), s.upTo(largest));
  return s.logistic(s.binary(Binary::Mul, near, slope, s.upTo(largest * kSaturated)));
}

Value gateOf(Steps &s, Unary kind, Value x) {
  if (kind == Unary::Swish)
    return s.logistic(x);
  if (kind != Unary::HardSwish)
    return geluGate(s, x);
  const Value ramp = s.binary(Binary::Add, x, s.number(3), s.upTo(6), Activation::Relu6);
  return s.binary(Binary::Mul, ramp, s.number(1.0 / 6), s.upTo(1));
}

/// The 16-bit kernel draws 256 straight lines, which miss the bend near 0. The root of `x` is
/// exact, and keeps further from 0.
Value inverseRoot(Steps &s, Value x, const Quantization &result) {
  const double peak = rangeOf(result).high;
  const double largest = rangeOf(numbersOf(x)).high;
  Steps trial{s.d, s.storage};
  const Value root = trial.unary(Unary::Sqrt, x, s.upTo(std::sqrt(largest)));
  if (largest * peak * peak < 64 || !trial.isLegal)
    return s.unary(Unary::Rsqrt, x, result);
  const Value half = s.unary(Unary::Rsqrt, root, s.upTo(std::sqrt(peak)));
  return s.binary(Binary::Mul, half, half, result);
}

/// The square or squared difference, if `op` is its mean along the last axis.
BinaryOp squaresAveragedBy(Operation *op) {
  auto mean = dyn_cast<ReduceOp>(op);
  if (!mean || mean.getKind() != Reduction::Mean || !mean.getKeepDims() || !hasRank(mean) ||
      rankOf(mean) == 0 || rankOf(mean) > 4 || dimOf(mean.getInput(), -1) <= 1 ||
      resolveAxes(constantInts(mean.getAxes()).value_or(Shape()), rankOf(mean)) !=
          Shape{rankOf(mean) - 1})
    return {};
  BinaryOp product = matchBinary(mean.getInput(), Binary::Mul);
  return product && product.getLhs() == product.getRhs()
             ? product
             : matchBinary(mean.getInput(), Binary::SquaredDifference);
}

/// Null if a range is not known.
Value rootOf(Steps &s, BinaryOp squares) {
  const Value x = s.d.asIntegers(squares.getLhs(), s.storage);
  const Value y = s.d.asIntegers(squares.getRhs(), s.storage);
  const std::optional<Quantization> range = s.d.ranges.of(squares, s.storage);
  if (!x || !y || !range)
    return {};
  return squares.getKind() == Binary::Mul
             ? x
             : s.binary(Binary::Sub, x, y, s.upTo(std::sqrt(rangeOf(*range).high)));
}

/// Each row times itself. Beside a transformer's outliers, the squares of ordinary values would all
/// round to 0; a matrix product adds them up before it rounds.
Value meanSquare(Steps &s, Value x, const Quantization &result) {
  const auto count = static_cast<double>(dimOf(x, -1));
  const Value rows = s.step({x, s.d.b.index(-2)}, numbersOf(x), [](Builder &b, ValueRange in) {
    return b.make<ExpandDimsOp>(in[0], in[1]);
  });
  const Value sums =
      s.step({rows, rows}, s.upTo(count * rangeOf(result).high),
             [](Builder &b, ValueRange in) { return b.matmul(in[0], in[1], false, true); });
  const Value column = s.step(sums, numbersOf(sums), [](Builder &b, ValueRange in) {
    return b.make<SqueezeOp>(in[0], Shape{-1});
  });
  return s.binary(Binary::Mul, column, s.number(1 / count), result);
}

/// Integers are quantized numbers with a scale of 1.
Value fromIntegers(Steps &s, Value x, const Quantization &result) {
  Builder &b = s.d.b;
  if (dtypeOf(x) == DType::Bool)
    return s.step({x, s.number(1, result), s.number(0, result)}, result,
                  [](Builder &b, ValueRange in) { return b.select(in[0], in[1], in[2]); });
  if (sizeOf(dtypeOf(x)) > 1 && dtypeOf(x) != DType::I16) {
    if (rangeOf(result).low < -2.0 * INT16_MAX || rangeOf(result).high > 2.0 * INT16_MAX)
      return {};
    x = b.cast(clamp(b, x, INT16_MIN, INT16_MAX), DType::I16);
  } else if (s.storage == DType::I16) {
    x = b.cast(x, DType::I16);
  }
  const auto bits = static_cast<int64_t>(8 * sizeOf(dtypeOf(x)));
  const bool signs = isSigned(dtypeOf(x));
  const Quantization whole{
      dtypeOf(x), signs ? llvm::minIntN(bits) : 0, signs ? llvm::maxIntN(bits) : UINT8_MAX, {}, {1},
      {0}};
  return s.d.convert(reinterpret(b, x, s.d.typeOf(whole, x.getType())), result);
}

/// With under 8 bits, int8 saturates at the grid's bottom but not at its top.
Value toTrainedGrid(QuantizedBuilder &d, Operation *op) {
  const Quantization grid = *trainedRangeOf(op);
  const Value x = d.as(op->getOperand(0), grid);
  const int64_t last = trainedGridOf(op)->last;
  if (last >= 254)
    return x;
  Steps s{d, DType::I8};
  const Value top = s.number(rangeOf(grid).low + static_cast<float>(last) * grid.scale(), grid);
  return s.step({x, top}, grid, [](Builder &b, ValueRange in) { return b.min(in[0], in[1]); });
}

/// Null if a range is not known.
Value spellOut(Steps &s, Operation *op, const Quantization &result) {
  if (isa<CastOp>(op))
    return fromIntegers(s, s.d.made(op->getOperand(0)), result);
  if (!isa<UnaryOp>(op)) {
    const Value root = rootOf(s, isa<ReduceOp>(op) ? squaresAveragedBy(op) : cast<BinaryOp>(op));
    if (!root)
      return {};
    return isa<ReduceOp>(op) ? meanSquare(s, root, result)
                             : s.binary(Binary::Mul, root, root, result);
  }
  const Unary kind = cast<UnaryOp>(op).getKind();
  const Value x = s.d.asIntegers(op->getOperand(0), s.storage);
  if (!x)
    return {};
  return kind == Unary::Rsqrt ? inverseRoot(s, x, result)
                              : s.binary(Binary::Mul, x, gateOf(s, kind, x), result);
}

} // namespace

bool hasExpansion(Operation *op, DType storage) {
  if (trainedGridOf(op))
    return true;
  if (op->getNumResults() != 1 || !isFloat32(op->getResult(0)))
    return false;
  const Value y = op->getResult(0);
  if (isa<CastOp>(op))
    return DTypeSet{DType::Bool, DType::I8, DType::U8, DType::I16, DType::I32, DType::I64}.has(
        dtypeOf(op->getOperand(0)));
  return matchUnary(y, Unary::Swish) ||
         (storage == DType::I16 &&
          (matchUnary(y, Unary::HardSwish) || matchUnary(y, Unary::Rsqrt) ||
           matchUnary(y, Unary::Gelu) || matchUnary(y, Unary::GeluTanh) ||
           matchBinary(y, Binary::SquaredDifference) || squaresAveragedBy(op)));
}

Values expand(QuantizedBuilder &builder, Operation *op, DType storage) {
  if (trainedGridOf(op))
    return toTrainedGrid(builder, op);
  Steps s{builder, storage};
  const std::optional<Quantization> result = builder.ranges.of(op->getResult(0), storage);
  if (!result)
    return {};
  const Value made = spellOut(s, op, *result);
  return made && s.isLegal ? made : Values();
}

} // namespace lathe::quant
