// Ops that read or write at computed positions.
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

using llvm::is_contained;

/// Indices as int32, first brought into a range that int32 holds.
Expr asPositions(Builder &b, Value indices) {
  const DType dtype = dtypeOf(indices);
  LATHE_REQUIRE(isInteger(dtype), "indices must be integers, not ", dtype);
  Expr wide(b, indices);
  if (sizeOf(dtype) == 8 || dtype == DType::U32)
    wide = clamp(wide, isSigned(dtype) ? -1 : 0, INT32_MAX);
  return wide.as(DType::I32);
}

Value startsOf(Builder &b, const Node &n, size_t first) {
  Values starts;
  for (const Value start : n.range(first))
    starts.push_back(asPositions(b, start));
  return starts.empty() ? b.ints({}) : b.stack(starts, 0);
}

Values lowerDynamicSlice(Builder &b, Node &n) {
  const Value sizes = b.ints(n.ints("sizes"));
  return b.make<SliceOp>(
      n[0], clamp(Expr(b, startsOf(b, n, 1)), 0.0, b.sub(b.shape(n[0]), sizes)).value, sizes);
}

/// What gather and scatter share: a window of the operand at each index vector.
///
/// The *indexed* axes are those along which windows move or are partial. The windows as one tensor,
/// [batch..., indexed..., whole...], are what nn's gather_nd and scatter_nd work with.
class Windows {
public:
  struct Numbers {
    Shape windowDims, droppedDims, indexMap, operandBatching, indexBatching;
  };

  Windows(Builder &b, const Node &n, Value operand, Value indices, Numbers numbers)
      : b(b), operand(operand), numbers(std::move(numbers)),
        vectorAxis(n.integer("index_vector_dim", 0)), clips(n.flag(kClipsWindows)) {
    const bool implicit = vectorAxis == rankOf(indices);
    vectors = implicit ? b.expandDims(indices, -1) : b.moveAxis(indices, vectorAxis, -1);
    batchRank = rankOf(vectors) - 1;
    const int64_t rank = rankOf(operand);
    const Shape dropped =
        resolveAxes(concatDims({this->numbers.droppedDims, this->numbers.operandBatching}), rank);
    kept = llvm::filter_to_vector<6>(iota(0, rank),
                                     [&](int64_t axis) { return !is_contained(dropped, axis); });
    LATHE_REQUIRE(kept.size() == this->numbers.windowDims.size() &&
                      dimOf(vectors, -1) == this->numbers.indexMap.size() &&
                      this->numbers.operandBatching.size() == this->numbers.indexBatching.size() &&
                      resolveAxes(this->numbers.windowDims, outerRank()) ==
                          this->numbers.windowDims,
                  "its dimension numbers do not suit its operands");
  }

  /// The operand's axes that a window keeps.
  Shape kept;

  void setSizes(Dims windowSizes, bool isGather = false) {
    sizes = Shape(windowSizes);
    LATHE_REQUIRE(sizes.size() == rankOf(operand), "its window ", show(sizes), " does not suit ",
                  specOf(operand));
    for (int64_t axis = 0; axis < rankOf(operand); ++axis) {
      const bool isWhole =
          sizes[axis] == dimOf(operand, axis) && is_contained(kept, axis) &&
          (!is_contained(numbers.indexMap, axis) || (isGather && sizes[axis] == kDynamic));
      (isWhole ? whole : indexed).push_back(axis);
    }
  }

  [[nodiscard]] Value gather() const {
    Value windows;
    if (indexed.size() == 1 && !is_contained(kept, indexed[0]) && numbers.indexMap == indexed) {
      const Value taken =
          b.make<GatherOp>(operand, b.squeeze(vectors, -1), indexed[0], 0, OutOfRange::Clamp);
      const Shape batch = iota(indexed[0], indexed[0] + batchRank);
      windows = b.transpose(taken, concatDims({batch, iota(0, indexed[0]),
                                               iota(indexed[0] + batchRank, rankOf(taken))}));
    } else {
      windows = b.make<GatherNdOp>(b.transpose(operand, concatDims({indexed, whole})), tuples(true),
                                   OutOfRange::Error);
    }
    return b.transpose(windows, inversePermutation(placesInOuter()));
  }

  /// A window that does not fit is skipped whole, unless it is clipped.
  [[nodiscard]] Value scatter(Value updates, std::optional<Binary> combine) const {
    const Shape order = concatDims({indexed, whole});
    const Value updated = b.make<ScatterNdOp>(
        b.transpose(operand, order), tuples(false), b.transpose(updates, placesInOuter()),
        OutOfRange::Zero, combine ? b.ops.getStringAttr(kindName(*combine)) : nullptr);
    return b.transpose(updated, inversePermutation(order));
  }

private:
  [[nodiscard]] int64_t outerRank() const { return batchRank + static_cast<int64_t>(kept.size()); }

  /// For each axis of the windows as one tensor, its place in a gather's result or a scatter's
  /// updates.
  [[nodiscard]] Shape placesInOuter() const {
    Shape places = llvm::filter_to_vector<6>(iota(0, outerRank()), [&](int64_t axis) {
      return !is_contained(numbers.windowDims, axis);
    });
    for (const int64_t axis : concatDims({indexed, whole}))
      if (is_contained(kept, axis))
        places.push_back(numbers.windowDims[llvm::find(kept, axis) - kept.begin()]);
    return places;
  }

