#include "NN/Import/Importer.h"

#include "NN/IR/CoreOps.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

constexpr size_t kMaxNesting = 200;

bool isUntyped(Value value) { return value && !findDType(value.getType()); }

Values makeOpaque(Builder &b, const Node &node, std::optional<std::string> reason) {
  const auto operands = llvm::filter_to_vector(node.operands, [](Value v) { return v != nullptr; });
  const auto types = llvm::map_to_vector(node.op->getResultTypes(), [&](Type type) {
    return findDType(type) ? type : b.ops.getNoneType();
  });
  // An op whose results nobody reads can be there only for its effect.
  const bool hasEffects = node.op->use_empty() || llvm::any_of(operands, [](Value operand) {
                            return operand.getDefiningOp<HandleOp>();
                          });
  return ValueRange(OpaqueOp::create(b.ops, b.location, types, operands,
                                     node.op->getName().stripDialect(),
                                     reason ? b.ops.getStringAttr(*reason) : nullptr, hasEffects)
                        .getResults());
}

} // namespace

Values Importer::call(Builder &b, StringRef function, ValueRange arguments) {
  auto callee = symbols.lookup<FuncOp>(function);
  LATHE_REQUIRE(callee && !callee.isExternal(), "the function ", quote(function), " is missing");
  return inlineRegion(b, callee.getBody(), arguments);
}

Values Importer::inlineRegion(Builder &b, mlir::Region &region, ValueRange arguments) {
  LATHE_REQUIRE(region.hasOneBlock(), "a function with several blocks is not supported");
  LATHE_REQUIRE(arguments.size() == region.getNumArguments(), "a function of ",
                counted(region.getNumArguments(), "argument"), " is given ", arguments.size());
  LATHE_REQUIRE(open.size() < kMaxNesting, "functions nest more than ", kMaxNesting, " deep");
  LATHE_REQUIRE(open.insert(&region).second, "a function calls itself; write it as a loop");
  const llvm::scope_exit close([&] { open.erase(&region); });
  const llvm::SaveAndRestore callerLocation(b.location);

  for (auto [parameter, argument] : llvm::zip(region.getArguments(), arguments))
    lowered[parameter] = argument;
  for (Operation &op : region.front().without_terminator()) {
    b.location = op.getLoc();
    Values results = lower(b, &op);
    if (watcher)
      watcher(&op, results);
    for (auto [result, value] : llvm::zip(op.getResults(), results))
      lowered[result] = value;
  }
  Values results;
  for (const Value value : region.front().back().getOperands())
    results.push_back(lowered.lookup(value));
  return results;
}

Values Importer::lower(Builder &b, Operation *op) {
  Node node(op, {}, *this);
  for (const Value operand : op->getOperands())
    node.operands.push_back(lowered.lookup(operand));
  const bool native = isa_and_nonnull<NNDialect>(op->getDialect()) || isa<mlir::func::CallOp>(op);
  const Lowering lowering = native ? nullptr : findLowering(op);
  if (!native && !lowering)
    return makeOpaque(b, node, "this op is not supported");
  try {
    Values results = native ? takeOver(b, node) : lowering(b, node);
    LATHE_REQUIRE(results.size() >= op->getNumResults(), "it has ",
                  counted(op->getNumResults(), "result"), " where ", results.size(),
                  " are expected");
    return results;
  } catch (const Error &error) {
    // What fails for want of an operand is not a second problem.
    if (llvm::any_of(node.operands, isUntyped))
      return makeOpaque(b, node, std::nullopt);
    return makeOpaque(b, node, error.what());
  }
}

Values Importer::takeOver(Builder &b, Node &node) {
  Operation *op = node.op;
  if (isa<Computation>(op))
    return b.remake(op, node.operands);
  if (auto callOp = dyn_cast<mlir::func::CallOp>(op))
    return call(b, callOp.getCallee(), node.operands);
  if (auto branch = dyn_cast<IfOp>(op))
    return b.branch(
        node[0], [&] { return inlineRegion(b, branch.getThenBranch(), {}); },
        [&] { return inlineRegion(b, branch.getElseBranch(), {}); });
  if (auto loop = dyn_cast<WhileOp>(op))
    return b.loop(
        node.operands, [&](ValueRange v) { return inlineRegion(b, loop.getCondition(), v)[0]; },
        [&](ValueRange v) { return inlineRegion(b, loop.getBody(), v); });
  mlir::IRMapping operands;
  operands.map(op->getOperands(), node.operands);
  return ValueRange(b.ops.clone(*op, operands)->getResults());
}

} // namespace lathe::nn
