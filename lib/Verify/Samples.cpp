#include "Verify/Samples.h"

#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Verify/Training.h"

namespace lathe {
namespace {

using namespace nn;

/// Declaring a larger input takes a few bytes, and filling it could take all the memory there is.
constexpr int64_t kMostGenerated = 1 << 28;

constexpr auto kGuesses = std::to_array<Guess>(
    {{-1, 1, 0, 0}, {0.1, 1, 1, 0}, {1, 2, 0, 2}, {0.1, 1, 1, 2}, {0.1, 1, 0, 1}});

/// The size for the n-th dynamic axis of an input is base + n * spread. Different sizes show
/// mixed-up axes.
struct Sizes {
  int64_t base, spread;
};

constexpr auto kSizes =
    std::to_array<Sizes>({{2, 1}, {5, 2}, {2, 0}, {3, 0}, {32, 0}, {64, 0}, {1, 0}});

/// The shortest axis that `input` is used to index, or 0.
int64_t indexBound(Value input) {
  int64_t bound = kDynamic;
  llvm::SetVector<Value> reached;
  reached.insert(input);
  for (size_t i = 0; i < reached.size() && i < 64; ++i) {
    for (Operation *user : reached[i].getUsers()) {
      if (auto gather = dyn_cast<GatherOp>(user); gather && gather.getIndices() == reached[i]) {
        if (const int64_t size = dimOf(gather.getInput(), gather.getAxis()); size > 0)
          bound = bound == kDynamic ? size : std::min(bound, size);
      } else if (isa<Computation>(user) && !isa<ShapeOp>(user) &&
                 isInteger(dtypeOf(user->getResult(0)))) {
        reached.insert_range(user->getResults());
      }
    }
  }
  return bound == kDynamic ? 0 : bound;
}

Shape shapeFor(Value input, Sizes sizes) {
  Shape shape = specOf(input).shape.value_or(Shape{kDynamic});
  for (auto [axis, size] : llvm::enumerate(shape)) {
    // A large batch of large images would take long and show nothing more.
    const bool isBatch = axis == 0 && shape.size() > 2 && sizes.base >= 32;
    if (size == kDynamic)
      size = isBatch ? 2 + sizes.base / 64 : std::exchange(sizes.base, sizes.base + sizes.spread);
  }
  return shape;
}

/// How much a comparison of these outputs would show: the share of them that is finite, less a
/// little for each that is empty.
double worthOf(Inputs outputs) {
  double worth = 1;
  for (const Tensor &output : outputs) {
    if (output.size() == 0) {
      worth = std::min(worth, 0.5);
    } else if (isFloat(realOf(output.dtype()))) {
      const auto finite =
          llvm::count_if(output.toDoubles(), [](double v) { return std::isfinite(v); });
      worth = std::min(worth, static_cast<double>(finite) / static_cast<double>(output.size()));
    }
  }
  return worth;
}

/// A loop may never end on some guesses, such as a negative size or a factor above 1. So only one
/// of them gets all the time, and one that runs out of it is not tried again.
class GuessRunner {
public:
  GuessRunner(FuncOp function, const ExecutorOptions &options)
      : function(function), options(options) {}

