// LiteRT copies all that a loop holds on every iteration, so a loop over the rows of a sequence
// takes time in the square of its length. Here it becomes nested loops over windows of the rows,
// of which the innermost holds only a few.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Transforms/Carried.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/LinearIndex.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::nn {
namespace {

/// The rows in a window, from the outermost loop in.
constexpr auto kWindows = std::to_array<int64_t>({1024, 32});
/// A loop that is known to make fewer than so many windows is not worth dividing.
constexpr int64_t kFewestWindows = 4;

/// What `move` makes of operands whose first ones may be quantized alike.
Value moved(Builder &b, ValueRange operands, function_ref<Value(ValueRange)> move) {
  if (!isQuantized(operands[0]))
    return move(operands);
  const auto floats = llvm::map_to_vector(operands, [&](Value x) { return dequantize(b, x); });
  return makeQuantized(b, move(floats).getDefiningOp(), operands, operands[0].getType())[0];
}

/// Traces sizes through a float copy of a quantized op, which is left dead.
std::optional<Formula> dimOfQuantized(SizeAnalysis &sizes, Value x, int64_t axis) {
  Operation *op = x.getDefiningOp();
  if (!isa_and_nonnull<QuantizedOp>(op))
    return std::nullopt;
  mlir::OpBuilder ops(op);
  Builder b(ops, op->getLoc());
  const auto floats =
      llvm::map_to_vector(op->getOperands(), [&](Value y) { return dequantize(b, y); });
  return sizes.dim(b.remake(FloatTwin(op).op, floats)[cast<mlir::OpResult>(x).getResultNumber()],
                   axis);
}

class Tiler {
public:
  Tiler(WhileOp loop, Builder &b) : loop(loop), body(loop.getBody().front()), b(b) {
    sizes.otherDim = [this](Value x, int64_t axis) { return dimOfQuantized(sizes, x, axis); };
  }

  /// Whether the loop counts from 0 through rows that it reads or writes.
  bool match() {
    if (!addBounds(loop.getCondition().front().back().getOperand(0)) ||
        !llvm::all_of(loop.getCondition().front().without_terminator(), llvm::IsaPred<BinaryOp>))
      return false;
    if (stepOf(loop, *counter) != 1 || uniformValue(loop.getOperand(*counter)) != 0)
      return false;
    for (const Value bound : bounds)
      last = static_cast<int64_t>(
          std::min(static_cast<double>(last), uniformValue(bound).value_or(kInfinity) - 1));
    if (last + 1 < kFewestWindows * kWindows.back())
      return false;
    for (Operation &op : body.without_terminator())
      addAccess(&op);
    return !reads.empty() || !writes.empty();
  }

  Values build() {
    Value count = bounds[0];
    for (const Value bound : llvm::drop_begin(bounds))
      count = b.min(count, bound);
    count = b.max(count, 0.0);
    Window all{b.index(0), count, {}};
    for (Operation *read : reads)
      all.sequences.push_back(read->getOperand(0));
    const bool isLong = last + 1 >= kFewestWindows * kWindows[0];
    return nest(ArrayRef(kWindows).drop_front(isLong ? 0 : 1), all, loop.getInitial());
  }

private:
  /// `count` rows of each sequence that is read, from the iteration `offset` on.
  struct Window {
    Value offset, count;
    Values sequences;
  };

  /// Which of the loop's values a write updates.
  static unsigned listOf(Operation *write) {
    return cast<mlir::BlockArgument>(write->getOperand(0)).getArgNumber();
  }

  /// Takes `counter < a && counter < b ...`
  bool addBounds(Value test) {
    if (BinaryOp both = matchBinary(test, Binary::And))
      return addBounds(both.getLhs()) && addBounds(both.getRhs());
    BinaryOp less = matchBinary(test, Binary::Less);
    auto value = less ? dyn_cast<mlir::BlockArgument>(less.getLhs()) : nullptr;
    if (!value || isOutside(value, loop) || !isOutside(less.getRhs(), loop) ||
        specOf(less.getRhs()) != Spec{DType::I32, Shape()} ||
        counter.value_or(value.getArgNumber()) != value.getArgNumber())
      return false;
    counter = value.getArgNumber();
    bounds.push_back(less.getRhs());
    return true;
  }

  bool hasRowForEachIteration(Value rows) {
    return isNumeric(dtypeOf(rows)) && llvm::any_of(bounds, [&](Value bound) {
             const std::optional<Formulas> count = sizes.elements(bound);
             return count && (sizes.dim(rows, 0) + count->front() * -1).constant() >= 0;
           });
  }

  /// Whether `index` is the counter and `first` along the first axis, and fixed along the others.
  bool follows(Value index, int64_t first) {
    const std::optional<LinearIndex> found =
        LinearIndex::of(index, body.getArgument(*counter), last);
    if (!found || found->start[0] != first || found->slope[0] != 1 ||
        llvm::any_of(llvm::drop_begin(found->slope), [](int64_t slope) { return slope != 0; }))
      return false;
    indices[index] = *found;
    return true;
  }

  bool readsRow(Operation *op) {
    auto firstIsOne = [](Value x) { return constantInts(x).value_or(Shape{0})[0] == 1; };
    if (auto gather = dyn_cast<GatherOp>(op))
      return gather.getAxis() == 0 && rankOf(gather.getIndices()) == 0 &&
             follows(gather.getIndices(), 0);
    if (isa<SliceOp>(op))
      return follows(op->getOperand(1), 0) && firstIsOne(op->getOperand(2));
    return isa<StridedSliceOp>(op) && follows(op->getOperand(1), 0) &&
           follows(op->getOperand(2), 1) && firstIsOne(op->getOperand(3));
  }

