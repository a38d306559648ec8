#include "Transforms/Rules.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace lathe::nn {
namespace {

/// Gives `value` what `spec` adds to its type, and has its users looked at again.
bool refine(mlir::RewriterBase &rewriter, Value value, const Spec &spec) {
  const Spec known = specOf(value);
  LATHE_CHECK(known.compatible(spec), "a ", known, " became ", spec);
  if (known.meet(spec) == known)
    return false;
  value.setType(withShape(value.getType(), known.meet(spec).shape));
  for (Operation *user : value.getUsers())
    rewriter.modifyOpInPlace(user, [] {});
  return true;
}

/// Rules that undo each other are a bug, which must end soon in an error and not in a hang. They
/// spin in one layer, so each has an allowance: for its own ops to expand, and to cross the graph.
class Allowances {
public:
  void grant(FuncOp function) {
    left.clear();
    size = 0;
    function.walk([&](Operation *op) {
      left[op->getLoc()] += kPerOp;
      ++size;
    });
  }

  void spend(Location layer) {
    LATHE_CHECK(--left[layer] + 30'000 + 10 * size > 0, "its rewrites do not settle");
  }

  [[nodiscard]] int64_t total() const { return 100'000 + kPerOp * size; }

private:
  static constexpr int64_t kPerOp = 1000;
  llvm::DenseMap<Location, int64_t> left;
  int64_t size = 0;
};

/// The one pattern class, since each costs compile time.
class ApplyRules : public mlir::RewritePattern {
public:
  ApplyRules(MLIRContext *context, const Rules &rules, Allowances &allowances,
             std::exception_ptr &failure)
      : RewritePattern(MatchAnyOpTypeTag(), 1, context), rules(rules), allowances(allowances),
        failure(failure) {}

  mlir::LogicalResult matchAndRewrite(Operation *op,
                                      mlir::PatternRewriter &rewriter) const override {
    if (failure || isConstant(op))
      return mlir::failure();
    try {
      return mlir::success(improve(op, rewriter));
    } catch (const Error &error) {
      failure = std::make_exception_ptr(
          Error(cat(describe(op), " in ", quote(layerOf(op)), ": ", error.what())));
    } catch (...) {
      failure = std::current_exception();
    }
    return mlir::failure();
  }

private:
  bool improve(Operation *op, mlir::PatternRewriter &rewriter) const {
    Builder b(rewriter, op->getLoc());
    Values replacement;
    bool changed = false;
    if (isa<Computation>(op)) {
      for (auto [result, spec] : llvm::zip(op->getResults(), inferResults(op)))
        changed |= refine(rewriter, result, spec);
      for (const Tensor &tensor : fold(op))
        replacement.push_back(b.constant(tensor));
      if (isPending(op)) {
        for (Operation *user : op->getUsers())
          rewriter.modifyOpInPlace(user, [] {});
        return true;
      }
    }
    if (replacement.empty())
      replacement = rules.apply(b, op);
    if (replacement.empty())
      return changed;
    allowances.spend(op->getLoc());
    for (auto [result, value] : llvm::zip(op->getResults(), replacement))
      if (isa_and_nonnull<Computation>(value.getDefiningOp()))
        refine(rewriter, value, specOf(result));
    rewriter.replaceOp(op, replacement);
    return true;
  }

  const Rules &rules;
  Allowances &allowances;
  std::exception_ptr &failure;
};

thread_local const RuleControl *control = nullptr;
thread_local const char *lastReason = nullptr;

std::set<StringRef> &registeredRules() {
  static std::set<StringRef> names;
  return names;
}

Values applyUnderControl(StringRef name, const Rules::Function &rewrite, Builder &b,
                         Operation *op) {
  if (llvm::is_contained(control->disabled, name))
    return {};
  lastReason = "it does not match";
  Values replacement = rewrite(b, op);
  if (control->trace)
    *control->trace << name << (replacement.empty() ? " declines " : " rewrites ") << describe(op)
                    << " in " << quote(layerOf(op))
                    << (replacement.empty() ? cat(": ", lastReason) : "") << "\n";
  return replacement;
}

} // namespace

Values decline(const char *reason) {
  lastReason = reason;
  return {};
}

StringRef registerRule(StringRef signature) {
  const StringRef path =
      signature.split("Function = ").second.take_until([](char c) { return c == '<' || c == ']'; });
  return *registeredRules().insert(path.substr(path.find_last_of(":&") + 1)).first;
}

std::vector<std::string> ruleNames() {
  return {registeredRules().begin(), registeredRules().end()};
}

RuleControl::RuleControl(ArrayRef<std::string> disabled, llvm::raw_ostream *trace)
    : disabled(disabled), trace(trace), outer(std::exchange(control, this)) {}

RuleControl::~RuleControl() { control = outer; }

Values Rules::apply(Builder &b, Operation *op) const {
  const auto own = byOp.find(op->getName().getTypeID());
  for (const ArrayRef<Rule> group :
       {own == byOp.end() ? ArrayRef<Rule>() : ArrayRef<Rule>(own->second),
        ArrayRef<Rule>(fallbacks)})
    for (const auto &[name, rewrite, guard] : group) {
      if (guard && !guard(op))
        continue;
      if (Values replacement =
              control && !name.empty() ? applyUnderControl(name, rewrite, b, op) : rewrite(b, op);
          !replacement.empty())
        return replacement;
    }
  return {};
}

void rewrite(ModuleOp module, const Rules &rules) {
  MLIRContext *context = module.getContext();
  std::exception_ptr failure;
  mlir::RewritePatternSet patterns(context);
  Allowances allowances;
  patterns.add<ApplyRules>(context, rules, allowances, failure);
  const mlir::FrozenRewritePatternSet frozen(std::move(patterns));
  mlir::GreedyRewriteConfig config;
  // A rule that waits for another user to go is only tried again in the next sweep.
  config.setMaxIterations(1000);
  config.setUseTopDownTraversal().setRegionSimplificationLevel(
      mlir::GreedySimplifyRegionLevel::Disabled);
  for (FuncOp function : module.getOps<FuncOp>()) {
    allowances.grant(function);
    config.setMaxNumRewrites(allowances.total());
    for (bool merged = true; merged;) {
      const bool settled = mlir::succeeded(mlir::applyPatternsGreedily(function, frozen, config));
      if (failure)
        std::rethrow_exception(failure);
      LATHE_CHECK(settled, "the rewrites of ", quote(function.getName()), " do not settle");
      merged = false;
      mlir::IRRewriter rewriter(context);
      mlir::DominanceInfo dominance;
      mlir::eliminateCommonSubExpressions(rewriter, dominance, function, &merged);
    }
    updateFunctionType(function);
  }
}

} // namespace lathe::nn
