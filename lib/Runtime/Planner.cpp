#include "Runtime/Planner.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/PipelineOps.h"
#include "Dialect/NN/IR/ProductTask.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/ShapeOps.h"
#include "Kernels/Movement.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

/// Up to this many elements are computed while planning.
constexpr int64_t kSmall = 1 << 13;

int64_t totalSize(ArrayRef<Spec> specs) {
  int64_t total = 0;
  for (const Spec &spec : specs)
    total = addDims(total, elementCount(spec.dims()));
  return total;
}

} // namespace

void Planner::planWhole(mlir::Block &block, ArrayRef<Value> outer, ArrayRef<Spec> arguments,
                        ArrayRef<size_t> inPlace) {
  Slots given;
  for (auto [i, spec] : llvm::enumerate(arguments)) {
    given.push_back(fitsArena(spec) ? Slot{{spec.dtype, spec.dims()}, {Place::Kind::Input, i}}
                                    : allocateBox());
    plan.argumentBoxes.push_back(given.back().box);
  }
  for (const size_t i : inPlace) {
    given[i] = addResident({.input = i, .spec = arguments[i]});
    usages.back().writer = *block.getArgument(i).user_begin();
  }
  if (isa<FuncOp>(block.getParentOp()))
    addVariables(block);
  for (auto [value, slot] : llvm::zip(outer, ArrayRef(given).take_back(outer.size())))
    bind(value, slot);
  for (const Slot &result : planBlock(block, given)) {
    if (result.box || !isNumeric(result.view.dtype)) {
      plan.outputs.push_back(
          {.box = result.box ? result.box : &plan.boxes.emplace_back(tensorOf(result))});
      continue;
    }
    // Not an input, whose memory may be an output's too.
    Slot stored = result;
    if (result.place.kind != Place::Kind::Buffer || !result.view.isDense())
      copy(result, stored = allocate(result.spec()));
    plan.outputs.push_back({result.spec(), stored.place});
  }
  for (const Plan::Output &output : plan.outputs)
    if (!output.box)
      addPlaces(output.place);
  plan.layOut();
}

Slots Planner::planBlock(mlir::Block &block, ArrayRef<Slot> arguments) {
  // A loop's body may have been planned before.
  for (Operation &op : block)
    for (const Value result : op.getResults())
      slots.erase(result);
  for (auto [value, slot] : llvm::zip(block.getArguments(), arguments))
    bind(value, slot);
  for (Operation &op : block.without_terminator()) {
    if (isConstant(&op))
      continue;
    if (!ahead.erase(&op))
      planOp(current = &op, true);
    consume(&op);
  }
  consume(&block.back());
  return llvm::map_to_vector<1>(block.back().getOperands(), [&](Value v) { return slotOf(v); });
}

void Planner::label(Operation *op) {
  layer = layerOf(op);
  opName = describe(op);
}

void Planner::planOp(Operation *op, bool fuses) {
  label(op);
  if (planAccess(op))
    return;
  Site site{op,
            llvm::map_to_vector<1>(op->getOperands(), [&](Value v) { return slotOf(v); }),
            {},
            fuses ? op : nullptr,
            op->getResults()};
  Slots results;
  if (isa<Computation>(op))
    results = planComputation(site);
  else if (isa<CompositeOp>(op))
    results = planBlock(op->getRegion(0).front(), site.in);
  else if (isa<IfOp>(op))
    results = planIf(op, site.in[0]);
  else if (isa<WhileOp>(op))
    results = planWhile(op, site.in);
  else if (isa<PipelineOp>(op))
    results = planPipeline(op, site.in);
  else
    results = planWithExecutor(op, site.in, {});
  for (auto [value, slot] : llvm::zip(site.results, results))
    bind(value, slot);
}

