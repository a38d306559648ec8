#include "Autodiff/Check.h"

#include "Autodiff/Prepare.h"
#include "Autodiff/Reverse.h"
#include "Autodiff/Widen.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Import/Importer.h"
#include "Interpreter/Executor.h"

#include <cmath>

namespace lathe::autodiff {
namespace {

using namespace nn;

/// Each row and each column costs a run of the model.
constexpr int64_t kMostLines = 256;
constexpr double kStep = 1e-6;
constexpr double kAbsoluteTolerance = 1e-7;
constexpr double kRelativeTolerance = 1e-5;

/// The real numbers in a tensor of a widest dtype.
ArrayRef<double> realsOf(const Tensor &x) {
  return {x.data<double>(), x.raw().size() / sizeof(double)};
}

Tensor withReal(const Tensor &x, int64_t position, double value) {
  Tensor copy(x.dtype(), x.shape());
  llvm::copy(realsOf(x), copy.mutableData<double>());
  copy.mutableData<double>()[position] = value;
  return copy;
}

/// A row or a column: one real number of one tensor.
struct Line {
  size_t tensor;
  int64_t position;
};

/// All of a small tensor's, and of a large one's, one from each of some equal stretches.
std::vector<Line> linesOf(Inputs tensors, int64_t &total) {
  std::mt19937_64 random(1);
  std::vector<Line> lines;
  total = 0;
  for (auto [i, tensor] : llvm::enumerate(tensors)) {
    const int64_t size = std::ssize(realsOf(tensor));
    const int64_t count = std::min(size, kMostLines);
    for (int64_t k = 0; k < count; ++k) {
      const int64_t first = k * size / count;
      lines.push_back(
          {i, first + static_cast<int64_t>(random() % ((k + 1) * size / count - first))});
    }
    total += size;
  }
  return lines;
}

/// The model in float64, as a function of its inputs and of the weights in question.
class Probe {
public:
  Probe(FuncOp function, ArrayRef<std::string> of, ArrayRef<std::string> wrt, Inputs inputs)
      : module(function->getParentOfType<ModuleOp>().clone()) {
    function = signatureOf(*module, function.getName());
    std::vector<Port> weights = weightsAmong(function, wrt);
    forward = prepare(function, weights);
    refuseIfBlocked(opaqueBlockers(*module));
    widenFloats(*module);
    for (Port &weight : weights)
      weight.type = typeOf(module->getContext(),
                           Spec{widest(dtypeOf(weight.type)), specOf(weight.type).shape});
    for (const Tensor &input : inputs)
      arguments.push_back(isNumeric(input.dtype()) ? input.cast(widest(input.dtype())) : input);
    takeAsArguments(sourcesNamed(forward, wrt, weights));
    const Values targets = targetsNamed(forward, of);
    reopen(forward);
    setOutputs(forward, targets);
    addBackward();
    hasState =
        !llvm::all_of(forward.front(), [](Operation &op) { return mlir::isMemoryEffectFree(&op); });
    outputs = run(forward, arguments);
  }

  [[nodiscard]] Tensors sources() const {
    return llvm::map_to_vector<2>(places, [&](int64_t place) { return arguments[place]; });
  }

  Tensors gradientsOf(Line row) {
    Tensors seeded = arguments;
    for (const Tensor &output : outputs)
      seeded.push_back(Tensor::zeros(output.dtype(), output.shape()));
    Tensor &seed = seeded[arguments.size() + row.tensor];
    seed = withReal(seed, row.position, 1);
    return run(backward, seeded);
  }

  std::vector<double> differencesBy(Line column, ArrayRef<Line> rows) {
    const Tensor &source = arguments[places[column.tensor]];
    const double centre = realsOf(source)[column.position];
    const double step = kStep * std::max(1.0, std::abs(centre));
    std::vector<double> slopes(rows.size());
    for (const double side : {1, -1}) {
      Tensors moved = arguments;
      moved[places[column.tensor]] = withReal(source, column.position, centre + side * step);
      const Tensors results = run(forward, moved);
      for (auto [slope, row] : llvm::zip(slopes, rows))
        slope += results[row.tensor].shape() == outputs[row.tensor].shape()
                     ? side * realsOf(results[row.tensor])[row.position] / (2 * step)
                     : NAN;
    }
    return slopes;
  }

