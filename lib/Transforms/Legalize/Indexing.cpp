// Gathers, scatters and rearrangements in terms of simpler ones.
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/Window.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

bool isIndexDType(DType dtype) { return dtype == DType::I32 || dtype == DType::I64; }

Value asIndices(Builder &b, Value indices) {
  const DType dtype = dtypeOf(indices);
  return isIndexDType(dtype) ? indices
                             : b.cast(indices, sizeOf(dtype) < 4 ? DType::I32 : DType::I64);
}

Value clampIndices(Builder &b, Value indices, Value extents) {
  return clamp(b, indices, 0.0, b.cast(b.sub(extents, 1), dtypeOf(indices)));
}

/// A gather or a gather_nd whose indices are sure to be in range, and the zeros where they were
/// not.
template <typename Op>
Values guardIndices(Builder &b, Op op) {
  constexpr bool kTuples = std::is_same_v<Op, GatherNdOp>;
  const Value x = op.getInput();
  if (op.getOutOfRange() == OutOfRange::Error)
    return isIndexDType(dtypeOf(op.getIndices()))
               ? Values()
               : b.remake(op, {x, asIndices(b, op.getIndices())});
  const Value indices = asIndices(b, op.getIndices());
  Value extents;
  if constexpr (kTuples)
    extents = sliceAlong(b, b.shape(x), 0, int64_t{0}, b.dim(indices, -1));
  else
    extents = b.dim(x, op.getAxis());
  const Value clamped = clampIndices(b, indices, extents);
  const Value taken = b.remake(op, {x, clamped}, b.kind("out_of_range", OutOfRange::Error))[0];
  if (op.getOutOfRange() == OutOfRange::Clamp)
    return taken;
  Value inside = b.equal(indices, clamped);
  if constexpr (kTuples)
    inside = b.reduce(Reduction::All, inside, -1);
  else
    for (int64_t axis = op.getBatchRank(); axis < resolveAxis(op.getAxis(), rankOf(x)); ++axis)
      inside = b.expandDims(inside, op.getBatchRank());
  return b.select(withTrailingAxes(b, inside, rankOf(taken)), taken, 0.0);
}

/// Rows of `x` and of `updates`, and for each update its row, or -1 to skip it.
Value scatterRows(Builder &b, Value x, Value rows, Value updates, std::optional<Binary> combine) {
  const Value count = b.dim(x, 0);
  if (!combine) {
    // Each row comes from the last update that names it, or else from where it was.
    const Value last = reduceSegments(b, Reduction::Max, countTo(b, b.dim(rows, 0)), rows, count);
    return b.gather(b.concat({x, updates}, 0), b.max(b.add(last, count), countTo(b, count)));
  }
  const bool isBool = dtypeOf(x) == DType::Bool;
  Reduction kind = Reduction::Sum;
  if (combine == Binary::Mul || combine == Binary::Div)
    kind = Reduction::Prod;
  else if (combine == Binary::Max || (isBool && combine == Binary::Or))
    kind = Reduction::Max;
  else if (combine == Binary::Min || (isBool && combine == Binary::And))
    kind = Reduction::Min;
  else
    LATHE_REQUIRE(combine == Binary::Add || combine == Binary::Sub,
                  "updates cannot be combined by ", kindName(*combine));
  const Value combined = b.binary(*combine, x, reduceSegments(b, kind, updates, rows, count));
  if (!isFloat(dtypeOf(x)) || kind == Reduction::Sum || kind == Reduction::Prod)
    return combined;
  // An empty segment is finite, so it would replace an infinity.
  return b.select(b.expandDims(b.equal(segmentSizes(b, rows, count), 0.0), 1), x, combined);
}

Values decomposeScatter(Builder &b, ScatterNdOp op) {
  const Value x = op.getInput();
  const int64_t width = dimOf(op.getIndices(), -1);
  if (width == kDynamic || !hasRank(x) || !hasRank(op.getUpdates()))
    return decline("its ranks or the width of its indices are open");
  Value tuples = asIndices(b, op.getIndices());
  const int64_t listRank = rankOf(tuples) - 1;
  const bool addsSlices = op.getCombine() == Binary::Add || op.getCombine() == Binary::Sub;
  if (addsSlices && op.getOutOfRange() == OutOfRange::Error && listRank > 0 && width > 0) {
    const bool isBare = op.getCombine() == Binary::Add && uniformValue(x) == 0;
    if (isBare && dtypeOf(op.getIndices()) != DType::I32)
      return b.remake(op, {x, b.asInts(tuples), op.getUpdates()});
    // These dtypes' segment sums become scatters again.
    if (isBare && (dtypeOf(x) == DType::I64 || dtypeOf(x) == DType::U32))
      return decline("the kernel takes it");
    if (!isBare)
      return b.binary(*op.getCombine(), x,
                      scatterIntoZeros(b, b.asInts(tuples), op.getUpdates(), b.shape(x)));
  }
  tuples = b.mergeAxes(tuples, {listRank, 1});
  const Value extents = sizesOf(b, x, 0, width);
  const Value clamped =
      op.getOutOfRange() == OutOfRange::Error ? tuples : clampIndices(b, tuples, extents);
  Value rows = flatPositions(b, clamped, extents);
  if (op.getOutOfRange() == OutOfRange::Zero)
    rows = b.select(b.reduce(Reduction::All, b.equal(tuples, clamped), 1), rows, -1);
  const int64_t sliceRank = rankOf(x) - width;
  return b.reshape(scatterRows(b, b.mergeAxes(x, {width, sliceRank}), rows,
                               b.mergeAxes(op.getUpdates(), {listRank, sliceRank}),
                               op.getCombine()),
                   b.shape(x));
}

