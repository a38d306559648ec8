#include "Target/StableHLO/State.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Transforms/Carried.h"
#include "llvm/ADT/MapVector.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// The variable or the recurrent state that `op` reads or writes; null for any other op.
mlir::StringAttr stateOf(Operation *op) {
  if (isa<StateOp, SetStateOp>(op))
    return op->getAttrOfType<mlir::StringAttr>("key");
  return isa<ReadVariableOp, AssignVariableOp>(op) ? op->getAttrOfType<mlir::StringAttr>("variable")
                                                   : nullptr;
}

bool writes(mlir::Region &region, mlir::StringAttr name) {
  bool found = false;
  region.walk([&](Operation *op) { found |= stateOf(op) == name && op->getNumResults() == 0; });
  return found;
}

/// Puts values in the place of the block's accesses, and returns what the state holds at its end.
Value thread(mlir::Block &block, mlir::StringAttr name, Value current) {
  for (Operation &each : llvm::make_early_inc_range(block)) {
    Operation *op = &each;
    if (stateOf(op) == name) {
      if (op->getNumResults() == 0)
        current = op->getOperand(0);
      else
        op->getResult(0).replaceAllUsesWith(current);
      op->erase();
    } else if (llvm::none_of(op->getRegions(), [&](mlir::Region &r) { return writes(r, name); })) {
      for (mlir::Region &region : op->getRegions())
        thread(region.front(), name, current);
    } else {
      const bool isLoop = isa<WhileOp>(op);
      LATHE_REQUIRE(!isLoop || !writes(op->getRegion(0), name), "a loop's condition writes ",
                    quote(name));
      op = addCarried(op, current, current.getType());
      for (mlir::Region &region : op->getRegions()) {
        const Value last =
            thread(region.front(), name, isLoop ? region.getArguments().back() : current);
        if (!isLoop || region.getRegionNumber() == 1)
          region.front().back().setOperand(op->getNumResults() - 1, last);
      }
      current = op->getResults().back();
    }
  }
  return current;
}

void addResult(FuncOp function, Value value, mlir::StringAttr name) {
  const unsigned last = function.getNumResults();
  mlir::Builder make(function.getContext());
  function.front().back().insertOperands(last, value);
  (void)function.insertResult(last, value.getType(),
                              make.getDictionaryAttr({make.getNamedAttr("nn.name", name),
                                                      make.getNamedAttr(kState, name)}));
}

} // namespace

void passStateAround(ModuleOp module) {
  llvm::MapVector<mlir::StringAttr, Type> states;
  module.walk([&](Operation *op) {
    const mlir::StringAttr name = stateOf(op);
    if (!name)
      return;
    const Type own = op->getNumResults() ? op->getResult(0).getType() : op->getOperand(0).getType();
    Type &type = states.try_emplace(name, own).first->second;
    LATHE_REQUIRE(specOf(type).compatible(specOf(own)), "the variable ", quote(name),
                  " changes its size, which StableHLO cannot express");
    type = withShape(type, specOf(type).meet(specOf(own)).shape);
  });
  for (const auto &[name, type] : states) {
    LATHE_REQUIRE(specOf(type).isStatic() && isNumeric(dtypeOf(type)), "the variable ", quote(name),
                  " is ", specOf(type), ", but StableHLO needs numbers of a fixed size");
    FuncOp initializer = ensureInitializer(module);
    initializer.setName(kInitialState);
    auto ops = mlir::OpBuilder::atBlockBegin(&initializer.front());
    Builder b(ops, initializer.getLoc());
    const Value zeros =
        b.fill(b.ints(specOf(type).dims()), isQuantized(type) ? DType::F32 : dtypeOf(type), 0);
    addResult(
        initializer,
        thread(initializer.front(), name, isQuantized(type) ? quantize(b, zeros, type) : zeros),
        name);
    for (FuncOp function : signaturesOf(module)) {
      const Value incoming = addInput(function, {name.str(), type});
      function.setArgAttr(function.getNumArguments() - 1, kState, name);
      const Value last = thread(function.front(), name, incoming);
      LATHE_REQUIRE(specOf(last).compatible(specOf(type)), "the variable ", quote(name),
                    " changes its size");
      addResult(function, last, name);
    }
  }
}

void restoreState(ModuleOp edge) {
  for (FuncOp function : signaturesOf(edge)) {
    if (function.isExternal() || !function.getBody().hasOneBlock() ||
        !isa<mlir::func::ReturnOp>(function.front().back()))
      continue;
    Operation *end = &function.front().back();
    mlir::OpBuilder ops(end);
    const size_t results = function.getNumResults();
    for (unsigned i = results; i-- > 0;)
      if (auto name = function.getResultAttrOfType<mlir::StringAttr>(i, kState)) {
        AssignVariableOp::create(ops, end->getLoc(), end->getOperand(i), name);
        end->eraseOperand(i);
        (void)function.eraseResult(i);
      }
    ops.setInsertionPointToStart(&function.front());
    for (unsigned i = function.getNumArguments(); i-- > 0;)
      if (auto name = function.getArgAttrOfType<mlir::StringAttr>(i, kState)) {
        Value argument = function.getArgument(i);
        LATHE_REQUIRE(isa<mlir::TensorType>(argument.getType()), "a state must be a tensor");
        argument.replaceAllUsesWith(
            ReadVariableOp::create(ops, end->getLoc(), argument.getType(), name));
        (void)function.eraseArgument(i);
      }
    if (function.getName() == kInitialState && results > 0 &&
        function.getNumResults() + function.getNumArguments() == 0)
      markInitializer(function);
  }
}

} // namespace lathe::hlo