  Tensors outputs;

private:
  void takeAsArguments(ValueRange sources) {
    FuncOp reader = addFunction(*module, "__weights");
    mlir::OpBuilder ops(reader.getBody());
    Values weights;
    for (Value source : sources) {
      if (auto read = source.getDefiningOp<ReadVariableOp>()) {
        weights.push_back(ops.clone(*read)->getResult(0));
        source = addInput(forward, {read.getVariable().str(), read.getType()});
        read.replaceAllUsesWith(source);
        read.erase();
      }
      places.push_back(cast<mlir::BlockArgument>(source).getArgNumber());
    }
    setOutputs(reader, weights);
    arguments.append(Executor(*module).run(reader, {}));
  }

  void addBackward() {
    backward = copySignature(forward, "__backward");
    const Values targets = reopen(backward);
    auto ops = mlir::OpBuilder::atBlockEnd(&backward.front());
    Builder b(ops, backward.getLoc());
    const auto seeds = llvm::map_to_vector(
        targets, [&](Value y) { return addInput(backward, {"seed", y.getType()}); });
    const auto sources = llvm::map_to_vector(
        places, [&](int64_t place) -> Value { return backward.getArgument(place); });
    Values gradients = backpropagate(b, targets, seeds, sources);
    for (auto [gradient, source] : llvm::zip(gradients, sources))
      gradient = orZeros(b, gradient, source);
    setOutputs(backward, gradients);
    eraseDeadOps(backward);
  }

  /// What passes a StopGradient counts as constant, so it keeps its value from the first run.
  void holdStopped(Operation *op, MutableArrayRef<Tensor> operands) {
    if (!op->hasAttr(kStopsGradient) || !forward->isAncestor(op))
      return;
    if (outputs.empty())
      stopped.push_back(operands[0]);
    else if (nextStop < stopped.size())
      operands[0] = stopped[nextStop++];
  }

  /// Every run starts from the same state, and draws the same random numbers.
  Tensors run(FuncOp function, Inputs inputs) {
    nextStop = 0;
    if (!executor || hasState)
      executor.emplace(*module, ExecutorOptions{.keepsWeights = true,
                                                .repeatsRandom = true,
                                                .before = [this](Operation *op,
                                                                 MutableArrayRef<Tensor> operands) {
                                                  holdStopped(op, operands);
                                                }});
    return executor->run(function, inputs);
  }

  mlir::OwningOpRef<ModuleOp> module;
  FuncOp forward;
  FuncOp backward;
  Tensors arguments;
  /// Where the sources are among the arguments.
  Shape places;
  bool hasState = false;
  std::optional<Executor> executor;
  Tensors stopped;
  size_t nextStop = 0;
};

void compare(Probe &probe, ArrayRef<std::string> of, ArrayRef<std::string> wrt, WorstEntry &worst) {
  int64_t height = 0;
  int64_t width = 0;
  const std::vector<Line> rows = linesOf(probe.outputs, height);
  const std::vector<Line> columns = linesOf(probe.sources(), width);
  worst.compared += std::ssize(rows) * std::ssize(columns);
  worst.total += height * width;
  std::vector<std::vector<double>> numeric;
  for (const Line column : columns)
    numeric.push_back(probe.differencesBy(column, rows));

  for (auto [r, row] : llvm::enumerate(rows)) {
    const Tensors gradients = probe.gradientsOf(row);
    // Rounding in the output is what limits a difference.
    const double output = realsOf(probe.outputs[row.tensor])[row.position];
    const double allowed = kAbsoluteTolerance * std::max(1.0, std::abs(output));
    for (auto [column, slopes] : llvm::zip(columns, numeric)) {
      const double analytic = realsOf(gradients[column.tensor])[column.position];
      const double error = std::abs(analytic - slopes[r]);
      const double share = std::isfinite(error)
                               ? error / (allowed + kRelativeTolerance * std::abs(slopes[r]))
                               : INFINITY;
      if (share > worst.share)
        worst = {share,        worst.compared,  worst.total, of[row.tensor], wrt[column.tensor],
                 row.position, column.position, analytic,    slopes[r]};
    }
  }
}

} // namespace

WorstEntry checkGradients(FuncOp function, ArrayRef<std::string> of, ArrayRef<std::string> wrt,
                          ArrayRef<Tensors> points) {
  WorstEntry worst;
  for (const Tensors &inputs : points) {
    Probe probe(function, of, wrt, inputs);
    compare(probe, of, wrt, worst);
  }
  return worst;
}

} // namespace lathe::autodiff
