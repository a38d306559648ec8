#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Lstm.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Epilogue.h"
#include "Transforms/Passes.h"
#include "Transforms/Recurrence/GateSums.h"
#include "Transforms/Recurrence/Recurrence.h"

namespace lathe::nn {
namespace {

constexpr int64_t kMostSteps = 1 << 14;
constexpr size_t kInput = 0, kForget = 1, kCandidate = 2, kOutput = 3;

using GateSums = std::array<GateSum, 4>;

Value beforeReshapes(Value value) {
  while (onlyReshapes(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether `test` holds for the operands of a binary op of that kind, in either order.
bool matchEitherWay(Value value, Binary kind, function_ref<bool(Value, Value)> test) {
  BinaryOp op = matchBinary(value, kind);
  if (!op || op.getLhs().getType() != op.getRhs().getType())
    return false;
  const Value left = beforeReshapes(op.getLhs());
  const Value right = beforeReshapes(op.getRhs());
  return test(left, right) || test(right, left);
}

/// output = logistic(o) * tanh(cell), where cell = logistic(f) * before + logistic(i) * tanh(g).
struct Step {
  static std::optional<Step> match(Value output) {
    Step step{output};
    auto isGate = [&](Value value, size_t gate) {
      step.sums[gate] = matchUnary(value, gate == kCandidate ? Unary::Tanh : Unary::Logistic);
      return step.sums[gate] != nullptr;
    };
    auto isAdmitted = [&](Value value) {
      return matchEitherWay(value, Binary::Mul, [&](Value gate, Value candidate) {
        return isGate(gate, kInput) && isGate(candidate, kCandidate);
      });
    };
    auto isKept = [&](Value value) {
      return matchEitherWay(value, Binary::Mul, [&](Value gate, Value before) {
        step.before = uniformValue(before) == 0 ? Value() : before;
        return isGate(gate, kForget);
      });
    };
    const bool matches =
        isRealFloat(output) && dtypeOf(output) == DType::F32 && specOf(output).isStatic() &&
        rankOf(output) > 0 && elementCount(shapeOf(output)) > 0 &&
        matchEitherWay(output, Binary::Mul,
                       [&](Value gate, Value squashed) {
                         step.cell = matchUnary(squashed, Unary::Tanh);
                         step.cell = step.cell ? beforeReshapes(step.cell) : Value();
                         return step.cell && isGate(gate, kOutput);
                       }) &&
        (isAdmitted(step.cell) ||
         matchEitherWay(step.cell, Binary::Add, [&](Value kept, Value admitted) {
           return isAdmitted(admitted) && isKept(kept);
         }));
    return matches ? std::optional(step) : std::nullopt;
  }

  [[nodiscard]] int64_t units() const { return dimOf(output, -1); }
  [[nodiscard]] int64_t batch() const { return elementCount(shapeOf(output)) / units(); }

  /// Without a cell before it, the forget gate is left empty.
  std::optional<GateSums> read(GateReader &reader, function_ref<bool(Value)> isState) const {
    GateSums gates;
    for (size_t gate = 0; gate < gates.size(); ++gate) {
      if (gate == kForget && !before)
        continue;
      std::optional<GateSum> sum = reader.read(sums[gate], isState);
      if (!sum || (gate > 0 && (sum->x != gates[0].x || sum->state != gates[0].state)))
        return std::nullopt;
      gates[gate] = std::move(*sum);
    }
    return gates;
  }

  Value output, cell;
  /// Null for zeros.
  Value before;
  std::array<Value, 4> sums;
};

/// How the steps lie in the tensor that holds just them.
struct Order {
  static std::optional<Order> of(const Elements &x, int64_t batch) {
    const int64_t steps = std::ssize(x.places) / x.width / batch;
    if (!specOf(x.value).isStatic() || elementCount(shapeOf(x.value)) != x.places.size())
      return std::nullopt;
    // With a batch of one, either will do, and the first choice needs no reshape.
    const bool looksTimeMajor = dimOf(x.value, 0) != batch;
    for (const bool isBackward : {false, true})
      for (const bool isTimeMajor : {looksTimeMajor, !looksTimeMajor})
        if (llvm::all_of(llvm::seq(std::ssize(x.places)), [&](int64_t i) {
              const int64_t item = i / x.width % batch;
              const int64_t step = i / x.width / batch;
              const int64_t time = isBackward ? steps - 1 - step : step;
              const int64_t row = isTimeMajor ? time * batch + item : item * steps + time;
              return x.places[i] == row * x.width + i % x.width;
            }))
          return Order{x.value, isTimeMajor, isBackward};
    return std::nullopt;
  }

  Value sequence;
  bool isTimeMajor, isBackward;
};

/// The fused op's outputs.
struct Fused {
  /// Nothing if no tensor holds the inputs of all steps.
  static std::optional<Fused> build(Builder &b, const Step &step, const GateSums &gates, Elements x,
                                    GateReader &reader) {
    const int64_t batch = step.batch();
    const int64_t units = step.units();
    const int64_t features = x.width;
    const int64_t steps = std::ssize(x.places) / features / batch;
    // The earliest form of the sequence, which spares the transposes that lead up to a loop.
    std::optional<Order> order;
    for (std::optional<Elements> form = std::move(x); form; form = reader.behind(*form))
      if (const auto found = Order::of(*form, batch); found && !(order && found->isBackward))
        order = found;
    if (!order)
      return std::nullopt;
    const int64_t axis = order->isTimeMajor ? 0 : 1;
    Lstm lstm{b.reshape(order->sequence,
                        axis == 0 ? Shape{steps, batch, features} : Shape{batch, steps, features}),
              order->isTimeMajor};
    if (order->isBackward)
      lstm.input = b.make<ReverseOp>(lstm.input, b.ints(axis));
    auto constant = [&](Dims shape, ArrayRef<double> numbers) {
      return b.constant(Tensor::ofDoubles(DType::F32, shape, numbers));
    };
    for (auto [i, gate] : llvm::enumerate(gates)) {
      lstm.inputWeights[i] = constant({units, features}, gate.inputWeights);
      lstm.stateWeights[i] = constant({units, units}, gate.stateWeights);
      lstm.biases[i] = constant(units, gate.bias);
    }
    return Fused{makeLstm(b, lstm)[0], axis};
  }

  Value at(Builder &b, int64_t step, Value like) const {
    return b.reshape(b.slice(outputs, axis, step, 1), shapeOf(like));
  }
  Value all(Builder &b, int64_t wantedAxis, Value like) const {
    return b.reshape(wantedAxis == axis ? outputs : b.transpose(outputs, {1, 0, 2}), shapeOf(like));
  }

  Value outputs;
  /// That of time.
  int64_t axis;
};

class LoopFuser {
public:
  explicit LoopFuser(const Iterations &iterations)
      : iterations(iterations), loop(iterations.loop), body(loop.getBody().front()) {}

  bool run() {
    for (const Value next : body.back().getOperands())
      if (const std::optional<Step> step = Step::match(beforeReshapes(next));
          step && step->before && nextOf(step->before) == step->cell)
        return fuse(*step);
    return false;
  }

private:
  enum class Use : uint8_t { None, Last, Forward, Backward, Other };

  /// The next value of a loop value that starts as zeros; null for any other value.
  Value nextOf(Value state) {
    auto argument = dyn_cast<mlir::BlockArgument>(state);
    return argument && argument.getOwner() == &body &&
                   uniformValue(loop.getOperand(argument.getArgNumber())) == 0
               ? beforeReshapes(body.back().getOperand(argument.getArgNumber()))
               : Value();
  }

  /// Which of the outputs a result of the loop holds.
  Use useOf(mlir::OpResult result, const Step &step) {
    const Value next = body.back().getOperand(result.getResultNumber());
    if (result.use_empty())
      return Use::None;
    if (!specOf(result).isStatic())
      return Use::Other;
    if (beforeReshapes(next) == step.output)
      return Use::Last;
    auto write = next.getDefiningOp<UpdateSliceOp>();
    const int64_t steps = iterations.count();
    if (!write || write.getInput() != body.getArgument(result.getResultNumber()) ||
        beforeReshapes(write.getUpdate()) != step.output || dimOf(result, 0) != steps ||
        elementCount(shapeOf(result)) != steps * step.batch() * step.units() ||
        dimOf(write.getUpdate(), 0) != 1)
      return Use::Other;
    for (const Use use : {Use::Forward, Use::Backward})
      if (llvm::all_of(llvm::seq(steps), [&](int64_t i) {
            const Tensor starts = iterations.valueAt(write.getStarts(), i);
            return starts && starts.toInts()[0] == (use == Use::Forward ? i : steps - 1 - i);
          }))
        return use;
    return Use::Other;
  }

  bool fuse(const Step &step) {
    const auto uses = llvm::map_to_vector(
        loop.getResults(), [&](mlir::OpResult result) { return useOf(result, step); });
    GateReader reader(&iterations, step.batch(), step.units());
    const std::optional<GateSums> gates =
        step.read(reader, [&](Value value) { return nextOf(value) == step.output; });
    if (!gates || llvm::is_contained(uses, Use::Other))
      return false;
    mlir::OpBuilder ops(loop);
    Builder b(ops, loop.getLoc());
    const std::optional<Fused> fused = Fused::build(b, step, *gates, gates->front().x, reader);
    if (!fused)
      return false;
    for (auto [result, use] : llvm::zip(loop.getResults(), uses)) {
      if (use == Use::None)
        continue;
      const Value value = use == Use::Last ? fused->at(b, iterations.count() - 1, result)
                                           : fused->all(b, 0, result);
      result.replaceAllUsesWith(use == Use::Backward ? b.make<ReverseOp>(value, b.ints(0)) : value);
    }
    loop.erase();
    return true;
  }

  const Iterations &iterations;
  WhileOp loop;
  mlir::Block &body;
};

/// Whether a step has the layer's weights. The first has no state, and may have summed its bias in
/// another order.
bool isAlike(const GateSum &step, const GateSum &layer, bool isFirst) {
  auto isNear = [](double a, double b) { return std::abs(a - b) <= 1e-6 * (1 + std::abs(b)); };
  return step.inputWeights == layer.inputWeights && llvm::equal(step.bias, layer.bias, isNear) &&
         (isFirst || step.stateWeights == layer.stateWeights);
}

/// Replaces the ops that join the outputs of all steps, in order.
void replaceJoins(Builder &b, ArrayRef<Step> steps, const Fused &fused) {
  Values last = steps.back().output;
  for (size_t i = 0; i < last.size(); ++i)
    for (Operation *user : llvm::to_vector(last[i].getUsers())) {
      if (onlyReshapes(user))
        last.push_back(user->getResult(0));
      const auto axis = user->getAttrOfType<mlir::IntegerAttr>("axis");
      if (!isa<StackOp, ConcatOp>(user) ||
          !llvm::equal(user->getOperands(), steps, [](Value part, const Step &step) {
            return beforeReshapes(part) == step.output;
          }))
        continue;
      const Shape shape = shapeOf(user->getResult(0));
      const int64_t outer =
          elementCount(Dims(shape).take_front(resolveAxis(axis.getInt(), std::ssize(shape))));
      if (outer == 1 || outer == steps[0].batch())
        user->getResult(0).replaceAllUsesWith(fused.all(b, outer == 1 ? 0 : 1, user->getResult(0)));
    }
}

bool fuseChain(ArrayRef<Step> steps) {
  GateReader reader(nullptr, steps[0].batch(), steps[0].units());
  std::optional<GateSums> layer;
  std::vector<Elements> inputs(steps.size());
  for (size_t i = steps.size(); i-- > 0;) {
    const std::optional<GateSums> gates =
        steps[i].read(reader, [&](Value value) { return i > 0 && value == steps[i - 1].output; });
    if (!gates || shapeOf(steps[i].output) != shapeOf(steps[0].output) ||
        !llvm::hasNItems(steps[i].cell.getUses(), i + 1 == steps.size() ? 1 : 2))
      return false;
    if (!layer)
      layer = gates;
    for (size_t gate = 0; gate < gates->size(); ++gate)
      if ((i > 0 || gate != kForget) && !isAlike((*gates)[gate], (*layer)[gate], i == 0))
        return false;
    inputs[i] = gates->front().x;
  }
  Elements x{inputs[0].value, inputs[0].width};
  for (const Elements &input : inputs) {
    if (input.value != x.value)
      return false;
    llvm::append_range(x.places, input.places);
  }
  mlir::OpBuilder ops(steps[0].output.getDefiningOp());
  Builder b(ops, steps[0].output.getLoc());
  const std::optional<Fused> fused = Fused::build(b, steps[0], *layer, std::move(x), reader);
  if (!fused)
    return false;
  replaceJoins(b, steps, *fused);
  for (auto [i, step] : llvm::enumerate(steps))
    Value(step.output).replaceAllUsesWith(fused->at(b, static_cast<int64_t>(i), step.output));
  return true;
}

/// The activation of the next layer may have become part of the last step's product.
bool splitActivatedOutputs(mlir::Block &block) {
  bool changed = false;
  for (BinaryOp op : llvm::make_early_inc_range(block.getOps<BinaryOp>())) {
    auto takes = [&](Unary kind) {
      return llvm::any_of(op->getOperands(), [&](Value x) { return bool(matchUnary(x, kind)); });
    };
    if (op.getKind() != Binary::Mul || op.getActivation() == Activation::None ||
        !takes(Unary::Tanh) || !takes(Unary::Logistic))
      continue;
    mlir::OpBuilder ops(op);
    Builder b(ops, op.getLoc());
    op->replaceAllUsesWith(splitEpilogue(b, op));
    op.erase();
    changed = true;
  }
  return changed;
}

/// Each run of steps that hand a cell on, from zeros.
std::vector<std::vector<Step>> chainsIn(mlir::Block &block) {
  std::vector<std::vector<Step>> chains;
  llvm::DenseMap<Value, size_t> byLastCell;
  for (BinaryOp op : block.getOps<BinaryOp>()) {
    const std::optional<Step> step = Step::match(op);
    if (!step || (step->before && !byLastCell.contains(step->before)))
      continue;
    const size_t chain = step->before ? byLastCell[step->before] : chains.size();
    byLastCell.erase(step->before);
    chains.resize(std::max(chains.size(), chain + 1));
    chains[chain].push_back(*step);
    byLastCell[step->cell] = chain;
  }
  return chains;
}

} // namespace

void fuseLstms(ModuleOp module) {
  bool changed = false;
  for (FuncOp function : signaturesOf(module)) {
    for (WhileOp loop : llvm::make_early_inc_range(function.getOps<WhileOp>()))
      if (const std::optional<Iterations> iterations = Iterations::of(loop, kMostSteps);
          iterations && iterations->count() > 0 && mlir::isMemoryEffectFree(loop))
        changed |= LoopFuser(*iterations).run();
    changed |= splitActivatedOutputs(function.front());
    for (const std::vector<Step> &chain : chainsIn(function.front()))
      changed |= chain.size() > 1 && fuseChain(chain);
  }
  if (changed)
    optimizeForIntegers(module);
}

} // namespace lathe::nn
