#include "Verify/Probes.h"

#include "Dialect/NN/Analysis/Dependence.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"

namespace lathe {
namespace {

using namespace nn;

/// What a search may compute, in elements. It gets a few runs however large the model is.
constexpr int64_t kBudget = int64_t{1} << 26;
constexpr int kFewestRuns = 5;
/// A model with fewer elements in all its results is always tried on zeros, a larger one only
/// if they are likely to matter.
constexpr int64_t kSmallModel = 1 << 18;

constexpr Guess kZeros{0, 0, 0, 1};
constexpr auto kExtremes = std::to_array<Guess>({{-10, 10, 0, 100},
                                                 {1, 2, 1, 2},
                                                 {-2, -1, -4, 0},
                                                 {0, 255, 0, 256},
                                                 {-1000, 1000, -1000, 1000},
                                                 {0, 1, 0, 2},
                                                 {-0.01, 0.01, 0, 3},
                                                 {100, 1000, 100, 1000},
                                                 {-1000, -100, -1000, -100},
                                                 {1e4, 1e6, 10000, 1000000}});

bool hasOnlyZeros(const Tensor &tensor) {
  return isNumeric(tensor.dtype()) && tensor.raw().find_first_not_of('\0') == StringRef::npos;
}

bool haveSameElements(const Tensor &a, const Tensor &b) {
  return a.dtype() == DType::String ? a.values<std::string_view>() == b.values<std::string_view>()
                                    : a.raw() == b.raw();
}

/// Whether a wrong model might well give the same. A fraction does not come about by chance.
bool isDull(ArrayRef<Trial> trials, size_t output) {
  Tensor first;
  for (const Trial &trial : trials) {
    const Tensor &values = trial.outputs[output];
    if (values.size() == 0)
      continue;
    if (values.dtype() != DType::String && !isNumeric(values.dtype()) &&
        values.dtype() != DType::Bool)
      return false;
    const Tensor one = values.part(0, {});
    if (values.dtype() == DType::String ? !llvm::all_equal(values.values<std::string_view>())
                                        : !values.isSplat())
      return false;
    if (first &&
        (!haveSameElements(first, one) || values.shape() != trials[0].outputs[output].shape()))
      return false;
    first = one;
    if (isFloat(realOf(one.dtype())))
      if (const double number = one.toDoubles()[0];
          std::isfinite(number) && number != std::round(number))
        return false;
  }
  return true;
}

/// The outputs that the inputs' values should move.
SmallVector<size_t> movableOutputsOf(FuncOp function) {
  SmallVector<size_t> movable;
  for (auto [i, value] : llvm::enumerate(function.front().back().getOperands()))
    if (!(hasRank(value) && llvm::is_contained(shapeOf(value), 0)) &&
        dependsOnInput(value, Through::Elements))
      movable.push_back(i);
  return movable;
}

bool compares(Operation *op) {
  auto binary = dyn_cast<BinaryOp>(op);
  return binary && isComparison(binary.getKind());
}

bool hasNan(const Tensor &tensor) {
  auto isNan = [](auto value) { return std::isnan(value); };
  if (tensor.dtype() == DType::F32)
    return llvm::any_of(tensor.values<float>(), isNan);
  return isFloat(realOf(tensor.dtype())) && llvm::any_of(tensor.toDoubles(), isNan);
}

class Search {
public:
  Search(ArrayRef<Trial> ordinary, const ExecutorOptions &options)
      : function(ordinary[0].function), options(options), trials(ordinary.vec()),
        movable(movableOutputsOf(function)) {
    function.walk([&](Operation *op) {
      hasPoles |= hasPole(op);
      hasComparisons |= compares(op);
      for (const Value result : op->getResults())
        if (findDType(result.getType()) && !isConstant(op))
          elements += specOf(result).isStatic() ? elementCount(shapeOf(result)) : 1 << 12;
      if (isa<IfOp>(op) && dependsOnInput(op->getOperand(0), Through::Anything))
        untried.insert({{op, false}, {op, true}});
      if (auto loop = dyn_cast<WhileOp>(op);
          loop &&
          dependsOnInput(loop.getCondition().front().back().getOperand(0), Through::FirstIteration))
        untried.insert({{op, false}, {op, true}});
    });
  }

