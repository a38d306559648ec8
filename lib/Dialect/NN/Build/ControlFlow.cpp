#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/Build/Lists.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

/// A body is built again until its types settle, so each level at least doubles the work.
constexpr int kMaxLoopNesting = 12;

/// The type that covers both. Nothing can be said of an opaque op's untyped result.
Type cover(Type a, Type b) {
  if (!findDType(a) || !findDType(b))
    return findDType(a) ? a : b;
  LATHE_REQUIRE(dtypeOf(a) == dtypeOf(b), "a value is ", dtypeOf(a), " on one path and ",
                dtypeOf(b), " on another");
  LATHE_REQUIRE(dtypeOf(a) != DType::Resource,
                "which variable is meant depends on the path taken, and that is not supported");
  if (isList(a) || isList(b))
    return ListSpec::of(a).join(ListSpec::of(b)).type(a.getContext());
  return withShape(a, specOf(a).join(specOf(b)).shape);
}

/// A region under construction. It hangs outside the function, so a failed attempt just falls away.
class Draft {
public:
  Draft(Builder &b, ArrayRef<Type> argumentTypes, function_ref<Values(ValueRange)> build) : b(b) {
    const mlir::OpBuilder::InsertionGuard guard(b.ops);
    const llvm::SaveAndRestore location(b.location);
    // A rewrite driver must not hear of ops that may be thrown away.
    mlir::OpBuilder::Listener *listener = b.ops.getListener();
    const llvm::scope_exit restore([&] { b.ops.setListener(listener); });
    b.ops.setListener(nullptr);
    region.getBlocks().clear();
    mlir::Block *block = b.ops.createBlock(&region, {}, argumentTypes,
                                           SmallVector<Location>(argumentTypes.size(), b.location));
    results = build(block->getArguments());
  }

  void moveInto(mlir::Region &target, ValueRange yielded) {
    auto ops = mlir::OpBuilder::atBlockEnd(&region.front());
    YieldOp::create(ops, b.location, yielded);
    target.takeBody(region);
  }

  Values results;

private:
  Builder &b;
  mlir::OwningOpRef<ModuleOp> holder = ModuleOp::create(b.location);
  mlir::Region &region = holder->getBodyRegion();
};

/// `all`, with `some` in the places that `chosen` marks.
Values substitute(ValueRange all, const llvm::SmallBitVector &chosen, ValueRange some) {
  Values result(all);
  for (auto [place, value] : llvm::zip(chosen.set_bits(), some))
    result[place] = value;
  return result;
}

template <typename Range>
auto pick(const Range &all, const llvm::SmallBitVector &chosen) {
  return llvm::map_to_vector(chosen.set_bits(), [&](int place) { return all[place]; });
}

} // namespace

Values Builder::branch(Value condition, function_ref<Values()> then,
                       function_ref<Values()> otherwise) {
  if (const std::optional<double> known = uniformValue(condition))
    return *known != 0 ? then() : otherwise();
  Draft yes(*this, {}, [&](ValueRange) { return then(); });
  Draft no(*this, {}, [&](ValueRange) { return otherwise(); });
  LATHE_REQUIRE(yes.results.size() == no.results.size(), "the branches give ", yes.results.size(),
                " and ", no.results.size(), " values");
  llvm::SmallBitVector differs(yes.results.size());
  SmallVector<Type> types;
  for (auto [i, a, b] : llvm::enumerate(yes.results, no.results)) {
    differs[i] = a != b;
    if (a != b)
      types.push_back(cover(a.getType(), b.getType()));
  }
  auto op = IfOp::create(ops, location, types, condition);
  yes.moveInto(op.getThenBranch(), pick(yes.results, differs));
  no.moveInto(op.getElseBranch(), pick(no.results, differs));
  return substitute(yes.results, differs, op.getResults());
}

Values Builder::loop(ValueRange initial, function_ref<Value(ValueRange)> condition,
                     function_ref<Values(ValueRange)> body) {
  static thread_local int depth = 0;
  LATHE_REQUIRE(depth < kMaxLoopNesting, "loops nest more than ", kMaxLoopNesting, " deep");
  const llvm::SaveAndRestore nested(depth, depth + 1);
  llvm::SmallBitVector carried(initial.size());
  SmallVector<Type> types(initial.getTypes());
  while (true) {
    Draft iteration(*this, pick(types, carried), [&](ValueRange arguments) {
      return body(substitute(initial, carried, arguments));
    });
    LATHE_REQUIRE(iteration.results.size() == initial.size(), "a loop over ",
                  counted(initial.size(), "value"), " gives ", iteration.results.size());
    bool settled = true;
    for (auto [i, result] : llvm::enumerate(iteration.results)) {
      if (!carried[i] && result == initial[i])
        continue;
      const Type covering = cover(types[i], result.getType());
      settled = settled && carried[i] && covering == types[i];
      carried[i] = true;
      types[i] = covering;
    }
    if (!settled)
      continue;
    Draft test(*this, pick(types, carried), [&](ValueRange arguments) -> Values {
      return condition(substitute(initial, carried, arguments));
    });
    auto op = WhileOp::create(ops, location, pick(types, carried), pick(initial, carried));
    test.moveInto(op.getCondition(), test.results);
    iteration.moveInto(op.getBody(), pick(iteration.results, carried));
    return substitute(initial, carried, op.getResults());
  }
}

} // namespace lathe::nn
