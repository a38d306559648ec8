#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// Rewrites as plain functions. A rule returns what replaces its op's results, or nothing if it
/// does not apply, in which case it should have built nothing. Rules never see constants.
class Rules {
public:
  using Rule = std::function<Values(Builder &, Operation *)>;

  template <typename Op>
  void add(Values (*rule)(Builder &, Op)) {
    byOp[mlir::TypeID::get<Op>()].push_back(
        [rule](Builder &b, Operation *op) { return rule(b, cast<Op>(op)); });
  }
  template <typename... Ops>
  void addFor(Values (*rule)(Builder &, Operation *)) {
    (byOp[mlir::TypeID::get<Ops>()].push_back(rule), ...);
  }
  /// Tried on every op, after the op's own rules.
  void addFallback(Rule rule) { fallbacks.push_back(std::move(rule)); }

  /// The replacement from the first rule that applies, in the order in which they were added.
  Values apply(Builder &b, Operation *op) const;

private:
  llvm::DenseMap<mlir::TypeID, std::vector<Rule>> byOp;
  std::vector<Rule> fallbacks;
};

/// Applies the rules until none does. Along the way it refines types, folds constants, merges equal
/// ops and drops dead ones.
void rewrite(ModuleOp module, const Rules &rules);

} // namespace lathe::nn