  std::vector<Trial> run() {
    const size_t given = trials.size();
    for (size_t i = 0; i < given && !untried.empty(); ++i)
      attempt(trials[i].inputs, Keep::Never);
    const Shapes usual = llvm::map_to_vector(trials[0].inputs, std::mem_fn(&Tensor::shape));
    if (hasPoles || elements < (hasComparisons ? 16 : 1) * kSmallModel)
      attempt(inputsOf(usual, kZeros), Keep::Always);
    else
      consider(usual, kZeros);
    for (const Guess &guess : ArrayRef(kExtremes).take_front(3))
      consider(usual, guess);
    for (const int64_t size : {1, 0, 40, 1000, 20000})
      for (auto [i, input] : llvm::enumerate(function.getArguments()))
        for (size_t axis = 0; axis < usual[i].size() && hasRank(input); ++axis)
          if (dimOf(input, static_cast<int64_t>(axis)) == kDynamic &&
              (size > 1 || !untried.empty()) &&
              (size <= 40 || size * elementCount(usual[i]) < kSmallModel))
            considerSize(usual, i, axis, size);
    for (const Guess &guess : ArrayRef(kExtremes).drop_front(3))
      consider(usual, guess);
    // Partly infinite, for a test of that.
    if (llvm::all_of(movable,
                     [&](size_t i) { return trials[0].outputs[i].dtype() == DType::Bool; }) &&
        untried.empty())
      consider(usual, {0, 1e39, 0, 2});
    // One input may steer, while the others must stay as they are.
    for (size_t i = 0; i < usual.size() && usual.size() > 1; ++i) {
      for (const Guess &guess : llvm::concat<const Guess>(ArrayRef(kZeros), kExtremes)) {
        if (!goesOn())
          break;
        Tensors inputs = trials[0].inputs;
        inputs[i] = generate(function.getArgument(i), usual[i], guess, random);
        attempt(inputs, Keep::IfNew);
      }
    }
    return ArrayRef(trials).drop_front(given).vec();
  }

private:
  using Shapes = SmallVector<Shape>;
  /// A branch and its side, or a loop and whether it makes an iteration.
  using Path = std::pair<Operation *, bool>;
  enum class Keep : uint8_t { Never, IfNew, Always };

  [[nodiscard]] int64_t dullCount() const {
    return llvm::count_if(movable, [&](size_t output) { return isDull(trials, output); });
  }

  [[nodiscard]] bool goesOn() const {
    return (runs < kFewestRuns || spent < kBudget) && (!untried.empty() || dullCount() > 0);
  }

  Tensors inputsOf(const Shapes &shapes, const Guess &guess) {
    Tensors inputs;
    for (auto [input, shape] : llvm::zip(function.getArguments(), shapes))
      inputs.push_back(generate(input, shape, guess, random));
    return inputs;
  }

  void consider(const Shapes &shapes, const Guess &guess) {
    if (goesOn())
      attempt(inputsOf(shapes, guess), Keep::IfNew);
  }

  /// Other inputs may have to keep in step, so it also tries all axes that had the same size.
  void considerSize(Shapes shapes, size_t input, size_t axis, int64_t size) {
    const int64_t old = std::exchange(shapes[input][axis], size);
    const Guess guess{0.1, 1, 0, 0};
    const size_t before = trials.size();
    consider(shapes, guess);
    if (trials.size() > before || shapes.size() == 1)
      return;
    for (auto [argument, shape] : llvm::zip(function.getArguments(), shapes))
      if (hasRank(argument) && axis < shape.size() && shape[axis] == old &&
          dimOf(argument, static_cast<int64_t>(axis)) == kDynamic)
        shape[axis] = size;
    consider(shapes, guess);
  }

