// A detector joins the results of its head layers into one table, with a row for each box, and then
// cuts that into columns of offsets, sizes and logits.
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

constexpr size_t kMaxHeads = 16;

bool isLastAxis(int64_t axis, Value of) { return resolveAxis(axis, rankOf(of)) == rankOf(of) - 1; }

/// The layers that make the rows of `table` and nothing else; none unless all can be changed.
SmallVector<Layer> headsOf(Value table) {
  const int64_t width = dimOf(table, -1);
  SmallVector<Layer> heads;
  for (Values pending{table}; !pending.empty();) {
    Value rows = pending.pop_back_val();
    if (!rows.hasOneUse() || rows.getParentBlock() != table.getParentBlock() ||
        heads.size() + pending.size() >= kMaxHeads)
      return {};
    const Layer layer(rows.getDefiningOp());
    if (auto reshape = rows.getDefiningOp<ReshapeOp>())
      pending.push_back(reshape.getInput());
    else if (auto concat = rows.getDefiningOp<ConcatOp>();
             concat && hasRank(rows) && dimOf(rows, -1) > 0 && dimOf(rows, -1) % width == 0 &&
             !isLastAxis(concat.getAxis(), rows))
      llvm::append_range(pending, concat.getParts());
    else if (layer.hasOwnWeights() && layer.activation() == Activation::None &&
             isConstant(layer.bias()) && layer.channels() % width == 0)
      heads.push_back(layer);
    else
      return {};
  }
  return heads;
}

/// Whether the op gives the same when one number is added to all of its operand.
bool ignoresOffset(Operation *op) { return isa<ArgReduceOp, SoftmaxOp>(op); }

/// columns * c or columns + c -> the heads' weights and biases take in c for those columns. An
/// offset may also follow the columns' maximum.
Values foldIntoHeads(Builder &b, BinaryOp op) {
  const bool scales = isMultiplicative(op.getKind());
  const std::optional<double> number = scalarValue(op.getRhs());
  if (!isArithmetic(op.getKind()) || op.getActivation() != Activation::None || !number ||
      dtypeOf(op) != DType::F32 || !broadcastsInto(op.getRhs(), op.getLhs()) ||
      !mayRegroup(*number, scales))
    return decline("it is no moderate float32 step by one number");
  auto extreme = matchSole<ReduceOp>(op.getLhs());
  const bool followsMax = !scales && extreme && extreme.getKind() == Reduction::Max;
  Operation *reader = followsMax ? extreme.getOperation() : op.getOperation();
  const Value columns = reader->getOperand(0);
  auto split = columns.getDefiningOp<SplitOp>();
  if (!split || !hasRank(columns) || !isLastAxis(split.getAxis(), columns) ||
      dimOf(split.getInput(), -1) <= 0 ||
      !llvm::all_of(split.getParts(), [](Value part) { return dimOf(part, -1) >= 0; }) ||
      !llvm::all_of(columns.getUsers(), [&](Operation *user) {
        return user == reader || (!scales && ignoresOffset(user));
      }))
    return decline("it is not on columns of the last axis that layers make");

  const SmallVector<Layer> heads = headsOf(split.getInput());
  mlir::IRRewriter rewriter(b.ops);
  Builder there(rewriter, b.location);
  for (const Layer &head : heads) {
    rewriter.setInsertionPoint(head.operation());
    Values parts;
    for (const Value part : split.getParts())
      parts.push_back(
          there.fill(there.ints({head.channels() / dimOf(split.getInput(), -1), dimOf(part, -1)}),
                     DType::F32, part == columns ? *number : (scales ? 1 : 0)));
    const Value vector = there.reshape(there.concat(parts, 1), -1);
    head.setParameters(rewriter,
                       scales ? head.scaledWeights(there, op.getKind(), vector) : head.weights(),
                       there.binary(op.getKind(), head.bias(), vector));
  }
  return heads.empty() ? Values() : op.getLhs();
}

} // namespace

void addHeadRules(Rules &rules) { rules.add<foldIntoHeads>(); }

} // namespace lathe::nn
