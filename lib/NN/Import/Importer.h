#pragma once

#include "NN/Import/Node.h"
#include "NN/Import/Selection.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::nn {

/// Null for an op that has no lowering.
using FindLowering = Lowering (*)(Operation *);

/// Turns the selected signatures of a module in an edge dialect, and its initializer, into nn.
/// An op that cannot be lowered becomes an nn.opaque that says why.
mlir::OwningOpRef<ModuleOp> importModule(ModuleOp edge, FindLowering findLowering,
                                         const Selection &selection);

/// Walks edge functions in order and lowers each op. Calls are inlined, so a lowering sees the
/// shapes and constants of the one place where it is used. nn ops are taken over as they are.
class Importer {
public:
  /// Called with each op and what it became, which it may change.
  using Watcher = std::function<void(Operation *, Values &)>;

  Importer(ModuleOp edge, FindLowering findLowering) : symbols(edge), findLowering(findLowering) {}

  Values call(Builder &b, StringRef function, ValueRange arguments);
  /// Lowers a region of one block, and returns the operands of its terminator.
  Values inlineRegion(Builder &b, mlir::Region &region, ValueRange arguments);

  Watcher watcher;

private:
  Values lower(Builder &b, Operation *op);
  Values takeOver(Builder &b, Node &node);

  mlir::SymbolTable symbols;
  FindLowering findLowering;
  llvm::DenseMap<Value, Value> lowered;
  llvm::SmallPtrSet<mlir::Region *, 8> open;
};

} // namespace lathe::nn
