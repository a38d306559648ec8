#include "Verify/Noise.h"

#include "Dialect/NN/IR/Constants.h"

namespace lathe {
namespace {

using namespace nn;

/// From -1 to 1.
double draw(std::minstd_rand &random) { return static_cast<double>(random()) * 0x1p-30 - 1; }

Tensor disturbed(const Tensor &x, function_ref<double(double)> change) {
  std::vector<double> values = x.toDoubles();
  llvm::transform(values, values.begin(), change);
  return Tensor::ofDoubles(x.dtype(), x.shape(), values);
}

} // namespace

ExecutorOptions withRoundingNoise(ExecutorOptions options, Tolerance tolerance, unsigned round) {
  options.before = [earlier = std::move(options.before), random = std::minstd_rand(round / 2 + 1),
                    share = round % 2 == 0 ? tolerance.rtol : -tolerance.rtol](
                       Operation *op, MutableArrayRef<Tensor> operands) mutable {
    if (earlier)
      earlier(op, operands);
    for (auto [value, operand] : llvm::zip(op->getOperands(), operands)) {
      if (!isa<Computation>(op) || !isFloat(operand.dtype()) || isConstant(value))
        continue;
      // Less would be rounded away.
      const double size = share * (isNarrowFloat(operand.dtype()) ? 0.25 : 0.01);
      operand = disturbed(operand, [&](double v) { return v * (1 + size * draw(random)); });
    }
  };
  return options;
}

double noiseOfDynamicRange(Operation *op, Inputs operands, const Tensor &result) {
  double largest = 0;
  for (const double value : operands[0].toDoubles())
    largest = std::max(largest, std::abs(value));
  std::minstd_rand random(1);
  Tensors others(operands);
  others[0] = disturbed(operands[0], [&](double v) { return v + largest / 254 * draw(random); });
  return compare(evaluate(op, others)[0], result, {0, 0}).error;
}

} // namespace lathe
