// LiteRT copies all that a loop holds on every iteration, so a loop over the rows of a sequence
// takes time in the square of its length. Here it becomes nested loops over windows of the rows,
// of which the innermost holds only a few.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/ControlFlow.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::nn {
namespace {

/// The rows in a window, from the outermost loop in.
constexpr auto kWindows = std::to_array<int64_t>({1024, 32});
/// A loop that is known to make fewer than so many windows is not worth dividing.
constexpr int64_t kFewestWindows = 4;

class Tiler {
public:
  Tiler(WhileOp loop, Builder &b) : loop(loop), body(loop.getBody().front()), b(b) {}

  /// Whether the loop counts from 0 through rows that it reads or writes.
  bool match() {
    if (!addBounds(loop.getCondition().front().back().getOperand(0)) ||
        !llvm::all_of(loop.getCondition().front().without_terminator(), llvm::IsaPred<BinaryOp>))
      return false;
    const Value index = body.getArgument(*counter);
    BinaryOp next = matchBinary(body.back().getOperand(*counter), Binary::Add);
    if (!next || next.getLhs() != index || uniformValue(next.getRhs()) != 1 ||
        specOf(next) != Spec{DType::I32, Shape()} || uniformValue(loop.getOperand(*counter)) != 0)
      return false;
    for (Operation &op : body) {
      if (auto read = dyn_cast<GatherOp>(op); read && readsRow(read))
        reads.push_back(&op);
      if (auto write = dyn_cast<UpdateSliceOp>(op); write && writesRow(write))
        lists.push_back(cast<mlir::BlockArgument>(write.getInput()).getArgNumber());
    }
    return !(reads.empty() && lists.empty()) && llvm::none_of(bounds, [](Value bound) {
      return uniformValue(bound).value_or(kInfinity) < kFewestWindows * kWindows.back();
    });
  }

  Values build() {
    Value count = bounds[0];
    for (const Value bound : llvm::drop_begin(bounds))
      count = b.min(count, bound);
    count = b.max(count, 0.0);
    Window all{b.index(0), count, {}};
    for (Operation *read : reads)
      all.sequences.push_back(read->getOperand(0));
    const bool isLong = uniformValue(count).value_or(kInfinity) >= kFewestWindows * kWindows[0];
    return nest(ArrayRef(kWindows).drop_front(isLong ? 0 : 1), all, loop.getInitial());
  }

private:
  /// `count` rows of each sequence that is read, from the iteration `offset` on.
  struct Window {
    Value offset, count;
    Values sequences;
  };

  bool isOutside(Value x) { return !loop->isAncestor(x.getParentRegion()->getParentOp()); }

  /// Takes `counter < a && counter < b ...`
  bool addBounds(Value test) {
    if (BinaryOp both = matchBinary(test, Binary::And))
      return addBounds(both.getLhs()) && addBounds(both.getRhs());
    BinaryOp less = matchBinary(test, Binary::Less);
    auto value = less ? dyn_cast<mlir::BlockArgument>(less.getLhs()) : nullptr;
    if (!value || isOutside(value) || !isOutside(less.getRhs()) ||
        specOf(less.getRhs()) != Spec{DType::I32, Shape()} ||
        counter.value_or(value.getArgNumber()) != value.getArgNumber())
      return false;
    counter = value.getArgNumber();
    bounds.push_back(less.getRhs());
    return true;
  }

  bool hasRowForEachIteration(Value rows) {
    return hasRank(rows) && rankOf(rows) > 0 && isNumeric(dtypeOf(rows)) &&
           llvm::any_of(bounds, [&](Value bound) {
             const std::optional<Formulas> count = sizes.elements(bound);
             return count && (sizes.dim(rows, 0) + count->front() * -1).constant() >= 0;
           });
  }

  bool readsRow(GatherOp read) {
    return read.getIndices() == body.getArgument(*counter) && read.getAxis() == 0 &&
           isOutside(read.getInput()) && !isConstant(read.getInput()) &&
           hasRowForEachIteration(read.getInput());
  }

  bool writesRow(UpdateSliceOp write) {
    auto list = dyn_cast<mlir::BlockArgument>(write.getInput());
    if (!list || list.getOwner() != &body || !list.hasOneUse() || !write->hasOneUse() ||
        body.back().getOperand(list.getArgNumber()) != write.getResult() ||
        !hasRowForEachIteration(loop.getOperand(list.getArgNumber())) ||
        !hasRank(write.getUpdate()) || dimOf(write.getUpdate(), 0) != 1)
      return false;
    std::optional<Formulas> wanted = sizes.elements(body.getArgument(*counter));
    if (wanted)
      wanted->resize(rankOf(write.getUpdate()));
    return wanted && sizes.elements(write.getStarts()) == wanted;
  }

  Value writeRows(Value list, Value first, Value rows) {
    Shape axis(rankOf(list), 0);
    axis[0] = 1;
    return b.make<UpdateSliceOp>(list, rows, b.mul(first, b.ints(axis)));
  }

  /// The counter among the `initial` values counts within the window.
  Values nest(Dims widths, const Window &window, ValueRange initial) {
    auto goesOn = [&](ValueRange values) { return b.less(values[*counter], window.count); };
    if (widths.empty())
      return b.loop(initial, goesOn, [&](ValueRange values) { return iterate(window, values); });
    const Value width = b.min(window.count, static_cast<double>(widths[0]));
    const Value places = b.make<RangeOp>(b.index(0), width, b.index(1));
    const Value last = b.sub(window.count, width);
    return b.loop(initial, goesOn, [&](ValueRange values) {
      // The last window reaches back, so that all have one size.
      const Value first = b.min(values[*counter], last);
      const Value rows = b.add(places, first);
      Window part{b.add(window.offset, first), width, {}};
      for (const Value sequence : window.sequences)
        part.sequences.push_back(b.gather(sequence, rows));
      Values next(values);
      next[*counter] = b.sub(values[*counter], first);
      for (const unsigned list : lists)
        next[list] = b.gather(values[list], rows);
      next = nest(widths.drop_front(), part, next);
      next[*counter] = b.add(first, width);
      for (const unsigned list : lists)
        next[list] = writeRows(values[list], first, next[list]);
      return next;
    });
  }

  Values iterate(const Window &window, ValueRange values) {
    const Value row = values[*counter];
    mlir::IRMapping copies;
    copies.map(body.getArguments(), values);
    copies.map(body.getArgument(*counter), b.add(window.offset, row));
    for (Operation &op : body.without_terminator()) {
      auto write = dyn_cast<UpdateSliceOp>(op);
      if (const auto *read = llvm::find(reads, &op); read != reads.end())
        copies.map(op.getResult(0), b.gather(window.sequences[read - reads.begin()], row));
      else if (write && llvm::any_of(lists, [&](unsigned list) {
                 return write.getInput() == body.getArgument(list);
               }))
        copies.map(op.getResult(0), writeRows(copies.lookup(write.getInput()), row,
                                              copies.lookupOrDefault(write.getUpdate())));
      else
        b.ops.clone(op, copies);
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
  SmallVector<Operation *> reads;
  SmallVector<unsigned> lists;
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
    if (!tiler.match())
      continue;
    const auto function = loop->getParentOfType<FuncOp>();
    loop->replaceAllUsesWith(tiler.build());
    loop.erase();
    eraseDeadOps(function);
  }
}

} // namespace lathe::nn