/// Scatters have more dtypes than segment sums. Dropped rows go to one more segment.
Values sumSegmentsByScatter(Builder &b, SegmentReduceOp op) {
  if (op.getKind() != Reduction::Sum || (dtypeOf(op) != DType::I64 && dtypeOf(op) != DType::U32))
    return decline("it is no sum of int64 or uint32");
  const Value rows = b.expandDims(b.add(b.max(op.getIds(), -1), 1), 1);
  const Value shape = sizes(b, {b.add(op.getCount(), 1), sizesOf(b, op.getInput(), 1)});
  return b.slice(scatterIntoZeros(b, rows, op.getInput(), shape), 0, 1, -1);
}

/// Elements are equal if the first element that they equal is the same.
Values uniqueByComparing(Builder &b, UniqueOp op) {
  const Value x = op.getInput();
  if (dtypeOf(x) == DType::I32)
    return decline("it is int32");
  const Value firsts =
      b.make<ArgReduceOp>(b.equal(b.expandDims(x, 1), x), b.index(1), Reduction::Max, DType::I32);
  const Values found = b.remake(op, firsts);
  return {b.gather(x, found[0]), found[1]};
}

Values compareWithZero(Builder &b, NonzeroOp op) {
  if (dtypeOf(op.getInput()) == DType::Bool)
    return decline("it is on bools already");
  return b.remake(op, b.binary(Binary::NotEqual, op.getInput(), 0.0));
}

/// Rearranges the strings' positions, and then gathers them from a vector.
Values moveStringsByPosition(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  if (dtypeOf(x) != DType::String || (isa<GatherOp>(op) && rankOf(x) == 1))
    return decline("it is not on strings, or gathers from a vector");
  Values results =
      remakeOn(b, op, [&](Value) { return b.reshape(countTo(b, countOf(b, x)), b.shape(x)); });
  for (Value &result : results)
    result = b.gather(flatten(b, x), result);
  return results;
}

Values reverseOneAtATime(Builder &b, ReverseOp op) {
  const int64_t count = hasRank(op.getAxes()) ? elementCount(shapeOf(op.getAxes())) : kDynamic;
  if (count == kDynamic || shapeOf(op.getAxes()) == Shape{1})
    return decline("it has one axis, or an unknown number");
  Value x = op.getInput();
  for (int64_t i = 0; i < count; ++i)
    x = b.make<ReverseOp>(x, b.slice(flatten(b, op.getAxes()), 0, i, 1));
  return x;
}

Values squeezeByReshape(Builder &b, SqueezeOp op) {
  const Shape dropped = resolveAxes(op.getAxes(), rankOf(op.getInput()));
  const auto kept = llvm::filter_to_vector(iota(0, rankOf(op.getInput())), [&](int64_t axis) {
    return !llvm::is_contained(dropped, axis);
  });
  return b.reshape(op.getInput(), b.dims(op.getInput(), kept));
}

Values unstackBySplit(Builder &b, UnstackOp op) {
  Values parts = b.makeSeveral<SplitOp>(op->getNumResults(), op.getInput(), Value(), op.getAxis());
  for (Value &part : parts)
    part = b.squeeze(part, op.getAxis());
  return parts;
}

Values tileByGather(Builder &b, TileOp op) {
  Value x = op.getInput();
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    const Value times = elementOf(b, op.getMultiples(), axis);
    const Value length = b.dim(x, axis);
    if (uniformValue(times) != 1)
      x = b.gather(
          x, b.binary(Binary::FloorMod, countTo(b, b.mul(length, times)), b.max(length, 1)), axis);
  }
  return x;
}

Values splitBySizes(Builder &b, SplitOp op) {
  if (op.getSizes())
    return decline("it has sizes already");
  const int64_t count = op->getNumResults();
  const Value size = b.div(b.dim(op.getInput(), op.getAxis()), b.index(count));
  return b.remake(op, {op.getInput(), b.broadcastTo(size, b.ints(count))});
}

