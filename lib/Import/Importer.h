#pragma once

#include "Import/Node.h"
#include "Import/Selection.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::nn {

/// An opaque op that has no lowering keeps the attributes of its source op under this name.
constexpr llvm::StringLiteral kSourceSettings = "settings";
/// Among them may be the whole op, as its format stores it. One that has this keeps them also where
/// its lowering fails.
constexpr llvm::StringLiteral kSourceBytes = "_bytes";

/// Null for an op that has no lowering.
using FindLowering = Lowering (*)(Operation *);

/// Turns the selected signatures of a module in an edge dialect, and its initializer, into nn.
/// An op that cannot be lowered becomes an nn.opaque that says why.
mlir::OwningOpRef<ModuleOp> importModule(ModuleOp edge, FindLowering findLowering,
                                         const Selection &selection);

/// Several values in the place of one, for a lowering that needs them. Import leaves none behind.
Value bundle(Builder &b, ValueRange parts);
/// The parts of a bundle; any other value is its own.
Values partsOf(Value value);

/// Meanings of ops that the user supplies. They go before a format's own lowerings.
class Definitions {
public:
  virtual ~Definitions() = default;
  /// Nothing if the node's op is not defined here.
  virtual std::optional<Values> expand(Builder &b, Node &node) = 0;
};

/// A composite that --keep-composite made holds the attributes of its op under this name.
constexpr llvm::StringLiteral kKeptAttributes = "nn.attributes";

/// An nn.cast to the dtype that its operand has lets no gradient through if it has this mark.
constexpr llvm::StringLiteral kStopsGradient = "nn.stops_gradient";
/// The same for a result whose source defines a gradient of its own.
constexpr llvm::StringLiteral kHasCustomGradient = "nn.has_custom_gradient";

/// Walks edge functions in order and lowers each op. Calls are inlined, so a lowering sees the
/// shapes and constants of the one place where it is used. nn ops without a lowering are kept.
class Importer {
public:
  /// Called with each op and what it became, which it may change.
  using Watcher = std::function<void(Operation *, Values &)>;

  Importer(ModuleOp edge, FindLowering findLowering) : symbols(edge), findLowering(findLowering) {}

  Values call(Builder &b, StringRef function, ValueRange arguments);
  /// Lowers a region of one block, and returns the operands of its terminator.
  Values inlineRegion(Builder &b, mlir::Region &region, ValueRange arguments);

  /// As the builder's own, but they also carry bundles, and `locals`.
  Values branch(Builder &b, Value condition, function_ref<Values()> then,
                function_ref<Values()> otherwise);
  Values loop(Builder &b, ValueRange initial, function_ref<Value(ValueRange)> condition,
              function_ref<Values(ValueRange)> body);

  /// Has the initializer of `module` give each weight that became a variable its value.
  void initializeWeights(ModuleOp module) const;

  Watcher watcher;
  /// Not for a model that is cut, whose assertions may be about the part that is gone.
  bool readsAssertions = true;
  /// As in Selection.
  Definitions *definitions = nullptr;
  std::function<bool(StringRef, Dims)> isWeight;
  /// What each resource that lasts for only one run holds at this point of the program.
  std::vector<Value> locals;

private:
  Values lower(Builder &b, Operation *op);
  Values takeOver(Builder &b, Node &node);
  Value keepWeight(Builder &b, StringRef name, Value value);

  mlir::SymbolTable symbols;
  FindLowering findLowering;
  llvm::DenseMap<Value, Value> lowered;
  llvm::SmallPtrSet<mlir::Region *, 8> open;
  std::map<std::string, mlir::ElementsAttr> weights;
};

} // namespace lathe::nn
