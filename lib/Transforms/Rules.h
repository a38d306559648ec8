#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// Ends a rule that does not apply, with the reason for the trace.
Values decline(const char *reason);

/// Enters a rule in the list of names, and gives its name: that of the function in `signature`.
StringRef registerRule(StringRef signature);

template <auto Function>
struct RuleName {
  static StringRef signature() { return __PRETTY_FUNCTION__; }
  static inline const StringRef value = registerRule(signature());
};

/// Rewrites as plain functions, which go by their names. A rule returns what replaces its op's
/// results, or nothing if it does not apply, in which case it should have built nothing. Rules
/// never see constants.
class Rules {
public:
  using Function = std::function<Values(Builder &, Operation *)>;
  using Guard = bool (*)(Operation *);

  /// For the kind of op that it takes, where `guard` holds.
  template <auto Rewrite>
  void add(Guard guard = nullptr) {
    addTyped(RuleName<Rewrite>::value, Rewrite, guard);
  }
  template <auto Rewrite, typename... Ops>
  void addFor() {
    (byOp[mlir::TypeID::get<Ops>()].push_back({RuleName<Rewrite>::value, Rewrite}), ...);
  }
  /// Tried on every op, after the op's own rules.
  template <auto Rewrite>
  void addFallback() {
    addFallback(RuleName<Rewrite>::value, Rewrite);
  }
  /// One that only chooses among other rules has no name.
  void addFallback(StringRef name, Function rewrite) {
    fallbacks.push_back({name, std::move(rewrite)});
  }

  /// The replacement from the first rule that applies, in the order in which they were added.
  Values apply(Builder &b, Operation *op) const;

private:
  struct Rule {
    StringRef name;
    Function rewrite;
    Guard guard = nullptr;
  };

  template <typename Op>
  void addTyped(StringRef name, Values (*rewrite)(Builder &, Op), Guard guard) {
    byOp[mlir::TypeID::get<Op>()].push_back(
        {name, [rewrite](Builder &b, Operation *op) { return rewrite(b, cast<Op>(op)); }, guard});
  }

  llvm::DenseMap<mlir::TypeID, std::vector<Rule>> byOp;
  std::vector<Rule> fallbacks;
};

/// Sorted.
std::vector<std::string> ruleNames();

/// While it lives, this thread skips the `disabled` rules, and writes what each of the others does
/// to `trace`, if that is given.
class RuleControl {
public:
  RuleControl(ArrayRef<std::string> disabled, llvm::raw_ostream *trace);
  RuleControl(const RuleControl &) = delete;
  ~RuleControl();

  const ArrayRef<std::string> disabled;
  llvm::raw_ostream *const trace;

private:
  const RuleControl *outer;
};

/// Applies the rules until none does. Along the way it refines types, folds constants, merges equal
/// ops and drops dead ones.
void rewrite(ModuleOp module, const Rules &rules);

} // namespace lathe::nn
