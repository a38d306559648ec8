// Variables and caches are read and updated where they lie, so a step costs what it changes.
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/IndexOps.h"
#include "Dialect/NN/IR/ShapeOps.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

/// Empty for an op that neither reads nor assigns one.
StringRef variableOf(Operation *op) {
  return isa<ReadVariableOp, AssignVariableOp>(op)
             ? op->getAttrOfType<mlir::StringAttr>("variable").getValue()
             : "";
}

bool mayReside(const Spec &spec) { return isNumeric(spec.dtype) && spec.dtype != DType::Bool; }

/// The op that turns the value that `read` gives into the variable's next, if nothing can see or
/// forbid the change before it is assigned.
Operation *updaterAfter(ReadVariableOp read) {
  Operation *op = read->getNextNode();
  while (op && variableOf(op) != read.getVariable() && !isa<AssertOp>(op) &&
         op->getNumRegions() == 0)
    op = op->getNextNode();
  auto assign = dyn_cast_or_null<AssignVariableOp>(op);
  Operation *updater = assign ? assign.getValue().getDefiningOp() : nullptr;
  return updater && updater->getNumOperands() > 0 && updater->getOperand(0) == read.getResult()
             ? updater
             : nullptr;
}

} // namespace

std::vector<std::pair<size_t, size_t>> updatedArguments(mlir::Block &block) {
  std::vector<std::pair<size_t, size_t>> pairs;
  for (auto [i, result] : llvm::enumerate(block.back().getOperands()))
    if (Operation *op = result.getDefiningOp(); isa_and_nonnull<UpdateSliceOp, ScatterNdOp>(op))
      if (auto argument = dyn_cast<mlir::BlockArgument>(op->getOperand(0));
          argument && argument.hasOneUse() && mayReside(specOf(argument)))
        pairs.emplace_back(argument.getArgNumber(), i);
  return pairs;
}

Slot Planner::addResident(Plan::Resident resident) {
  Slot slot = allocate(resident.spec);
  plan.buffers.back().bytes = 0;
  usages.back().writer = nullptr;
  resident.buffer = slot.place.index;
  plan.residents.push_back(std::move(resident));
  return slot;
}

/// Takes those that are read first, keep their shape, and are used outside loops and branches
/// alone.
void Planner::addVariables(mlir::Block &block) {
  struct Use {
    bool fits, isWritten = false;
  };
  llvm::MapVector<StringRef, Use> uses;
  block.walk([&](Operation *op) {
    const StringRef name = variableOf(op);
    if (name.empty())
      return;
    const bool reads = isa<ReadVariableOp>(op);
    const Type type = reads ? op->getResult(0).getType() : op->getOperand(0).getType();
    const Tensor &value = executor.state(name);
    Use &use = uses.insert({name, {reads}}).first->second;
    use.fits = use.fits && op->getBlock() == &block && value && value.size() > 0 &&
               mayReside(value.spec()) && findDType(type) && specOf(type) == value.spec();
    use.isWritten |= !reads;
  });
  for (const auto &[name, use] : uses)
    if (use.fits)
      variables[name] = addResident({.variable = name.str(),
                                     .spec = executor.state(name).spec(),
                                     .isWritten = use.isWritten});
}

bool Planner::planAccess(Operation *op) {
  const auto found = variables.find(variableOf(op));
  if (found == variables.end())
    return false;
  const Slot home = found->second;
  const size_t buffer = home.place.index;
  auto read = dyn_cast<ReadVariableOp>(op);
  usages[buffer].writer = read ? updaterAfter(read) : nullptr;
  if (read) {
    bind(read, home);
    return true;
  }
  const Value assigned = op->getOperand(0);
  if (const Slot value = slotOf(assigned); value.place == home.place && value.view == home.view)
    return true;
  // What still needs the old value moves out first.
  if (usages[buffer].pending > 0) {
    const Slot saved = allocate(home.spec());
    copy(home, saved);
    std::swap(usages[buffer].pending, usages.back().pending);
    for (auto &[value, slot] : slots)
      if (slot.place.kind == Place::Kind::Buffer && slot.place.index == buffer)
        slot.place.index = saved.place.index;
  }
  if (const Slot value = slotOf(assigned); value.box)
    emitOnTensors(value, {}, home, false, [](Inputs same) { return Tensors(same); });
  else
    copy(value, home);
  return true;
}

} // namespace lathe::nn
