#include "Verify/Training.h"

#include "Autodiff/Training.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"

namespace lathe {
namespace {

using namespace nn;

/// A gradient below this share of the model's largest may be all rounding.
constexpr double kNoise = 1e-5;

constexpr double kShrinking = 0.9;
/// What keeps a weight's own rounding within tolerance, however little it changes.
constexpr double kLeastChange = 1e-3;

/// As autodiff::averagedPower, for an op that assigns such a variable.
int powerAssignedBy(Operation *op) {
  auto write = dyn_cast<AssignVariableOp>(op);
  return write ? autodiff::averagedPower(write.getVariable()) : 0;
}

} // namespace

std::optional<Tensors> nearbyWeights(FuncOp function, const ExecutorOptions &options) {
  auto module = function->getParentOfType<ModuleOp>();
  auto getter = module.lookupSymbol<FuncOp>("get_weights");
  if (function.getName() != "set_weights" || !getter || getter.getNumArguments() > 0 ||
      getter.getResultTypes() != function.getArgumentTypes())
    return std::nullopt;
  Tensors weights = Executor(module, options).run(getter, {});
  for (Tensor &weight : weights)
    if (isFloat(weight.dtype()))
      weight =
          kernels::binary(Binary::Mul, weight, Tensor::ofDoubles(weight.dtype(), {}, kShrinking));
  return weights;
}

Tolerance toleranceOfOutput(ArrayRef<Trial> trials, const Trial &trial, size_t output,
                            Tolerance usual) {
  const Trial *setting =
      llvm::find_if(trials, [](Trial other) { return other.function.getName() == "set_weights"; });
  const Tensor &weight = trial.outputs[output];
  if (FuncOp(trial.function).getName() != "get_weights" || setting == trials.end() ||
      output >= setting->inputs.size() || setting->inputs[output].spec() != weight.spec() ||
      !isFloat(weight.dtype()))
    return usual;
  // The steps began at the model's own weights, or at those that were set.
  double largest = 0;
  double fromOwn = 0;
  double fromSet = 0;
  for (auto [now, set] : llvm::zip(weight.toDoubles(), setting->inputs[output].toDoubles())) {
    largest = std::max(largest, std::abs(now));
    fromOwn = std::max(fromOwn, std::abs(now - set / kShrinking));
    fromSet = std::max(fromSet, std::abs(now - set));
  }
  if (largest > 0 && std::isfinite(largest))
    usual.rtol *= std::clamp(std::min(fromOwn, fromSet) / largest, kLeastChange, 1.0);
  return usual;
}

void followAverages(ModuleOp reference, Trace candidate, ExecutorOptions &options,
                    Tolerance tolerance) {
  auto isAverage = [](Operation *op) {
    return powerAssignedBy(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  if (!reference.walk(isAverage).wasInterrupted())
    return;
  struct Record {
    /// Each variable's values, in the order of their assignment.
    llvm::StringMap<Tensors> values;
    /// The largest element by power and by place in that order.
    std::map<std::pair<int, size_t>, double> largest;
    llvm::StringMap<size_t> taken;
  };
  const auto record = std::make_shared<Record>();
  for (const Observation &seen : candidate) {
    if (const int power = seen.variable.empty() ? 0 : autodiff::averagedPower(seen.variable)) {
      Tensors &values = record->values[seen.variable];
      double &largest = record->largest[{power, values.size()}];
      for (const double element : seen.value.toDoubles())
        largest = std::max(largest, std::abs(element));
      values.push_back(seen.value);
    }
  }
  options.before = [record, tolerance, earlier = std::move(options.before)](
                       Operation *op, MutableArrayRef<Tensor> operands) {
    if (earlier)
      earlier(op, operands);
    const int power = powerAssignedBy(op);
    if (!power)
      return;
    const StringRef variable = cast<AssignVariableOp>(op).getVariable();
    const size_t place = record->taken[variable]++;
    const Tensors &values = record->values[variable];
    const double noise = std::pow(kNoise, power) * record->largest[{power, place}];
    if (place < values.size() &&
        compare(values[place], operands[0], {tolerance.rtol, noise}).problem.empty())
      operands[0] = values[place];
  };
}

} // namespace lathe
