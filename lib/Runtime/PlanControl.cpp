// Branches and loops become jumps. Their results are in the arena if every path gives them one
// shape, and in boxes otherwise.
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Runtime/Planner.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

using kernels::Addresses;

bool isStored(const Slot &slot) { return !slot.box && isNumeric(slot.view.dtype); }

void checkCondition(const Spec &spec) {
  LATHE_REQUIRE(spec.dtype == DType::Bool && elementCount(spec.dims()) == 1,
                "a condition must be one bool, not ", spec);
}

/// How a step that works on tensors gets one of them.
struct Source {
  Tensor fixed;
  const Tensor *box = nullptr;
  Spec spec;
  /// Copies that are used again once their holders have let go of them.
  mutable std::array<Tensor, 2> copies;

  /// A tensor that is `kept` may outlive the step.
  Tensor get(const char *address, bool kept) const {
    if (fixed || box)
      return box ? *box : fixed;
    const Tensor there = borrowed(spec, address);
    if (!kept)
      return there;
    std::swap(copies[0], copies[1]);
    // One share is the copy's, and one is that of the question.
    if (!copies[0] || copies[0].bytes().owner.use_count() > 2)
      copies[0] = Tensor(spec.dtype, spec.dims());
    llvm::copy(there.raw(), copies[0].mutableData<char>());
    return copies[0];
  }
};

} // namespace

SmallVector<Value> capturedBy(Operation *op) {
  llvm::SetVector<Value> outer;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), outer);
  return llvm::to_vector(llvm::make_filter_range(outer, [](Value v) { return !isConstant(v); }));
}

void Planner::emitOnTensors(ArrayRef<Slot> in, ArrayRef<Value> outer, ArrayRef<Slot> results,
                            bool keeps, std::function<Tensors(Inputs)> run) {
  Slots operands(in);
  for (const Value value : outer)
    operands.push_back(slotOf(value));
  std::vector<Source> sources;
  SmallVector<Place> places;
  for (const Slot &operand : operands) {
    sources.push_back({tensorOf(operand), operand.box, operand.spec()});
    places.push_back(dense(operand).place);
  }
  for (const Slot &result : results)
    places.push_back(result.place);
  auto step = [sources, results = Slots(results), keeps, run = std::move(run)](Addresses at) {
    SmallVector<Tensor, 4> tensors;
    for (auto [i, source] : llvm::enumerate(sources))
      tensors.push_back(source.get(at.get(i), keeps));
    const Tensors made = run(tensors);
    for (auto [i, tensor, result] : llvm::enumerate(made, results)) {
      if (result.box) {
        *result.box = owned(tensor);
        continue;
      }
      LATHE_REQUIRE(tensor.spec() == result.spec(), "it gives ", tensor.spec(), ", not ",
                    result.spec());
      llvm::copy(tensor.raw(), at.get(sources.size() + i));
    }
  };
  emit({step}, places);
}

Slots Planner::planWithExecutor(Operation *op, ArrayRef<Slot> in, ArrayRef<Spec> inferred) {
  Slots results;
  for (auto [i, result] : llvm::enumerate(op->getResults()))
    results.push_back(!inferred.empty() && fitsArena(inferred[i]) ? allocate(inferred[i])
                                                                  : allocateFor(result));
  // A quantized op makes its float twin, among the uses of values that other threads may look at.
  Mutex *lock = isQuantizedFamily(op) || op->getNumRegions() > 0 ? &program.lock : nullptr;
  const SmallVector<Value> outer = capturedBy(op);
  emitOnTensors(in, outer, results, !isa<Computation>(op),
                [op, lock, outer, executor = &executor](Inputs tensors) {
                  const auto guard = lock ? std::unique_lock(*lock) : std::unique_lock<Mutex>();
                  return executor->runOp(op, tensors, outer);
                });
  return results;
}

void Planner::assign(ArrayRef<Slot> from, ArrayRef<Slot> to) {
  auto move = [&](const Slot &source, const Slot &target) {
    if (!target.box)
      return copy(source, target);
    emit({[read = Source{tensorOf(source), source.box, source.spec()},
           box = target.box](Addresses at) { *box = read.get(at.get(0), true); }},
         dense(source).place);
  };
  auto stays = [&](size_t i) { return from[i].place == to[i].place && from[i].view == to[i].view; };
  Slots sources(from);
  for (auto [i, source] : llvm::enumerate(sources)) {
    const bool isOverwritten = source.place.kind == Place::Kind::Buffer &&
                               llvm::any_of(llvm::seq(to.size()), [&](size_t j) {
                                 return to[j].place.index == source.place.index && !stays(j);
                               });
    if (isOverwritten)
      move(from[i], source = source.box ? allocateBox() : allocate(source.spec()));
  }
  for (size_t i = 0; i < to.size(); ++i)
    if (!stays(i))
      move(sources[i], to[i]);
}