/// Where a kernel lacks the dtype, an image of positions is resized and then gathered from.
Values resizeByPosition(Builder &b, ResizeOp op) {
  const Value x = op.getInput();
  if (op.getKind() != Interpolation::Nearest || dtypeOf(x) == DType::F32)
    return decline("it is bilinear, or float32");
  auto along = [&](Value image, int64_t axis) {
    const Value line = b.mergeAxes(b.cast(countTo(b, b.dim(x, axis)), DType::F32), {0, 1, 0, 0});
    const Value taken =
        b.remake(op, {line, sizes(b, {elementOf(b, op.getSize(), axis - 1), 1})})[0];
    return b.gather(image, b.cast(flatten(b, taken), DType::I32), axis);
  };
  return along(along(x, 1), 2);
}

Values decomposeSpaceToBatch(Builder &b, SpaceToBatchOp op) {
  const Value block = op.getBlock();
  const int64_t count = dimOf(block, 0);
  const int64_t rank = rankOf(op);
  const Value amounts = b.pad(op.getAmounts(), {1, rank - 1 - count, 0, 0});
  const Value x = b.make<PadOp>(op.getInput(), amounts, b.scalar(dtypeOf(op), 0));
  const Value blocks = b.div(sizesOf(b, x, 1, count + 1), block);
  const Value rest = sizesOf(b, x, count + 1);
  const Value split = b.reshape(
      x, sizes(b, {b.dims(x, 0), b.stack({blocks, block}, 1), b.reduce(Reduction::Prod, rest, 0)}));
  const Value batch = b.mul(b.dim(x, 0), b.reduce(Reduction::Prod, block, 0));
  return b.reshape(b.transpose(split, kernels::blocksFirst(count)),
                   sizes(b, {batch, blocks, rest}));
}

Values decomposeBatchToSpace(Builder &b, BatchToSpaceOp op) {
  const Value x = op.getInput();
  const Value block = op.getBlock();
  const int64_t count = dimOf(block, 0);
  const Value batch = b.div(b.dim(x, 0), b.reduce(Reduction::Prod, block, 0));
  const Value blocks = sizesOf(b, x, 1, count + 1);
  const Value rest = sizesOf(b, x, count + 1);
  const Value split =
      b.reshape(x, sizes(b, {block, batch, blocks, b.reduce(Reduction::Prod, rest, 0)}));
  const Value shape = sizes(b, {batch, b.mul(blocks, block), rest});
  const Value whole =
      b.reshape(b.transpose(split, inversePermutation(kernels::blocksFirst(count))), shape);
  const Value crops = b.pad(op.getCrops(), {1, rankOf(x) - 1 - count, 0, 0});
  return b.make<SliceOp>(whole, b.gather(crops, b.index(0), 1),
                         b.sub(shape, b.reduce(Reduction::Sum, crops, 1)));
}

Values decomposeSpaceToDepth(Builder &b, SpaceToDepthOp op) {
  const Value x = op.getInput();
  const int64_t block = op.getBlock();
  auto over = [&](int64_t axis) { return b.div(b.dim(x, axis), b.index(block)); };
  auto times = [&](int64_t factor) { return b.mul(b.dim(x, 3), b.index(factor)); };
  const Value view = b.reshape(x, sizes(b, {-1, block, over(2), times(block)}));
  return b.reshape(b.transpose(view, {0, 2, 1, 3}),
                   sizes(b, {b.dim(x, 0), over(1), over(2), times(block * block)}));
}

Values decomposeDepthToSpace(Builder &b, DepthToSpaceOp op) {
  const Value x = op.getInput();
  const int64_t block = op.getBlock();
  auto times = [&](int64_t axis) { return b.mul(b.dim(x, axis), b.index(block)); };
  auto over = [&](int64_t divisor) { return b.div(b.dim(x, 3), b.index(divisor)); };
  const Value view = b.reshape(x, sizes(b, {-1, b.dim(x, 2), block, over(block)}));
  return b.reshape(b.transpose(view, {0, 2, 1, 3}),
                   sizes(b, {b.dim(x, 0), times(1), times(2), over(block * block)}));
}

} // namespace

void addIndexDecompositions(Rules &rules) {
  rules.add<guardIndices<GatherOp>>();
  rules.add<guardIndices<GatherNdOp>>();
  rules.addFor<moveStringsByPosition, GatherOp, TransposeOp, ReverseOp, SplitOp, UnstackOp,
               BroadcastToOp, MirrorPadOp>();
  rules.add<decomposeScatter>();
  rules.add<sumSegmentsByScatter>();
  rules.add<uniqueByComparing>();
  rules.add<compareWithZero>();
  rules.add<reverseOneAtATime>();
  rules.add<squeezeByReshape>();
  rules.add<unstackBySplit>();
  rules.add<splitBySizes>();
  rules.add<tileByGather>();
  rules.add<resizeByPosition>();
  rules.add<decomposeSpaceToBatch>();
  rules.add<decomposeBatchToSpace>();
  rules.add<decomposeSpaceToDepth>();
  rules.add<decomposeDepthToSpace>();
}

} // namespace lathe::nn
