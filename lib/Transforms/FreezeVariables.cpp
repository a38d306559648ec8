#include "Dialect/NN/IR/Expression.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/Carried.h"
#include "Transforms/Passes.h"
#include "llvm/ADT/MapVector.h"

namespace lathe::nn {
namespace {

struct Uses {
  SmallVector<AssignVariableOp, 1> writes;
  SmallVector<ReadVariableOp, 1> reads;
  /// An op that is not understood holds its handle.
  bool escapes = false;
};

using Variables = llvm::MapVector<StringRef, Uses>;

Variables variablesIn(Operation *root) {
  Variables variables;
  root->walk([&](Operation *op) {
    if (auto write = dyn_cast<AssignVariableOp>(op))
      variables[write.getVariable()].writes.push_back(write);
    else if (auto read = dyn_cast<ReadVariableOp>(op))
      variables[read.getVariable()].reads.push_back(read);
    else if (auto handle = dyn_cast<HandleOp>(op); handle && !handle->use_empty())
      variables[handle.getVariable()].escapes = true;
  });
  return variables;
}

/// Looks through the copies that carry marks for differentiation.
Value originalOf(Value value) {
  auto copy = value.getDefiningOp<CastOp>();
  while (copy && copy->getOperand(0).getType() == value.getType()) {
    value = copy->getOperand(0);
    copy = value.getDefiningOp<CastOp>();
  }
  return value;
}

/// Keeps variables in values from their first read to their last write, through branches and loops.
class Forwarder {
public:
  explicit Forwarder(ModuleOp module) : initializer(initializerOf(module)) {
    for (auto &[name, uses] : variablesIn(module)) {
      if (uses.escapes)
        escaping.insert(name);
      if (llvm::any_of(uses.writes,
                       [&](Operation *op) { return op->getParentOp() == initializer; }))
        initialized.insert(name);
    }
  }

  void forward(FuncOp function) {
    startsInitialized = function != initializer;
    forward(function.front(), Contents());
  }

private:
  using Contents = llvm::DenseMap<StringRef, Value>;

  void forward(mlir::Block &block, Contents contents) {
    llvm::DenseMap<StringRef, AssignVariableOp> unreadWrites;
    for (Operation *op = &block.front(); op;) {
      if (op->getNumRegions() > 0) {
        op = lift(op, contents);
        for (const auto &[name, uses] : variablesIn(op))
          unreadWrites.erase(name);
      }
      Operation *current = std::exchange(op, op->getNextNode());
      if (auto read = dyn_cast<ReadVariableOp>(current)) {
        const Value known = contents.lookup(read.getVariable());
        if (known && canStandFor(known, read.getType())) {
          read.replaceAllUsesWith(known);
          read.erase();
        } else if (!escaping.contains(read.getVariable())) {
          contents[read.getVariable()] = read;
          unreadWrites.erase(read.getVariable());
        }
      } else if (auto write = dyn_cast<AssignVariableOp>(current);
                 write && !escaping.contains(write.getVariable())) {
        // Keras on JAX gives each variable back what it held.
        Value &content = contents[write.getVariable()];
        if (content && originalOf(content) == originalOf(write.getValue())) {
          write.erase();
          continue;
        }
        content = write.getValue();
        if (AssignVariableOp earlier = std::exchange(unreadWrites[write.getVariable()], write))
          earlier.erase();
      }
    }
  }

  static bool canStandFor(Value value, Type type) {
    return findDType(value.getType()) && specOf(value).compatible(specOf(type)) &&
           (hasRank(value) || !specOf(type).shape);
  }

  /// Moves the reads in the regions of `op` before it, and the writes after it.
  Operation *lift(Operation *op, Contents &contents) {
    SmallVector<StringRef> carried;
    for (auto &[name, uses] : variablesIn(op)) {
      const bool hasValue =
          contents.contains(name) || (startsInitialized && initialized.contains(name));
      const bool isYielded = llvm::all_of(uses.writes, [&](Operation *write) {
        return !isa<WhileOp>(op) || op->getRegion(1).isAncestor(write->getParentRegion());
      });
      if (uses.reads.empty() || !hasValue || !isYielded || escaping.contains(name)) {
        if (!uses.writes.empty())
          contents.erase(name);
        continue;
      }
      const Type type = uses.reads[0].getType();
      Value &content = contents[name];
      if (mlir::OpBuilder ops(op); !content || !canStandFor(content, type))
        content = ReadVariableOp::create(ops, uses.reads[0].getLoc(), type, name);
      if (!uses.writes.empty()) {
        op = addCarried(op, content, type);
        carried.push_back(name);
      }
    }
    const size_t first = op->getNumResults() - carried.size();
    for (mlir::Region &region : op->getRegions()) {
      Contents inside = contents;
      for (auto [i, name] : llvm::enumerate(carried))
        if (isa<WhileOp>(op))
          inside[name] = region.getArgument(first + i);
      forward(region.front(), inside);
    }
    mlir::OpBuilder after(op->getNextNode());
    for (auto [i, name] : llvm::enumerate(carried)) {
      for (mlir::Region &region : yieldingRegions(op))
        yieldLastWrite(region.front(), name, first + i);
      AssignVariableOp::create(after, op->getLoc(), op->getResult(first + i), name);
    }
    return op;
  }

