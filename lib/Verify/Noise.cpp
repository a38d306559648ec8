#include "Verify/Noise.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/QuantizedOps.h"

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

bool hasDynamicRange(Operation *op) {
  return isa<QuantizedOp>(op) && op->getNumOperands() > 1 && op->getNumResults() == 1 &&
         dtypeOf(op->getOperand(0)) == DType::F32 && dtypeOf(op->getResult(0)) == DType::F32;
}

ExecutorOptions withDynamicRangeNoise() {
  return {.before = [random = std::minstd_rand(1)](Operation *op,
                                                   MutableArrayRef<Tensor> operands) mutable {
    if (!hasDynamicRange(op) || operands[0].size() == 0)
      return;
    const Tensor x = std::exchange(operands[0], Tensor(DType::F32, operands[0].shape()));
    for (int64_t first = 0; first < x.size(); first += x.dim(-1)) {
      const auto [low, high] = std::ranges::minmax(x.values<float>().slice(first, x.dim(-1)));
      for (int64_t i = first; i < first + x.dim(-1); ++i)
        operands[0].mutableData<float>()[i] =
            x.data<float>()[i] + static_cast<float>((high - low) / 510 * draw(random));
    }
  }};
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
