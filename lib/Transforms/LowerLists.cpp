// A list whose items are known to have one shape becomes a tensor [length, sizes...]. Any other is
// ragged: its items are padded to the largest, and a table [length, rank] holds their own sizes.
//
// LiteRT's loops cannot carry an empty tensor, nor prepare a write to one. So a list that changes
// and may be empty has a spare row of zeros at its end.
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/Build/Lists.h"
#include "Dialect/NN/IR/ListOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Import/Importer.h"
#include "Transforms/ControlFlow.h"
#include "mlir/IR/Dominance.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/ScopeExit.h"

namespace lathe::nn {
namespace {

// How the planner tells the lowering what to make, as attributes of the list ops.
constexpr llvm::StringLiteral kSpareRow = "nn.spare_row";
constexpr llvm::StringLiteral kRagged = "nn.ragged";
constexpr llvm::StringLiteral kProblem = "nn.problem";

/// Lists that flow into each other, and so are held alike.
struct Family {
  SmallVector<Operation *> ops;
  SmallVector<Operation *> makers;
  /// Each tensor that supplies items, with the number of axes before those of an item.
  SmallVector<std::pair<Value, int64_t>> sources;
  std::set<int64_t> ranks;
  bool hasUnrankedItem = false;
  bool changes = false;
  bool mayBeEmpty = false;
};

class Planner {
public:
  explicit Planner(FuncOp function) : dominance(function) {
    function.walk([&](Operation *op) { connect(op); });
    function.walk([&](Operation *op) { enroll(op); });
    sizes.otherDim = [&](Value x, int64_t axis) -> std::optional<Formula> {
      auto read = x.getDefiningOp<ListReadOp>();
      if (!read || axis < outerRank(read) || !tracing.insert(x).second)
        return std::nullopt;
      const llvm::scope_exit done([&] { tracing.erase(x); });
      return commonSize(familyOf(read.getList()), axis - outerRank(read));
    };
  }

  /// Whether there are any lists.
  bool plan() {
    for (auto &[leader, family] : families)
      plan(family);
    return !families.empty();
  }

private:
  static int64_t outerRank(ListReadOp read) {
    return read.getIndices() ? rankOf(read.getIndices()) : 1;
  }

  Family &familyOf(Value list) {
    return families[classes.getOrInsertLeaderValue(list.getAsOpaquePointer())];
  }

  void connect(Operation *op) {
    auto unite = [&](ValueRange lists) {
      for (auto [result, other] : llvm::zip(op->getResults(), lists))
        if (isList(result))
          classes.unionSets(result.getAsOpaquePointer(), other.getAsOpaquePointer());
    };
    if (isa<ListResizeOp, ListWriteOp, WhileOp>(op))
      unite(op->getOperands());
    for (mlir::Region &region : op->getRegions()) {
      unite(region.getArguments());
      if (isa<IfOp>(op) || (isa<WhileOp>(op) && region.getRegionNumber() == 1))
        unite(region.front().back().getOperands());
    }
  }

  void enroll(Operation *op) {
    if (!isa<ListMakeOp, ListFromOp, ListWriteOp, ListReadOp, ListResizeOp, ListLengthOp>(op))
      return;
    const Value list = isa<ListReadOp, ListLengthOp>(op) ? op->getOperand(0) : op->getResult(0);
    Family &family = familyOf(list);
    family.ops.push_back(op);
    family.changes |= isa<ListWriteOp, ListResizeOp>(op);
    family.mayBeEmpty |= ListSpec::of(list).length <= 0;
    auto addSource = [&](Value tensor, int64_t outer) {
      family.sources.emplace_back(tensor, outer);
      family.hasUnrankedItem |= !hasRank(tensor);
      if (hasRank(tensor))
        family.ranks.insert(rankOf(tensor) - outer);
    };
    if (isa<ListMakeOp, ListFromOp>(op))
      family.makers.push_back(op);
    if (auto from = dyn_cast<ListFromOp>(op))
      addSource(from.getInput(), 1);
    else if (auto write = dyn_cast<ListWriteOp>(op))
      addSource(write.getItem(), 0);
    else if (auto read = dyn_cast<ListReadOp>(op); read && hasRank(read))
      family.ranks.insert(rankOf(read) - outerRank(read));
    else if (auto make = dyn_cast<ListMakeOp>(op))
      if (const std::optional<Shape> declared = elementShapeOf(make.getElementShape()))
        family.ranks.insert(std::ssize(*declared));
  }