Slots Planner::planComputation(Site &site) {
  Operation *op = site.op;
  const Slots in = site.in;
  if (llvm::any_of(in, [](const Slot &slot) { return slot.box; }))
    return planWithExecutor(op, in, {});
  // An op that is at fault may sit in a branch that is never taken, so it fails only when it runs.
  try {
    SmallVector<Fact, 4> facts;
    int64_t available = 0;
    for (auto [slot, value] : llvm::zip(in, op->getOperands())) {
      facts.push_back(slot.known ? Fact(slot.known) : Fact(value));
      facts.back().shape = slot.view.shape;
      available += slot.view.size();
    }
    site.out = cast<Computation>(op).infer(facts);
    if (!llvm::all_of(site.out, fitsArena) ||
        !llvm::all_of(in, [](const Slot &slot) { return isNumeric(slot.view.dtype); }))
      return planWithExecutor(op, in, site.out);

    const int64_t size = totalSize(site.out);
    if (size == 0)
      return llvm::map_to_vector<1>(
          site.out, [](const Spec &spec) { return knownSlot(Tensor(spec.dtype, spec.dims())); });
    if (size <= std::max(kSmall, 2 * available) &&
        llvm::equal(in, op->getOperands(), [](const Slot &s, Value v) { return s.fixed == v; }) &&
        llvm::all_of(op->getResults(), [](Value result) { return specOf(result).isStatic(); }))
      return llvm::map_to_vector<1>(op->getResults(), [&](Value v) { return fixedSlot(v); });
    if (size <= kSmall && llvm::all_of(in, [](const Slot &slot) { return bool(slot.known); }))
      return llvm::map_to_vector<1>(
          evaluate(op, llvm::map_to_vector(in, [](const Slot &slot) { return slot.known; })),
          knownSlot);
    if (Slots results = planTasks(site); !results.empty())
      return results;
  } catch (const Error &) {
    if (site.last && site.last != op)
      throw;
    site.out.clear();
  }
  label(op);
  return planWithExecutor(op, in, site.out);
}

Slots Planner::planTasks(Site &site) {
  for (const auto family : {planMovement, planCluster, planMath, planLayer, planQuantized})
    if (Slots results = family(*this, site); !results.empty())
      return results;
  return {};
}

Slot Planner::slotOf(Value value) {
  const auto found = slots.find(value);
  return found != slots.end() ? found->second : slots[value] = fixedSlot(value);
}

Slot Planner::fixedSlot(Value value) {
  Slot slot{.view = {dtypeOf(value), shapeOf(value)}, .fixed = value};
  if (slot.view.size() <= (isFloat(slot.view.dtype) || isQuantized(value) ? 64 : kSmall))
    slot.known = program.valueOf(value);
  return slot;
}

Slot Planner::knownSlot(const Tensor &tensor) { return {.view = tensor, .known = tensor}; }

Tensor Planner::tensorOf(const Slot &slot) {
  return slot.known || !slot.fixed ? slot.known : program.valueOf(slot.fixed);
}

Place Planner::placeOf(const Slot &slot) {
  const Tensor tensor = tensorOf(slot);
  return tensor ? Place{.fixed = plan.constants.emplace_back(tensor).data<char>()} : slot.place;
}

Slot Planner::allocate(const Spec &spec) {
  const View view(spec.dtype, spec.dims());
  plan.buffers.push_back({view.bytes()});
  usages.push_back({0, scope});
  return {view, {Place::Kind::Buffer, usages.size() - 1}};
}

Slot Planner::allocateBox() {
  Slot slot = allocate({DType::U8, Shape{0}});
  slot.box = &plan.boxes.emplace_back();
  return slot;
}

Slot Planner::allocateFor(Value value) {
  return findDType(value.getType()) && fitsArena(specOf(value)) ? allocate(specOf(value))
                                                                : allocateBox();
}

Slot Planner::viewOf(const Slot &slot, const View &view, int64_t offset) {
  return {view, placeOf(slot).after(offset)};
}

Slot Planner::dense(const Slot &slot) {
  if (slot.box || slot.view.isDense())
    return slot;
  Slot result = allocate(slot.spec());
  const llvm::SaveAndRestore naming(opName, cat("copy for ", opName));
  copy(slot, result);
  return result;
}