  /// Makes the block yield what the variable holds at its end, and if it can, not write it.
  static void yieldLastWrite(mlir::Block &block, StringRef name, unsigned position) {
    Operation *yield = &block.back();
    SmallVector<Operation *> accesses;
    for (Operation &op : block)
      if (variablesIn(&op).contains(name))
        accesses.push_back(&op);
    if (accesses.empty())
      return;
    auto write = dyn_cast<AssignVariableOp>(accesses[0]);
    if (write && accesses.size() == 1) {
      yield->setOperand(position, write.getValue());
      return write.erase();
    }
    // Some access could not be lifted, so the variable itself must be up to date in this block.
    const Value incoming = yield->getOperand(position);
    auto ops = mlir::OpBuilder::atBlockBegin(&block);
    AssignVariableOp::create(ops, yield->getLoc(), incoming, name);
    ops.setInsertionPoint(yield);
    yield->setOperand(
        position, ReadVariableOp::create(ops, yield->getLoc(),
                                         block.getParentOp()->getResult(position).getType(), name));
  }

  FuncOp initializer;
  llvm::DenseSet<StringRef> escaping;
  llvm::DenseSet<StringRef> initialized;
  bool startsInitialized = false;
};

Value copyConstant(mlir::OpBuilder &ops, Value constant, mlir::IRMapping &copies) {
  for (Operation *op : expressionOf(constant))
    if (!copies.contains(op->getResult(0)))
      ops.clone(*op, copies);
  return copies.lookup(constant);
}

void refuseRead(ReadVariableOp read) {
  mlir::OpBuilder ops(read);
  const std::string reason = cat("nothing gives ", quote(read.getVariable()),
                                 " a value; freeze the graph, or save it with its variables");
  read->replaceAllUsesWith(OpaqueOp::create(ops, read.getLoc(), read.getType(), ValueRange(),
                                            "a variable", ops.getStringAttr(reason), false));
  read.erase();
}

/// Returns whether a variable is left that only the initializer writes.
bool freeze(ModuleOp module) {
  bool isAnyLeft = false;
  for (auto &[name, uses] : variablesIn(module)) {
    if (uses.escapes)
      continue;
    if (uses.writes.empty()) {
      llvm::for_each(uses.reads, refuseRead);
      continue;
    }
    if (!uses.reads.empty()) {
      if (uses.writes.size() != 1 || uses.writes[0]->getParentOp() != initializerOf(module))
        continue;
      if (!isConstant(uses.writes[0].getValue())) {
        isAnyLeft = true;
        continue;
      }
    }
    for (ReadVariableOp read : uses.reads) {
      mlir::OpBuilder ops(read);
      mlir::IRMapping copies;
      const Value constant = copyConstant(ops, uses.writes[0].getValue(), copies);
      constant.getDefiningOp()->setLoc(read.getLoc());
      read.replaceAllUsesWith(constant);
      read.erase();
    }
    for (AssignVariableOp write : uses.writes)
      write.erase();
  }
  return isAnyLeft;
}

} // namespace

void freezeVariables(ModuleOp module) {
  freeze(module);
  Forwarder forwarder(module);
  for (const FuncOp function : module.getOps<FuncOp>()) {
    forwarder.forward(function);
    eraseDeadOps(function);
  }
  if (freeze(module)) {
    rewrite(module, Rules());
    freeze(module);
  }
  for (const FuncOp function : module.getOps<FuncOp>()) {
    eraseDeadOps(function);
    updateFunctionType(function);
  }
  if (FuncOp initializer = initializerOf(module);
      initializer && initializer.front().without_terminator().empty())
    initializer.erase();
}

} // namespace lathe::nn