  bool writesRow(Operation *op) {
    auto write = dyn_cast<UpdateSliceOp>(op);
    return write && hasRank(write.getUpdate()) && dimOf(write.getUpdate(), 0) == 1 &&
           follows(write.getStarts(), 0);
  }

  void addAccess(Operation *op) {
    if (op->getNumOperands() < 2 ||
        !llvm::all_of(op->getOperands(), [](Value x) { return hasRank(x); }))
      return;
    std::optional<FloatTwin> twin;
    Operation *meaning = isa<QuantizedOp>(op) ? twin.emplace(op).op : op;
    const Value rows = op->getOperand(0);
    auto list = dyn_cast<mlir::BlockArgument>(rows);
    if (isOutside(rows, loop)) {
      if (!isConstant(rows) && rankOf(rows) > 0 && readsRow(meaning) &&
          hasRowForEachIteration(rows))
        reads.push_back(op);
    } else if (list && list.hasOneUse() && op->hasOneUse() &&
               body.back().getOperand(list.getArgNumber()) == op->getResult(0) &&
               rankOf(rows) > 0 && writesRow(meaning) &&
               hasRowForEachIteration(loop.getOperand(list.getArgNumber()))) {
      writes.push_back(op);
    }
  }

  Value rowsOf(Value sequence, Value rows) {
    return moved(b, {sequence, rows}, [&](ValueRange x) { return b.gather(x[0], x[1]); });
  }

  Value writeRows(Value list, Value first, Value rows) {
    Shape axis(rankOf(list), 0);
    axis[0] = 1;
    return moved(b, {list, rows, b.mul(first, b.ints(axis))},
                 [&](ValueRange x) { return b.make<UpdateSliceOp>(x[0], x[1], x[2]); });
  }

  /// The counter among the `initial` values counts within the window.
  Values nest(Dims widths, const Window &window, ValueRange initial) {
    auto goesOn = [&](ValueRange values) { return b.less(values[*counter], window.count); };
    if (widths.empty())
      return b.loop(initial, goesOn, [&](ValueRange values) { return iterate(window, values); });
    const Value width = b.min(window.count, static_cast<double>(widths[0]));
    const Value places = b.make<RangeOp>(b.index(0), width, b.index(1));
    const Value latest = b.sub(window.count, width);
    return b.loop(initial, goesOn, [&](ValueRange values) {
      // The last window reaches back, so that all have one size.
      const Value first = b.min(values[*counter], latest);
      const Value rows = b.add(places, first);
      Window part{b.add(window.offset, first), width, {}};
      for (const Value sequence : window.sequences)
        part.sequences.push_back(rowsOf(sequence, rows));
      Values next(values);
      next[*counter] = b.sub(values[*counter], first);
      for (const unsigned list : llvm::map_range(writes, listOf))
        next[list] = rowsOf(values[list], rows);
      next = nest(widths.drop_front(), part, next);
      next[*counter] = b.add(first, width);
      for (const unsigned list : llvm::map_range(writes, listOf))
        next[list] = writeRows(values[list], first, next[list]);
      return next;
    });
  }

  Value at(const LinearIndex &index, Value row) {
    const Value scaled = b.mul(row, b.ints(index.slope));
    return llvm::count(index.start, 0) == std::ssize(index.start)
               ? scaled
               : b.add(scaled, b.ints(index.start));
  }

  Values iterate(const Window &window, ValueRange values) {
    const Value row = values[*counter];
    mlir::IRMapping copies;
    copies.map(body.getArguments(), values);
    copies.map(body.getArgument(*counter), b.add(window.offset, row));
    for (Operation &op : body.without_terminator()) {
      Operation *copy = b.ops.clone(op, copies);
      if (const auto *read = llvm::find(reads, &op); read != reads.end())
        copy->setOperand(0, window.sequences[read - reads.begin()]);
      else if (llvm::is_contained(writes, &op))
        copy->getResult(0).setType(copy->getOperand(0).getType());
      else
        continue;
      const mlir::OpBuilder::InsertionGuard guard(b.ops);
      b.ops.setInsertionPoint(copy);
      for (mlir::OpOperand &operand :
           op.getOpOperands().drop_front(llvm::is_contained(writes, &op) ? 2 : 1))
        if (const auto index = indices.find(operand.get()); index != indices.end())
          copy->setOperand(operand.getOperandNumber(),
                           rankOf(operand.get()) == 0 ? row : at(index->second, row));
    }
    Values next;
    for (const Value result : body.back().getOperands())
      next.push_back(copies.lookupOrDefault(result));
    next[*counter] = b.add(row, 1);
    return next;
  }

  WhileOp loop;
  mlir::Block &body;
  Builder &b;
  SizeAnalysis sizes;
  std::optional<unsigned> counter;
  Values bounds;
  /// The greatest counter. No tensor has more rows than this allows.
  int64_t last = INT32_MAX - 2;
  llvm::DenseMap<Value, LinearIndex> indices;
  SmallVector<Operation *> reads, writes;
};

} // namespace

void tileLoops(ModuleOp module) {
  SmallVector<WhileOp> loops;
  module.walk([&](WhileOp loop) {
    if (!loop->getParentOfType<CompositeOp>() && !loop->getParentOfType<WhileOp>())
      loops.push_back(loop);
  });
  for (WhileOp loop : loops) {
    mlir::OpBuilder ops(loop);
    Builder b(ops, loop.getLoc());
    Tiler tiler(loop, b);
    if (tiler.match()) {
      loop->replaceAllUsesWith(tiler.build());
      loop.erase();
    }
  }
  if (!loops.empty())
    eraseDeadOps(module);
}

} // namespace lathe::nn