void Planner::copy(const Slot &from, const Slot &to) {
  emit(kernels::copyTask(from.view, to.view), {placeOf(from), to.place});
}

bool Planner::mayOverwrite(const Site &site) {
  const Slot &slot = site.in[0];
  if (slot.place.kind != Place::Kind::Buffer || !slot.view.isDense())
    return false;
  const Usage &usage = usages[slot.place.index];
  return usage.scope == scope && usage.pending == 1 &&
         (usage.writer ? usage.writer == site.op : site.last != nullptr);
}

void Planner::addPlaces(ArrayRef<Place> places) {
  for (const Place &place : places) {
    plan.places.push_back(place);
    if (place.kind != Place::Kind::Buffer)
      continue;
    Plan::Buffer &buffer = plan.buffers[place.index];
    buffer.first = std::min(buffer.first, plan.steps.size());
    buffer.last = plan.steps.size();
  }
}

void Planner::emit(Task task, ArrayRef<Place> places) {
  const size_t first = plan.places.size();
  addPlaces(places);
  if (task.workspace > 0)
    addPlaces(allocate({DType::U8, Shape{static_cast<int64_t>(task.workspace)}}).place);
  else
    addPlaces(Place());
  plan.steps.push_back(
      {.task = std::move(task), .firstPlace = first, .layer = layer, .op = opName});
}

Slots Planner::emit(Task task, ArrayRef<Slot> operands, const Spec &result) {
  if (!task)
    return {};
  auto places = llvm::map_to_vector(operands, [&](const Slot &slot) { return placeOf(slot); });
  const Slot made = allocate(result);
  places.push_back(made.place);
  emit(std::move(task), places);
  return {made};
}

void Planner::bind(Value value, Slot slot) {
  // A view that would be copied by each of several users, or on each iteration of a loop, is copied
  // once.
  const auto isNested = [&](Operation *user) { return user->getBlock() != value.getParentBlock(); };
  const bool isScattered =
      !slot.view.isDense() && !llvm::is_contained({0, 1}, slot.view.strides.back());
  if ((isScattered && value.hasNUsesOrMore(2)) || llvm::any_of(value.getUsers(), isNested))
    slot = dense(slot);
  if (slot.place.kind == Place::Kind::Buffer)
    usages[slot.place.index].pending += value.getNumUses();
  slots[value] = std::move(slot);
}

void Planner::consume(Operation *op) {
  for (const Value operand : op->getOperands()) {
    const auto found = slots.find(operand);
    if (found == slots.end() || found->second.place.kind != Place::Kind::Buffer)
      continue;
    Usage &usage = usages[found->second.place.index];
    Tensor *box = found->second.box;
    if (--usage.pending == 0 && box && usage.scope == scope && op->getNextNode())
      emit({[box](kernels::Addresses) { *box = {}; }}, {});
  }
}

Operation *Planner::follower(const Site &site) {
  if (!site.last || site.last->getNumResults() != 1 || !site.last->hasOneUse())
    return nullptr;
  Operation *user = *site.last->user_begin();
  return user->getBlock() == site.last->getBlock() && !isPlanned(user) ? user : nullptr;
}

std::optional<Slot> Planner::obtain(Value value, int depth) {
  if (!isConstant(value) && !slots.contains(value)) {
    Operation *op = value.getDefiningOp();
    if (depth == 0 || !op || !isa<Computation>(op) || isContraction(op) || isPlanned(op) ||
        op == current ||
        !llvm::all_of(op->getOperands(), [&](Value v) { return obtain(v, depth - 1); }))
      return std::nullopt;
    const llvm::SaveAndRestore keepLayer(layer);
    const llvm::SaveAndRestore keepName(opName);
    planOp(op, false);
    ahead.insert(op);
  }
  Slot slot = slotOf(value);
  return slot.box ? std::nullopt : std::optional(std::move(slot));
}

void Planner::absorb(Site &site, Operation *op) {
  ahead.insert(op);
  opName += " + " + describe(op);
  site.last = op;
  site.results = op->getResults();
}

} // namespace lathe::nn