  /// Nothing if it takes too long, but another guess may do.
  std::optional<Tensors> run(const Guess &guess, Inputs inputs) {
    using std::chrono::seconds;
    if (endless.contains(&guess))
      return std::nullopt;
    ExecutorOptions limited = options;
    const bool isLastChance = !slowest && !endless.empty();
    if (options.loopTimeLimit && !isLastChance)
      limited.loopTimeLimit =
          slowest ? std::min(*options.loopTimeLimit, 4 * *slowest) : *options.loopTimeLimit / 4;
    limited.before = refuseRunawaySizes;
    const auto start = std::chrono::steady_clock::now();
    try {
      Tensors outputs =
          Executor(function->getParentOfType<ModuleOp>(), limited).run(function, inputs);
      slowest = std::max(slowest.value_or(seconds(1)),
                         std::chrono::ceil<seconds>(std::chrono::steady_clock::now() - start));
      return outputs;
    } catch (const Timeout &) {
      if (isLastChance)
        throw;
      endless.insert(&guess);
      return std::nullopt;
    }
  }

private:
  FuncOp function;
  const ExecutorOptions &options;
  llvm::SmallPtrSet<const Guess *, 4> endless;
  /// Of the runs that ended.
  std::optional<std::chrono::seconds> slowest;
};

} // namespace

void refuseRunawaySizes(Operation *op, Inputs operands) {
  auto computation = dyn_cast<Computation>(op);
  if (!computation || llvm::all_of(op->getResults(), [](Value y) { return specOf(y).isStatic(); }))
    return;
  int64_t most = 1 << 24;
  for (const Tensor &operand : operands)
    if (operand && isData(operand.dtype()))
      most = std::max(most, operand.size() * (op->getParentOfType<WhileOp>() ? 1 : 64));
  const SmallVector<Fact, 4> facts(operands.begin(), operands.end());
  for (const Spec &result : computation.infer(facts))
    LATHE_REQUIRE(!result.isStatic() || elementCount(result.dims()) <= most,
                  "it would give a tensor of the shape ", show(result.dims()));
}

Tensor generate(Value input, Dims shape, const Guess &guess, std::mt19937_64 &random) {
  const DType dtype = dtypeOf(input);
  const int64_t count = elementCount(shape);
  LATHE_REQUIRE(count <= kMostGenerated, "an input of the shape ", show(shape),
                " is too large to generate");
  if (dtype == DType::String) {
    std::vector<std::string> words;
    std::generate_n(std::back_inserter(words), count,
                    [&] { return std::to_string(random() % 100); });
    return Tensor::ofStrings(shape, std::move(words));
  }
  const bool isFixed = guess.lowFloat == guess.highFloat;
  int64_t low = guess.lowInteger;
  if (dtype == DType::Bool)
    low = low > 0 && guess.lowFloat >= 1 ? 1 : 0;
  int64_t high = dtype == DType::Bool && !isFixed ? 2 : guess.highInteger;
  if (high == 0 && low >= 0)
    high = indexBound(input);
  if (high == 0 && low >= 0)
    high = sizeOf(dtype) == 1 ? 128 : 5;
  if (&guess == kGuesses.data() && dtype == DType::I8 && high == 128)
    low = -128;
  Tensor values(isComplex(dtype) ? DType::C128 : DType::F64, shape);
  std::generate_n(values.mutableData<double>(), values.raw().size() / sizeof(double), [&] {
    if (isFloat(realOf(dtype)))
      return guess.lowFloat +
             (guess.highFloat - guess.lowFloat) * 0x1p-53 * static_cast<double>(random() >> 11);
    return static_cast<double>(low +
                               static_cast<int64_t>(random() % std::max<int64_t>(1, high - low)));
  });
  return values.cast(dtype);
}

std::vector<Trial> generateTrials(FuncOp function, const ExecutorOptions &options) {
  if (const std::optional<Tensors> weights = nearbyWeights(function, options))
    return {{function, *weights,
             Executor(function->getParentOfType<ModuleOp>(), options).run(function, *weights)}};
  const bool isDynamic =
      !llvm::all_of(function.getArguments(), [](Value input) { return specOf(input).isStatic(); });
  std::mt19937_64 random(1);
  std::optional<std::string> firstFault;
  std::vector<Trial> trials;
  GuessRunner runner(function, options);
  for (const Sizes sizes : ArrayRef(kSizes).take_front(isDynamic ? kSizes.size() : 1)) {
    Trial best;
    double bestWorth = 0;
    for (const Guess &guess : kGuesses) {
      Trial trial{function};
      try {
        for (const Value input : function.getArguments())
          trial.inputs.push_back(generate(input, shapeFor(input, sizes), guess, random));
        std::optional<Tensors> outputs = runner.run(guess, trial.inputs);
        if (!outputs)
          continue;
        trial.outputs = std::move(*outputs);
      } catch (const Timeout &) {
        throw;
      } catch (const Error &error) {
        firstFault = firstFault.value_or(error.what());
        continue;
      }
      // With nothing to vary, what the model gives is all there is to compare.
      if (const double worth = trial.inputs.empty() ? 1 : worthOf(trial.outputs);
          worth > bestWorth) {
        best = trial;
        bestWorth = worth;
      }
      if (bestWorth == 1)
        break;
    }
    auto repeats = [&](const Trial &earlier) {
      return llvm::equal(earlier.inputs, best.inputs,
                         [](const Tensor &a, const Tensor &b) { return a.shape() == b.shape(); });
    };
    if (best.function && llvm::none_of(trials, repeats))
      trials.push_back(best);
    if (trials.size() == 2)
      break;
  }
  LATHE_REQUIRE(!trials.empty(), firstFault.value_or("an output is all NaN or infinite"));
  return trials;
}

} // namespace lathe
