// A gate's sum has 12 bits of fraction and its activation 15. The sum of two such numbers is exact
// in floats, so only products and activations need integers.
#include "Dialect/NN/Build/Cells.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/Build/Lstm.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/Movement.h"

namespace lathe::nn {
namespace {

constexpr int kSumExponent = -12;
constexpr int kActivationExponent = -15;

/// 65536 times the logistic function at steps of 1/24, with `bits` of fraction between the steps.
/// Each point gives way by half of the error at its segment's middle.
int32_t interpolateLogistic(int32_t place, int bits) {
  static const auto points = [] {
    auto exact = [](double step) { return 65536 / (1 + std::exp(-step / 24)); };
    std::array<int32_t, 256> table{};
    for (int i = 0; i < 255; ++i)
      table[i] = static_cast<int32_t>(
          std::lround(exact(i) + (exact(i + 0.5) - (exact(i) + exact(i + 1)) / 2) / 2));
    table.back() = UINT16_MAX;
    return table;
  }();
  const int32_t *point = &points[place >> bits];
  return (point[0] << bits) + (place & ((1 << bits) - 1)) * (point[1] - point[0]);
}

int32_t logisticOf(int32_t sum) {
  const int32_t level = interpolateLogistic(3 * std::abs(sum), 9);
  return (sum >= 0 ? level + 512 : (1 << 25) - level + 511) >> 10;
}

int32_t tanhOf(int32_t stored, int exponent) {
  const int shift = std::clamp(exponent - kSumExponent, -14, 14);
  const int32_t x =
      shift >= 0 ? stored * (3 << shift) : (3 * stored + (1 << (-shift - 1))) >> -shift;
  const int32_t level =
      (std::abs(x) >> 8 >= 255 ? UINT16_MAX << 8 : interpolateLogistic(std::abs(x), 8)) - (1 << 23);
  return (x >= 0 ? level + 128 : 127 - level) >> 8;
}

class IntegerStep {
public:
  IntegerStep(Builder &b, const Lstm &lstm) : b(b), lstm(lstm) {}

  Values run(Value x, Value hidden, Value cell) {
    x = quantize(b, x, lstm.input.getType());
    hidden = quantize(b, hidden, lstm.stateTypes[0]);
    auto gate = [&](Gate which, const Tensor &table) {
      const size_t i = llvm::to_underlying(which);
      const Value sum = b.add(project(x, lstm.inputWeights[i], lstm.biases[i]),
                              project(hidden, lstm.stateWeights[i], {}));
      return lookUp(table, quantize(b, sum, fixedPoint(kSumExponent)));
    };
    const Type cellType = lstm.stateTypes[1];
    const float step = quantizationOf(cellType).scale();
    const auto exponent = static_cast<int>(std::lround(std::log2(step)));
    const Tensor logistic = tabulate(logisticOf);
    const Tensor tanh = tabulate([](int32_t sum) { return tanhOf(sum, kSumExponent); });

    cell = b.add(multiply(gate(Gate::Forget, logistic), quantize(b, cell, cellType), cellType),
                 multiply(gate(Gate::Input, logistic), gate(Gate::Candidate, tanh), cellType));
    if (const double most = std::min<double>(std::floor(lstm.limit / step), INT16_MAX) * step;
        lstm.limit > 0)
      cell = clamp(b, cell, -most, most);
    cell = quantize(b, cell, cellType);
    const Value squashed = lookUp(tabulate([&](int32_t c) { return tanhOf(c, exponent); }), cell);
    return {multiply(squashed, gate(Gate::Output, logistic), lstm.stateTypes[0]),
            dequantize(b, cell)};
  }

private:
  static Tensor tabulate(function_ref<int32_t(int32_t)> function) {
    Tensor table(DType::I16, 1 << 16);
    for (int32_t x = INT16_MIN; x <= INT16_MAX; ++x)
      table.mutableData<int16_t>()[x - INT16_MIN] = static_cast<int16_t>(function(x));
    return table;
  }

  Type fixedPoint(int exponent) {
    return quantizedType(b.ops.getContext(),
                         {DType::I16, INT16_MIN, INT16_MAX, {}, {std::ldexp(1.0F, exponent)}, {0}},
                         {});
  }

  Value lookUp(const Tensor &table, Value x) {
    const Value stored = b.cast(reinterpret(b, x, b.type({DType::I16})), DType::I32);
    return reinterpret(b, b.gather(b.constant(table), b.sub(stored, INT16_MIN)),
                       fixedPoint(kActivationExponent));
  }

  /// What the float op behind `prototype` does on quantized operands, as real numbers.
  Value inIntegers(Value prototype, ValueRange operands, Type result) {
    return dequantize(b, makeQuantized(b, prototype.getDefiningOp(), operands, result)[0]);
  }

  Value multiply(Value x, Value y, Type result) {
    return inIntegers(b.mul(dequantize(b, x), dequantize(b, y)), {x, y}, result);
  }

  /// The kernel forms the product of the two scales in float32, so `x` is given all of it. It
  /// rounds twice, as products do whose weights are not transposed.
  Value project(Value x, Value weights, Value bias) {
    MLIRContext *context = b.ops.getContext();
    kernels::Quantization left = quantizationOf(x.getType());
    kernels::Quantization right = quantizationOf(weights.getType());
    left.scales = {left.scale() * right.scale()};
    right.scales = {1};
    const Tensor columns = kernels::transpose(constantValue(weights), {1, 0});
    Values operands{
        reinterpret(b, x, quantizedType(context, left, {})),
        b.constant(toAttribute(quantizedType(context, right, columns.shape()), columns))};
    if (bias)
      operands.push_back(
          b.constant(toAttribute(cast<mlir::ShapedType>(bias.getType()), constantValue(bias))));
    const Value prototype = b.make<MatmulOp>(dequantize(b, operands[0]), dequantize(b, operands[1]),
                                             bias ? dequantize(b, operands[2]) : Value(), false,
                                             false, Activation::None);
    return inIntegers(prototype, operands, fixedPoint(kSumExponent));
  }

  Builder &b;
  const Lstm &lstm;
};

} // namespace

Values stepIntegerLstm(Builder &b, const Lstm &lstm, Value x, ValueRange states) {
  return IntegerStep(b, lstm).run(x, states[0], states[1]);
}

} // namespace lathe::nn