  void attempt(const Tensors &inputs, Keep keep) {
    std::set<Path> taken;
    llvm::SmallPtrSet<Operation *, 4> tripped;
    bool sawNan = false;
    bool readsNan = false;
    ExecutorOptions watching = options;
    watching.loopTimeLimit = std::chrono::seconds(2) * (keep == Keep::Never ? 10 : 1);
    watching.before = [&](Operation *op, MutableArrayRef<Tensor> operands) {
      refuseRunawaySizes(op, operands);
      if (isa<IfOp>(op))
        taken.insert({op, *operands[0].data<bool>()});
      if (auto loop = dyn_cast<WhileOp>(op->getParentOp());
          loop && op->getParentRegion() == &loop.getBody())
        tripped.insert(loop);
      readsNan = sawNan && isa<Computation>(op) && !isa<SelectOp, ShapeOp>(op) &&
                 llvm::any_of(operands, hasNan);
    };
    watching.after = [&](Operation *op, Inputs results) {
      if (isa<WhileOp>(op))
        taken.insert({op, tripped.erase(op)});
      for (const Tensor &result : results)
        spent += result.size() + 256;
      const bool givesNan = keep != Keep::Never && llvm::any_of(results, hasNan);
      sawNan |= givesNan;
      // What a comparison or a cast makes of NaN differs from kernel to kernel.
      LATHE_REQUIRE(!std::exchange(readsNan, false) || givesNan, "it depends on NaN");
      LATHE_REQUIRE(keep != Keep::IfNew || runs < kFewestRuns || spent < 2 * kBudget, "too long");
    };
    Trial trial{function, inputs, {}, true};
    ++runs;
    try {
      trial.outputs =
          Executor(function->getParentOfType<ModuleOp>(), watching).run(function, inputs);
    } catch (const Error &) {
      return;
    }
    if (keep != Keep::Never && llvm::any_of(trial.outputs, hasNan))
      return;
    const int64_t dullBefore = dullCount();
    const bool takesNewPath =
        std::erase_if(untried, [&](const Path &path) { return taken.contains(path); }) > 0;
    trials.push_back(trial);
    if (keep == Keep::Never || (keep == Keep::IfNew && !takesNewPath && dullCount() == dullBefore))
      trials.pop_back();
  }

  FuncOp function;
  const ExecutorOptions &options;
  std::vector<Trial> trials;
  SmallVector<size_t> movable;
  std::set<Path> untried;
  bool hasPoles = false;
  bool hasComparisons = false;
  int64_t elements = 0;
  int runs = 0;
  int64_t spent = 0;
  std::mt19937_64 random{2};
};

} // namespace

std::vector<Trial> findProbes(ArrayRef<Trial> ordinary, const ExecutorOptions &options) {
  FuncOp function = ordinary[0].function;
  // Weights of zeros or extremes would spoil the trials that follow.
  if (function.getNumArguments() == 0 || function.getName() == "set_weights")
    return {};
  return Search(ordinary, options).run();
}

std::string whyUntelling(ArrayRef<Trial> trials) {
  const SmallVector<size_t> movable = movableOutputsOf(trials[0].function);
  const auto dull = llvm::filter_to_vector(movable, [&](size_t i) { return isDull(trials, i); });
  for (const size_t output : dull) {
    auto all = [&](function_ref<bool(const Tensor &)> holds) {
      return llvm::all_of(trials, [&](const Trial &trial) { return holds(trial.outputs[output]); });
    };
    const bool isEmpty = all([](const Tensor &values) { return values.size() == 0; });
    // Beside outputs that move, a count that is always at its limit is no sign of trouble.
    if (isEmpty || all(hasOnlyZeros) || dull.size() == movable.size())
      return cat("the output ", quote(outputsOf(trials[0].function)[output].name), " is ",
                 isEmpty ? "empty" : "constant",
                 " on all generated inputs, which proves nothing; give real ones with --data");
  }
  return "";
}

} // namespace lathe
