// Each op's gradient rule, and what a rule works with.
#pragma once

#include "Autodiff/Reverse.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::autodiff {

/// The values that depend on what is being differentiated by.
class Activity {
public:
  Activity(ArrayRef<Operation *> ops, ValueRange sources);
  [[nodiscard]] bool has(Value value) const { return values.contains(value); }

private:
  void visit(Operation *op);
  void visitRegions(Operation *op);

  llvm::DenseSet<Value> values;
  llvm::DenseSet<StringRef> variables;
};

/// One op on the way back: the gradients of its results come in, and its operands get theirs.
struct RuleContext {
  nn::Builder &b;
  Operation *op;
  const Activity &activity;
  nn::SizeAnalysis &sizes;
  /// Whether the op's layer also selects. A source op such as divide_no_nan hides infinities so.
  bool isBesideSelect;
  /// Null for a result that has none. At least one is not.
  nn::Values incoming;
  SmallVector<std::pair<Value, Value>, 2> outgoing;

  [[nodiscard]] nn::Expr x(unsigned operand = 0) const { return {b, op->getOperand(operand)}; }
  [[nodiscard]] nn::Expr y() const { return {b, op->getResult(0)}; }
  /// The gradient of a result, with zeros for none.
  [[nodiscard]] nn::Expr g(unsigned result = 0) const {
    return {b, orZeros(b, incoming[result], op->getResult(result))};
  }
  [[nodiscard]] bool wants(unsigned operand) const { return activity.has(op->getOperand(operand)); }
  void give(unsigned operand, Value gradient) {
    outgoing.emplace_back(op->getOperand(operand), gradient);
  }
  /// For a gradient of the result's shape, to which the operand was broadcast in all but its last
  /// `ownAxes`.
  void giveBroadcast(unsigned operand, Value gradient, int64_t ownAxes = 0);
  /// The gradient of the result before `activation`.
  [[nodiscard]] nn::Expr before(Activation activation) const;
  /// Runs a rule that is written for real numbers on a complex op that is holomorphic.
  void holomorphic(function_ref<void()> rule);
};

class Rules {
public:
  using Rule = std::function<void(RuleContext &)>;

  template <typename Op>
  void add(void (*rule)(RuleContext &, Op)) {
    byOp[mlir::TypeID::get<Op>()] = [rule](RuleContext &s) { rule(s, cast<Op>(s.op)); };
  }
  template <typename... Ops>
  void addFor(void (*rule)(RuleContext &)) {
    ((byOp[mlir::TypeID::get<Ops>()] = rule), ...);
  }
  /// Throws if the op has no rule.
  void apply(RuleContext &s) const;

private:
  llvm::DenseMap<mlir::TypeID, Rule> byOp;
};

void addElementwiseRules(Rules &rules);
void addLayerRules(Rules &rules);
void addMovementRules(Rules &rules);
void addReductionRules(Rules &rules);
void addRegionRules(Rules &rules);

/// Adds up the repeats of `size` elements that make up `axis` of `x`.
Value sumRepeats(nn::Builder &b, Value x, int64_t axis, Value size);

} // namespace lathe::autodiff