  /// The size that all items have along `axis`, if it is known wherever the lists are made.
  std::optional<Formula> commonSize(const Family &family, int64_t axis) {
    if (family.ranks.size() != 1 || family.hasUnrankedItem)
      return std::nullopt;
    std::set<Formula> seen;
    for (const auto &[tensor, outer] : family.sources)
      seen.insert(sizes.dim(tensor, outer + axis));
    for (Operation *maker : family.makers)
      if (const int64_t size = ListSpec::of(maker->getResult(0)).declared.dim(axis);
          size != kDynamic)
        seen.insert(size);
    if (seen.size() != 1)
      return std::nullopt;
    for (const SizeAnalysis::Origin &origin : sizes.originsOf(*seen.begin()))
      for (Operation *maker : family.makers)
        if (!dominance.properlyDominates(origin.value, maker))
          return std::nullopt;
    return *seen.begin();
  }

  void plan(const Family &family) {
    const int64_t rank = family.ranks.empty() ? 0 : *family.ranks.begin();
    SmallVector<std::optional<Formula>> common;
    for (int64_t axis = 0; axis < rank; ++axis)
      common.push_back(commonSize(family, axis));
    if (family.changes && family.mayBeEmpty)
      for (Operation *op : family.ops)
        op->setAttr(kSpareRow, mlir::UnitAttr::get(op->getContext()));
    for (Operation *maker : family.makers) {
      mlir::OpBuilder ops(maker);
      Builder b(ops, maker->getLoc());
      if (family.hasUnrankedItem || family.ranks.size() > 1)
        maker->setAttr(kProblem,
                       ops.getStringAttr("its items differ in rank, or their rank is not known"));
      if (llvm::is_contained(common, std::nullopt))
        maker->setAttr(kRagged, ops.getUnitAttr());
      if (auto make = dyn_cast<ListMakeOp>(maker); make && !maker->hasAttr(kProblem))
        make.getElementShapeMutable().assign(firstShape(b, make.getElementShape(), common));
    }
  }

  /// The sizes of an item in a list to which nothing was written yet, with -1 where unknown.
  Value firstShape(Builder &b, Value declared, ArrayRef<std::optional<Formula>> common) {
    Values parts;
    for (auto [axis, size] : llvm::enumerate(common)) {
      if (size)
        parts.push_back(sizes.build(b, *size));
      else if (elementShapeOf(declared))
        parts.push_back(b.gather(declared, b.index(static_cast<int64_t>(axis))));
      else
        parts.push_back(b.index(-1));
    }
    return parts.empty() ? b.ints({}) : b.stack(parts, 0);
  }

  llvm::EquivalenceClasses<void *> classes;
  llvm::MapVector<void *, Family> families;
  SizeAnalysis sizes;
  /// The reads whose sizes are being traced.
  llvm::DenseSet<Value> tracing;
  mlir::DominanceInfo dominance;
};

/// A list in tensors. Only a ragged one has `sizes`, with -1 for an item that was not written.
struct Stored {
  Stored(Value items, Value sizes) : items(items), sizes(sizes) {}
  explicit Stored(Value list) : items(partsOf(list)[0]) {
    if (partsOf(list).size() > 1)
      sizes = partsOf(list)[1];
  }