size_t Planner::emitJump(const Slot *condition) {
  Place place;
  if (condition && !condition->box && condition->view.dtype == DType::Bool &&
      condition->view.size() == 1) {
    place = placeOf(*condition);
  } else if (condition) {
    place = allocate({DType::Bool, Shape()}).place;
    emit({[box = condition->box, spec = condition->spec()](Addresses at) {
           checkCondition(box ? box->spec() : spec);
           *at.get<bool>(0) = *box->data<bool>();
         }},
         place);
  }
  emit(Task(), place);
  plan.steps.back().isConditional = condition != nullptr;
  return plan.steps.size() - 1;
}

void Planner::retry(function_ref<bool()> attempt) {
  const size_t steps = plan.steps.size();
  const size_t places = plan.places.size();
  const std::vector<Plan::Buffer> buffers = plan.buffers;
  const std::vector<Usage> before = usages;
  while (!attempt()) {
    plan.steps.resize(steps);
    plan.places.resize(places);
    plan.buffers = buffers;
    usages = before;
  }
}

Slots Planner::planIf(Operation *op, const Slot &condition) {
  if (const Tensor &known = condition.known;
      known && known.dtype() == DType::Bool && known.size() == 1)
    return planBlock(op->getRegion(*known.data<bool>() ? 0 : 1).front(), {});
  const int outside = scope;
  std::vector<bool> boxed(op->getNumResults());
  Slots results;
  retry([&] {
    results.clear();
    bool agree = true;
    label(op);
    size_t jump = emitJump(&condition);
    for (mlir::Region &branch : op->getRegions()) {
      const llvm::SaveAndRestore nesting(scope, ++scopes);
      const Slots given = planBlock(branch.front(), {});
      for (auto [i, slot] : llvm::enumerate(given)) {
        if (i == results.size())
          results.push_back(isStored(slot) && !boxed[i] ? allocate(slot.spec()) : allocateBox());
        if (!results[i].box && (slot.box || slot.spec() != results[i].spec())) {
          boxed[i] = true;
          agree = false;
        }
      }
      if (!agree)
        return false;
      label(op);
      assign(given, results);
      const size_t skip = std::exchange(jump, emitJump(nullptr));
      plan.steps[skip].target = plan.steps[jump].target = plan.steps.size();
    }
    return true;
  });
  for (const Slot &result : results)
    usages[result.place.index].scope = outside;
  return results;
}

Slots Planner::planWhile(Operation *op, ArrayRef<Slot> initial) {
  const int outside = scope;
  std::vector<bool> boxed(initial.size());
  Slots carried;
  size_t start = 0;
  retry([&] {
    const int body = ++scopes;
    carried.clear();
    for (auto [i, slot] : llvm::enumerate(initial)) {
      carried.push_back(isStored(slot) && !boxed[i] ? allocate(slot.spec()) : allocateBox());
      usages.back().scope = body;
    }
    label(op);
    assign(initial, carried);
    start = plan.steps.size();
    const llvm::SaveAndRestore nesting(scope, ++scopes);
    const Slot holds = planBlock(op->getRegion(0).front(), carried)[0];
    label(op);
    const size_t exit = emitJump(&holds);
    scope = body;
    const Slots next = planBlock(op->getRegion(1).front(), carried);
    bool settled = true;
    for (auto [i, now, then] : llvm::enumerate(carried, next)) {
      if (!now.box && (then.box || then.spec() != now.spec())) {
        boxed[i] = true;
        settled = false;
      }
    }
    if (!settled)
      return false;
    label(op);
    assign(next, carried);
    const size_t back = emitJump(nullptr);
    plan.steps[back].target = start;
    plan.steps[exit].target = back + 1;
    return true;
  });
  // What an iteration reads from before the loop, the next iteration reads again.
  for (Plan::Buffer &buffer : plan.buffers)
    if (buffer.first < start && buffer.last >= start)
      buffer.last = plan.steps.size() - 1;
  for (const Slot &result : carried)
    usages[result.place.index].scope = outside;
  return carried;
}

} // namespace lathe::nn
