#include "Import/Torch/Aliases.h"

#include "Import/Inlining.h"
#include "Import/Layers/Axes.h"
#include "llvm/ADT/ScopeExit.h"

namespace lathe::torch {
namespace {

using namespace nn;

/// The new value of the first operand of `step`'s op; null if that has no simple inverse.
Value undo(Builder &b, mlir::OpResult step, Value value) {
  Operation *op = step.getOwner();
  const Value input = op->getOperand(0);
  if (onlyReshapes(op))
    return b.reshape(value, b.shape(input));
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return b.transpose(value, inversePermutation(constantValue(transpose.getOrder()).toInts()));
  if (auto slice = dyn_cast<SliceOp>(op))
    return b.make<UpdateSliceOp>(input, value, slice.getStarts());
  if (auto slice = dyn_cast<StridedSliceOp>(op); slice && uniformValue(slice.getSteps()) == 1) {
    const Expr starts(b, slice.getStarts());
    return b.make<UpdateSliceOp>(input, value,
                                 (starts < 0).choose(b.add(starts, b.shape(input)), starts).value);
  }
  auto split = dyn_cast<SplitOp>(op);
  if (!split)
    return {};
  SmallVector<Size> starts(rankOf(input), 0);
  Value start = b.index(0);
  for (const Value earlier : split.getParts().take_front(step.getResultNumber()))
    start = b.add(start, b.dim(earlier, split.getAxis()));
  starts[resolveAxis(split.getAxis(), rankOf(input))] = start;
  return b.make<UpdateSliceOp>(input, value, sizes(b, starts));
}

/// Undoes the view's ops one by one. A stand-in keeps them from being folded into a constant base.
Value undoAll(Builder &b, Value base, Value value, function_ref<Value(Value)> view) {
  auto standIn = mlir::UnrealizedConversionCastOp::create(b.ops, b.location, base.getType(), base);
  const llvm::scope_exit remove([&] {
    standIn.getResult(0).replaceAllUsesWith(base);
    standIn.erase();
  });
  for (Value step = view(standIn.getResult(0)); value && step != standIn.getResult(0);
       step = step.getDefiningOp()->getOperand(0)) {
    if (!onlyMovesData(step.getDefiningOp()))
      return {};
    value = undo(b, cast<mlir::OpResult>(step), value);
  }
  return value;
}

} // namespace

Aliases::Slot *Aliases::addBase(Value value, std::function<Value()> make) {
  return &slots.emplace_back(value, std::move(make));
}

Aliases::Slot *Aliases::addView(Slot *parent, mlir::OpResult result) {
  LATHE_REQUIRE(parent->depth < 10 * kMaxNesting, "it has too long a chain of views");
  return &slots.emplace_back(result, nullptr, parent, result, parent->depth + 1,
                             baseOf(parent)->version);
}

Aliases::Slot *Aliases::baseOf(Slot *slot) {
  while (slot->parent)
    slot = slot->parent;
  return slot;
}

Value Aliases::read(Slot *slot) {
  if (!slot->value)
    slot->value = slot->make();
  if (const int64_t version = baseOf(slot)->version;
      std::exchange(slot->version, version) != version) {
    const Value parent = read(slot->parent);
    Operation *again = ops.clone(*slot->view.getOwner());
    again->setOperand(0, parent);
    slot->value = again->getResult(slot->view.getResultNumber());
  }
  return slot->value;
}

void Aliases::write(Slot *slot, Value value) {
  if (slot->parent) {
    const Value parent = read(slot->parent);
    mlir::OperationState state(value.getLoc(), cat("aten.", kWriteThrough), {parent, value},
                               parent.getType());
    mlir::Block &block = state.addRegion()->emplaceBlock();
    mlir::OpBuilder inner(ops.getContext());
    inner.setInsertionPointToEnd(&block);
    Operation *view = inner.clone(*slot->view.getOwner());
    view->setOperand(0, block.addArgument(parent.getType(), state.location));
    YieldOp::create(inner, state.location, view->getResult(slot->view.getResultNumber()));
    write(slot->parent, ops.create(state)->getResult(0));
  }
  slot->value = value;
  slot->version = slot->parent ? baseOf(slot)->version : slot->version + 1;
}

Value writeThrough(Builder &b, Value base, Value value, function_ref<Value(Value)> view) {
  LATHE_REQUIRE(dtypeOf(base) == dtypeOf(value),
                "a write through a view of another dtype is not supported");
  if (const Value written = undoAll(b, base, value, view))
    return written;
  const Value flat = flatten(b, base);
  const Value places = view(b.reshape(countTo(b, b.dim(flat, 0)), b.shape(base)));
  return b.reshape(scatterAlong(b, flat, flatten(b, places), flatten(b, value), 0), b.shape(base));
}

} // namespace lathe::torch