  Value pack(Builder &b) const { return sizes ? bundle(b, {items, sizes}) : items; }

  Value items;
  Value sizes;
};

Value asVector(Builder &b, Value scalar) { return b.reshape(scalar, Dims(1)); }

Value rowShape(Builder &b, Value rows) {
  return rankOf(rows) == 1 ? b.ints({}) : b.dims(rows, iota(1, rankOf(rows)));
}

/// [first, rest...]
Value prepend(Builder &b, Value first, Value rest) {
  return dimOf(rest, 0) == 0 ? asVector(b, first) : b.concat({asVector(b, first), rest}, 0);
}

Value filledRows(Builder &b, Value count, Value shape, DType dtype, double value) {
  return b.fill(prepend(b, count, shape), dtype, value);
}

Value writeRow(Builder &b, Value rows, Value index, Value row) {
  row = b.expandDims(row, 0);
  if (dimOf(rows, 0) == 1 && specOf(rows).compatible(specOf(row)) && specOf(rows).isStatic() &&
      specOf(row).isStatic())
    return row;
  Shape first(rankOf(rows), 0);
  first[0] = 1;
  return b.make<UpdateSliceOp>(rows, row, b.mul(index, b.ints(first)));
}

Value firstRows(Builder &b, Value rows, Value count) {
  return b.make<SliceOp>(rows, b.ints(Shape(rankOf(rows), 0)),
                         prepend(b, count, b.ints(Shape(rankOf(rows) - 1, -1))));
}

Value withMoreRows(Builder &b, Value rows, int64_t count, double filler) {
  return b.concat({rows, filledRows(b, b.index(count), rowShape(b, rows), dtypeOf(rows), filler)},
                  0);
}

Value lengthOf(Builder &b, const Node &n) {
  const Value rows = b.dim(Stored(n[0]).items, 0);
  return n.op->hasAttr(kSpareRow) ? b.sub(rows, 1) : rows;
}

/// Pads the last axes of `x` with zeros until they are at least `sizes`.
Value padUpTo(Builder &b, Value x, Value sizes) {
  const int64_t rank = rankOf(x);
  const int64_t outer = rank - dimOf(sizes, 0);
  Value after = b.max(b.sub(sizes, b.dims(x, iota(outer, rank))), 0.0);
  if (outer > 0)
    after = b.concat({b.ints(Shape(outer, 0)), after}, 0);
  return b.make<PadOp>(x, b.stack({b.ints(Shape(rank, 0)), after}, 1), b.scalar(dtypeOf(x), 0));
}

Values lowerMaker(Builder &b, Node &n) {
  LATHE_REQUIRE(!n.op->hasAttr(kProblem), n.text(kProblem));
  const DType dtype = ListSpec::of(n.op->getResult(0)).declared.dtype;
  const bool hasSpare = n.op->hasAttr(kSpareRow);
  const bool isRagged = n.op->hasAttr(kRagged);
  auto table = [&](Value count, Value sizes) {
    return b.broadcastTo(sizes, prepend(b, count, b.dims(sizes, 0)));
  };
  if (isa<ListMakeOp>(n.op)) {
    const Value count = hasSpare ? b.add(n[0], 1) : n[0];
    if (!isRagged)
      return filledRows(b, count, n[1], dtype, 0);
    return bundle(b, {filledRows(b, count, b.max(n[1], 1), dtype, 0), table(count, n[1])});
  }
  const Value items = hasSpare ? withMoreRows(b, n[0], 1, 0) : n[0];
  if (!isRagged)
    return items;
  const Value sizes = table(b.dim(n[0], 0), rowShape(b, items));
  return bundle(b, {items, hasSpare ? withMoreRows(b, sizes, 1, -1) : sizes});
}

Values lowerResize(Builder &b, Node &n) {
  const Stored list(n[0]);
  const bool onlyGrows = cast<ListResizeOp>(n.op).getOnlyGrows();
  const Value before = lengthOf(b, n);
  const Value after = onlyGrows ? b.max(n[1], before) : n[1];
  Value sources;
  if (n.op->hasAttr(kSpareRow)) {
    // Each new row is a copy of the spare one.
    const Value places = b.make<RangeOp>(b.index(0), b.add(after, 1), b.index(1));
    sources = b.min(places, before);
    if (!onlyGrows)
      sources = b.select(b.less(places, after), sources, before);
  }
  auto resize = [&](Value rows, double filler) -> Value {
    if (!rows || sources)
      return rows ? b.gather(rows, sources) : rows;
    const int64_t added =
        ListSpec::of(n.op->getResult(0)).length - ListSpec::of(n.op->getOperand(0)).length;
    return added > 0 ? withMoreRows(b, rows, added, filler) : firstRows(b, rows, after);
  };
  return Stored(resize(list.items, 0), resize(list.sizes, -1)).pack(b);
}

Values lowerWrite(Builder &b, Node &n) {
  const Stored list(n[0]);
  if (!list.sizes)
    return writeRow(b, list.items, n[1], n[2]);
  const Value shape = b.shape(n[2]);
  return bundle(b, {writeRow(b, padUpTo(b, list.items, shape), n[1], n[2]),
                    writeRow(b, list.sizes, n[1], shape)});
}

Values lowerRead(Builder &b, Node &n) {
  const Stored list(n[0]);
  auto select = [&](Value rows) {
    if (n.optional(2))
      return b.gather(rows, n[2]);
    return n.op->hasAttr(kSpareRow) ? firstRows(b, rows, lengthOf(b, n)) : rows;
  };
  const Value items = select(list.items);
  if (!list.sizes)
    return items;
  const int64_t rank = rankOf(list.items) - 1;
  const int64_t outer = rankOf(items) - rank;
  auto largest = [&](Value table) {
    const Value unwritten = b.reshape(b.ints(Shape(rank, -1)), Shape{1, rank});
    return b.reduce(Reduction::Max, b.concat({table, unwritten}, 0), 0);
  };
  Value sizes = outer == 0 ? select(list.sizes) : largest(select(list.sizes));
  auto fallBackOn = [&](Value other) { sizes = b.select(b.less(sizes, 0.0), other, sizes); };
  if (elementShapeOf(n[1]))
    fallBackOn(n[1]);
  fallBackOn(largest(list.sizes));
  fallBackOn(rowShape(b, list.items));
  return b.make<SliceOp>(padUpTo(b, items, sizes), b.ints(Shape(outer + rank, 0)),
                         outer == 0 ? sizes : prepend(b, b.index(-1), sizes));
}

Lowering findListLowering(Operation *op) {
  return llvm::TypeSwitch<Operation *, Lowering>(op)
      .Case<ListMakeOp, ListFromOp>([](auto) { return lowerMaker; })
      .Case([](ListResizeOp) { return lowerResize; })
      .Case([](ListWriteOp) { return lowerWrite; })
      .Case([](ListReadOp) { return lowerRead; })
      .Case([](ListLengthOp) -> Lowering {
        return [](Builder &b, Node &n) -> Values { return lengthOf(b, n); };
      })
      .Default([](Operation *) { return nullptr; });
}

} // namespace

void lowerLists(ModuleOp module) {
  bool hasLists = false;
  for (FuncOp function : module.getOps<FuncOp>()) {
    LATHE_REQUIRE(llvm::none_of(function.getResultTypes(), [](Type type) { return isList(type); }),
                  "an output of ", quote(function.getName()), " is a list; stack it into a tensor");
    hasLists |= Planner(function).plan();
  }
  if (!hasLists)
    return;
  mlir::OwningOpRef<ModuleOp> lowered = importModule(module, findListLowering, {});
  module.getBodyRegion().takeBody(lowered->getBodyRegion());
}

} // namespace lathe::nn