  [[nodiscard]] Expr startAlong(int64_t axis, bool clamps) const {
    if (const auto *batching = llvm::find(numbers.operandBatching, axis);
        batching != numbers.operandBatching.end()) {
      const int64_t source = numbers.indexBatching[batching - numbers.operandBatching.begin()];
      return {b, positionsAlong(b, b.squeeze(b.slice(vectors, -1, 0, 1), -1),
                                source - (source > vectorAxis))};
    }
    const auto *mapped = llvm::find(numbers.indexMap, axis);
    if (mapped == numbers.indexMap.end())
      return {b, b.index(0)};
    const Expr start =
        asPositions(b, b.squeeze(b.slice(vectors, -1, mapped - numbers.indexMap.begin(), 1), -1));
    const Expr last = Expr(b, b.dim(operand, axis)) - static_cast<double>(sizes[axis]);
    if (clamps)
      return clamp(start, 0.0, last);
    return clips || sizes[axis] == 1
               ? start
               : ((start >= 0) & (start <= last)).choose(start, -static_cast<double>(sizes[axis]));
  }

  /// [batch..., the indexed axes that are kept..., one position for each indexed axis]
  [[nodiscard]] Value tuples(bool clamps) const {
    const Shape spanned =
        llvm::filter_to_vector<6>(indexed, [&](int64_t axis) { return is_contained(kept, axis); });
    const Value shape =
        b.concat({sizesOf(b, vectors, 0, batchRank), b.ints(permute(sizes, spanned))}, 0);
    if (indexed.empty())
      return b.fill(b.concat({shape, b.ints(0)}, 0), DType::I32, 0);
    Values positions;
    for (const int64_t axis : indexed) {
      Expr position = startAlong(axis, clamps);
      for (const int64_t other : spanned)
        position = other == axis ? position.expand(-1) + upTo(b, b.index(sizes[axis]))
                                 : position.expand(-1);
      positions.push_back(b.broadcastTo(position, shape));
    }
    return b.stack(positions, -1);
  }

  Builder &b;
  Value operand;
  Numbers numbers;
  int64_t vectorAxis;
  bool clips;
  /// The index vectors along the last axis.
  Value vectors;
  int64_t batchRank;
  Shape sizes, indexed, whole;
};

Shape axes(const Node &n, StringRef name) { return n.ints(name, Shape()); }

Values lowerWindowGather(Builder &b, Node &n) {
  Windows::Numbers numbers{axes(n, "offset_dims"), axes(n, "collapsed_slice_dims"),
                           axes(n, "start_index_map"), axes(n, "operand_batching_dims"),
                           axes(n, "start_indices_batching_dims")};
  const int64_t rank = rankOf(n[0]);
  const Value extents = n.optional(2) ? b.asInts(n[2]) : b.ints(n.ints("sizes"));
  Shape window = Fact(extents).ints(rank, "its window");
  Value x = n[0];
  // An axis of dynamic extent is cut to it first, and is then taken whole.
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (window[axis] != kDynamic)
      continue;
    const Value size = elementOf(b, extents, axis);
    Value start = b.index(0);
    if (const auto *mapped = llvm::find(numbers.indexMap, axis); mapped != numbers.indexMap.end()) {
      LATHE_REQUIRE(elementCount(shapeOf(n[1])) == std::ssize(numbers.indexMap),
                    "its window's sizes must be known; fix them with --input-shape");
      start =
          clamp(asPositions(b, elementOf(b, flatten(b, n[1]), mapped - numbers.indexMap.begin())),
                0.0, b.sub(b.dim(x, axis), size));
    }
    x = sliceAlong(b, x, axis, start, size);
    window[axis] = dimOf(x, axis);
  }
  Windows windows(b, n, x, n[1], std::move(numbers));
  windows.setSizes(window, true);
  return windows.gather();
}

Values lowerScatter(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() == 3 && n.op->getNumRegions() == 1 &&
                    n.op->getRegion(0).getNumArguments() == 2,
                "scattering into several tensors at once is not supported");
  const Shape windowDims = axes(n, "update_window_dims");
  Windows windows(b, n, n[0], n[1],
                  {windowDims, axes(n, "inserted_window_dims"),
                   axes(n, "scatter_dims_to_operand_dims"), axes(n, "input_batching_dims"),
                   axes(n, "scatter_indices_batching_dims")});
  Shape sizes(rankOf(n[0]), 1);
  for (auto [axis, updateAxis] : llvm::zip(windows.kept, windowDims))
    sizes[axis] = dimOf(n[2], updateAxis);
  windows.setSizes(sizes);

  mlir::Block &body = n.op->getRegion(0).front();
  const std::optional<Binary> combine = combinerOf(n);
  if (llvm::equal(body.back().getOperands(), body.getArguments().drop_front()) ||
      (combine && !isComplex(dtypeOf(n[0]))) || combine == Binary::Add)
    return windows.scatter(n[2], combine);
  if (body.getOperations().size() == 2 &&
      llvm::equal(body.front().getOperands(), body.getArguments()) &&
      llvm::equal(body.back().getOperands(), body.front().getResults())) {
    const StringRef name = body.front().getName().stripDialect();
    if (name == "subtract" || name == "divide")
      return windows.scatter(n[2], name == "subtract" ? Binary::Sub : Binary::Div);
  }
  LATHE_REQUIRE(n.flag("unique_indices"),
                "this way of combining updates is supported only for unique indices");
  return windows.scatter(
      b.broadcastTo(apply(b, n, 0, Values{windows.gather(), n[2]}).front(), b.shape(n[2])),
      std::nullopt);
}

} // namespace

void addIndexingOps(Lowerings &rows) {
  rows["dynamic_slice"] = lowerDynamicSlice;
  rows["dynamic_update_slice"] = [](Builder &b, Node &n) -> Values {
    return b.make<UpdateSliceOp>(n[0], n[1], startsOf(b, n, 2));
  };
  rows["gather"] = rows["dynamic_gather"] = lowerWindowGather;
  rows["scatter"] = lowerScatter;
}

} // namespace lathe::hlo
