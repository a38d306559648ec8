#include "Interpreter/Executor.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Support/Interrupt.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

/// An error that already names its layer.
struct LayerError : Error {
  using Error::Error;
};

using Slots = SmallVector<unsigned, 4>;

} // namespace

struct Executor::Step {
  Operation *op;
  Slots operands;
  Slots results;
  /// The values that nothing reads after this step.
  Slots dead;
};

/// A function with a slot for each value, its regions' too.
struct Executor::Plan {
  struct Body {
    Slots arguments;
    /// The last is the terminator.
    std::vector<Step> steps;
  };

  explicit Plan(FuncOp function) {
    auto slotsOf = [&](ValueRange values) {
      return llvm::map_to_vector<4>(
          values, [&](Value v) { return numbers.try_emplace(v, numbers.size()).first->second; });
    };
    function.walk([&](mlir::Block *block) {
      Body &body = bodies[block->getParent()];
      body.arguments = slotsOf(block->getArguments());
      llvm::DenseMap<Operation *, size_t> positions;
      for (Operation &op : *block) {
        if (isConstant(&op))
          continue;
        positions[&op] = body.steps.size();
        body.steps.push_back({&op, slotsOf(op.getOperands()), slotsOf(op.getResults())});
      }
      auto planRelease = [&](Value value, size_t last) {
        for (Operation *user : value.getUsers())
          last = std::max(last, positions.lookup(block->findAncestorOpInBlock(*user)));
        body.steps[last].dead.push_back(numbers[value]);
      };
      for (const Value argument : block->getArguments())
        planRelease(argument, 0);
      for (size_t i = 0; i < body.steps.size(); ++i)
        for (const Value result : body.steps[i].op->getResults())
          planRelease(result, i);
    });
    slots.resize(numbers.size());
  }

  llvm::DenseMap<Value, unsigned> numbers;
  llvm::DenseMap<mlir::Region *, Body> bodies;
  std::vector<Tensor> slots;
};

Executor::Executor(ModuleOp module, ExecutorOptions options)
    : options(std::move(options)), pendingInitializer(module ? initializerOf(module) : nullptr) {}

Executor::~Executor() = default;

void checkArguments(FuncOp function, Inputs arguments) {
  const std::vector<Port> ports = inputsOf(function);
  LATHE_REQUIRE(ports.size() == arguments.size(), "expected ", counted(ports.size(), "input"),
                ", found ", arguments.size());
  for (auto [port, argument] : llvm::zip(ports, arguments))
    LATHE_REQUIRE(argument.spec().compatible(specOf(port.type)), "the input ", quote(port.name),
                  " must be ", specOf(port.type), ", not ", argument.spec());
}

Tensors Executor::run(FuncOp function, Inputs arguments) {
  checkArguments(function, arguments);
  if (options.loopTimeLimit)
    deadline = std::chrono::steady_clock::now() + *options.loopTimeLimit;
  if (pendingInitializer) {
    runFunction(pendingInitializer, {});
    pendingInitializer = nullptr;
  }
  return runFunction(function, arguments);
}

void Executor::initialize(ModuleOp module) {
  const llvm::StringMap<Tensor> earlier = states;
  if (const FuncOp initializer = initializerOf(module))
    runFunction(initializer, {});
  for (const auto &[name, value] : earlier)
    if (value)
      states[name] = value;
}

Tensors Executor::runOp(Operation *op, Inputs operands, ArrayRef<Value> outer) {
  if (op->getNumRegions() > 0)
    enter(op->getParentOfType<FuncOp>());
  for (auto [value, tensor] : llvm::zip(outer, operands.take_back(outer.size())))
    plan->slots[plan->numbers.at(value)] = tensor;
  const llvm::SaveAndRestore nesting(depth, 1);
  return apply(op, operands.drop_back(outer.size()));
}

Tensors Executor::apply(Operation *op, Inputs operands) {
  if (auto action = dyn_cast<Action>(op))
    return action.execute(operands, *this);
  LATHE_REQUIRE(isa<Computation>(op), "this op cannot be run");
  return evaluate(op, operands);
}

void Executor::enter(FuncOp function) {
  std::unique_ptr<Plan> &cached = plans[function];
  if (!cached)
    cached = std::make_unique<Plan>(function);
  plan = cached.get();
}

Tensors Executor::runFunction(FuncOp function, Inputs arguments) {
  enter(function);
  return runRegion(function.getBody(), arguments);
}

Tensors Executor::runRegion(mlir::Region &region, Inputs arguments) {
  if (depth > 0 && deadline && std::chrono::steady_clock::now() > *deadline)
    throw Timeout(cat("the loop ", quote(layerOf(region.getParentOp())), " did not end in time"));
  const llvm::SaveAndRestore nesting(depth, depth + 1);
  const Plan::Body &body = plan->bodies.find(&region)->second;
  for (auto [slot, argument] : llvm::zip(body.arguments, arguments))
    plan->slots[slot] = argument;
  for (const Step &step : llvm::drop_end(body.steps))
    runStep(step);
  const Step &last = body.steps.back();
  Tensors results;
  for (auto [value, slot] : llvm::zip(last.op->getOperands(), last.operands))
    results.push_back(read(value, slot));
  for (const unsigned slot : last.dead)
    plan->slots[slot] = {};
  return results;
}

Tensor Executor::read(Value value, unsigned slot) {
  if (plan->slots[slot])
    return plan->slots[slot];
  const Tensor constant = constantValue(value);
  if (options.keepsWeights || depth > 1)
    plan->slots[slot] = constant;
  return constant;
}

void Executor::runStep(const Step &step) try {
  pollInterrupt();
  Operation *op = step.op;
  SmallVector<Tensor, 4> operands;
  for (auto [value, slot] : llvm::zip(op->getOperands(), step.operands))
    operands.push_back(read(value, slot));
  if (options.before)
    options.before(op, operands);
  Tensors results = apply(op, operands);
  if (options.after)
    options.after(op, results);
  for (auto [value, slot] : llvm::zip(op->getOperands(), step.operands))
    if (!plan->slots[slot])
      releaseConstant(value);
  for (auto [slot, result] : llvm::zip(step.results, results))
    plan->slots[slot] = std::move(result);
  for (const unsigned slot : step.dead)
    plan->slots[slot] = {};
} catch (const Timeout &) {
  throw;
} catch (const LayerError &) {
  throw;
} catch (const Error &error) {
  throw LayerError(cat(describe(step.op), " in ", quote(layerOf(step.op)), ": ", error.what()));
}

std::mt19937_64 &Executor::generator(Operation *op, uint64_t seed) {
  auto [entry, isNew] = generators.try_emplace(op);
  if (isNew)
    entry->second.seed(seed != 0 || options.repeatsRandom ? seed : std::random_device()());
  return entry->second;
}

} // namespace lathe::nn
