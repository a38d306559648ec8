// Ops that join, repeat, pad and turn tensors.
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values partsOf(Call &c) {
  Values parts = c.tensors("tensors");
  LATHE_REQUIRE(!parts.empty() && !llvm::is_contained(parts, nullptr), "it has no tensors");
  for (Value &part : parts)
    part = c.b.cast(part, c.declared().dtype);
  return parts;
}

Values lowerCat(Call &c) {
  Values parts = partsOf(c);
  const int64_t axis = c.integer("dim", 0);
  // An empty vector goes with any rank.
  const Value first = parts[0];
  llvm::erase_if(parts, [](Value part) { return shapeOf(part) == Shape{0}; });
  return parts.empty() ? first : c.b.concat(parts, resolveAxis(axis, rankOf(parts[0])));
}

Values joinAfter(Call &c, int64_t axis, function_ref<Value(Value)> prepare) {
  const auto parts = llvm::map_to_vector(partsOf(c), prepare);
  return c.b.concat(parts, std::min(axis, rankOf(parts[0]) - 1));
}

Values gridOf(Builder &b, ValueRange vectors, bool swapsFirstTwo) {
  Values lines;
  for (auto [i, vector] : llvm::enumerate(vectors)) {
    const size_t axis = swapsFirstTwo && i < 2 && vectors.size() > 1 ? 1 - i : i;
    lines.push_back(
        alongAxis(b, vector, static_cast<int64_t>(axis), static_cast<int64_t>(vectors.size())));
  }
  const Value shape = broadcastShapeOf(b, lines);
  for (Value &line : lines)
    line = b.broadcastTo(line, shape);
  return lines;
}

Values lowerBlockDiagonal(Call &c) {
  Builder &b = c.b;
  Value whole;
  for (const Value part : partsOf(c)) {
    const Value block = withRank(b, part, 2);
    whole = whole ? b.concat({padAlong(b, whole, 1, int64_t{0}, b.dim(block, 1)),
                              padAlong(b, block, 1, b.dim(whole, 1), int64_t{0})},
                             0)
                  : block;
  }
  return whole;
}

Values lowerTile(Call &c) {
  const Value times = c.shape(c.has("repeats") ? "repeats" : "dims");
  const Value x = withRank(c.b, c.self(), dimOf(times, 0));
  return rankOf(x) == 0 ? x
                        : c.b.make<TileOp>(x, padAlong(c.b, times, 0, rankOf(x) - dimOf(times, 0),
                                                       int64_t{0}, 1));
}

/// Each position, as often as `counts` says.
Value repeatedPositions(Builder &b, Value counts, Value total) {
  const Value ends = b.make<CumulativeSumOp>(counts, b.index(0), false, false);
  return rowIdsOf(b, padAlong(b, ends, 0, 1, int64_t{0}),
                  total ? total : b.reduce(Reduction::Sum, counts, 0));
}

Values lowerRepeatInterleave(Call &c) {
  Builder &b = c.b;
  const Value total = c.has("output_size") ? c.size("output_size").value : Value();
  const Value counts = narrowInts(b, c.tensor("repeats"));
  if (!c.has("self"))
    return repeatedPositions(b, counts, total);
  const int64_t axis = c.axis("dim", 0);
  const Value x = c.has("dim") ? c.rows().value : flatten(b, c.self());
  if (elementCount(shapeOf(counts)) != 1)
    return b.gather(x, repeatedPositions(b, counts, total), axis);
  const Value spread =
      b.broadcastTo(b.expandDims(x, axis + 1),
                    sizes(b, {sizesOf(b, x, 0, axis + 1), counts, sizesOf(b, x, axis + 1)}));
  return b.mergeAxes(spread, concatDims({Shape(axis, 1), 2, Shape(rankOf(x) - axis - 1, 1)}));
}

Value flip(Builder &b, Value x, Dims axes) {
  return axes.empty() || rankOf(x) == 0
             ? x
             : b.make<ReverseOp>(x, b.ints(resolveAxes(axes, rankOf(x))));
}

Values lowerRoll(Call &c) {
  Builder &b = c.b;
  const Shape axes = c.ints("dims");
  const Value shifts = c.shape("shifts");
  Value x = axes.empty() ? flatten(b, c.self()) : c.rows().value;
  for (int64_t i = 0; const int64_t axis : axes.empty() ? Shape{0} : axes) {
    const Value length = b.dim(x, axis);
    const Value cut =
        b.binary(Binary::FloorMod, negate(b, elementOf(b, shifts, i++)), b.max(length, 1));
    if (uniformValue(cut) != 0)
      x = b.concat({sliceAlong(b, x, axis, cut, -1), sliceAlong(b, x, axis, int64_t{0}, cut)},
                   resolveAxis(axis, rankOf(x)));
  }
  return b.reshape(x, b.shape(c.self()));
}

Values lowerRot90(Call &c) {
  const Shape axes = c.ints("dims", {0, 1});
  LATHE_REQUIRE(axes.size() == 2, "it needs two axes");
  const int64_t turns = c.integer("k", 1) & 3;
  if (turns % 2 == 0)
    return flip(c.b, c.self(), turns == 0 ? Shape() : axes);
  Shape order = iota(0, rankOf(c.self()));
  std::swap(order[resolveAxis(axes[0], rankOf(c.self()))],
            order[resolveAxis(axes[1], rankOf(c.self()))]);
  return c.b.transpose(flip(c.b, c.self(), axes[turns == 1 ? 1 : 0]), order);
}

/// The amounts start with the last axis.
Values pad(Call &c, PadMode mode) {
  Builder &b = c.b;
  const Value given = c.shape(c.has("pad") ? "pad" : "padding");
  const int64_t count = dimOf(given, 0);
  LATHE_REQUIRE(count % 2 == 0 && count <= 2 * rankOf(c.self()), "its amounts do not suit ",
                specOf(c.self().value));
  SmallVector<Size> amounts(2 * rankOf(c.self()) - count, 0);
  for (int64_t i = count - 2; i >= 0; i -= 2)
    amounts.push_back(b.slice(given, 0, i, 2));
  const Value value = c.operand("value", dtypeOf(c.self().value), 0);
  const Value all = sizes(b, amounts);
  if (count == 0 || mode == PadMode::Constant || mode == PadMode::Wrap)
    return count == 0 ? c.self().value : padOrCrop(b, c.self(), all, mode, value);
  // What is cropped on one side is still there to be repeated on the other.
  return padOrCrop(b, padOrCrop(b, c.self(), b.max(all, 0.0), mode), b.min(all, 0.0));
}

Values lowerPad(Call &c) {
  constexpr std::array<StringRef, 4> kModes{"constant", "reflect", "replicate", "circular"};
  const auto *mode = llvm::find(kModes, c.text("mode", kModes[0]));
  LATHE_REQUIRE(mode != kModes.end(), "its mode is not supported");
  return pad(c, static_cast<PadMode>(mode - kModes.begin()));
}

} // namespace

void addJoiningOps(Operators &rows) {
  rows.add("cat concat concatenate", lowerCat);
  rows.add("stack", [](Call &c) -> Values {
    const Values parts = partsOf(c);
    return c.b.stack(parts, resolveAxis(c.integer("dim", 0), rankOf(parts[0]) + 1));
  });
  rows.add("hstack",
           [](Call &c) { return joinAfter(c, 1, [&](Value x) { return withRank(c.b, x, 1); }); });
  rows.add("vstack row_stack",
           [](Call &c) { return joinAfter(c, 0, [&](Value x) { return withRank(c.b, x, 2); }); });
  rows.add("column_stack", [](Call &c) {
    return joinAfter(c, 1, [&](Value x) { return withTrailingAxes(c.b, x, 2); });
  });
  rows.add("dstack", [](Call &c) {
    return joinAfter(c, 2, [&](Value x) { return withTrailingAxes(c.b, withRank(c.b, x, 2), 3); });
  });
  rows.add("broadcast_tensors", [](Call &c) {
    Values all = c.tensors("tensors");
    const Value shape = broadcastShapeOf(c.b, all);
    for (Value &x : all)
      x = c.b.broadcastTo(x, shape);
    return all;
  });
  rows.add("meshgrid", [](Call &c) { return gridOf(c.b, partsOf(c), c.text("indexing") == "xy"); });
  rows.add("cartesian_prod", [](Call &c) -> Values {
    const Values grid = gridOf(c.b, partsOf(c), false);
    return grid.size() == 1 ? grid[0] : c.b.mergeAxes(c.b.stack(grid, -1), {std::ssize(grid), 1});
  });
  rows.add("block_diag", lowerBlockDiagonal);
  rows.add("repeat tile", lowerTile);
  rows.add("repeat_interleave", lowerRepeatInterleave);
  rows.add("flip", [](Call &c) -> Values { return flip(c.b, c.self(), c.ints("dims")); });
  rows.add("flipud", [](Call &c) -> Values { return flip(c.b, c.self(), 0); });
  rows.add("fliplr", [](Call &c) -> Values { return flip(c.b, c.self(), 1); });
  rows.add("roll", lowerRoll);
  rows.add("rot90", lowerRot90);
  rows.add("pad constant_pad_nd", lowerPad);
  rows.add("reflection_pad1d reflection_pad2d reflection_pad3d",
           [](Call &c) { return pad(c, PadMode::Reflect); });
  rows.add("replication_pad1d replication_pad2d replication_pad3d",
           [](Call &c) { return pad(c, PadMode::Edge); });
  rows.add("tril",
           [](Call &c) -> Values { return triangle(c.b, c.self(), c.size("diagonal", 0), false); });
  rows.add("triu",
           [](Call &c) -> Values { return triangle(c.b, c.self(), c.size("diagonal", 0), true); });
  rows.add("diag_embed", [](Call &c) -> Values {
    return embedDiagonal(c.b, c.self(), c.integer("offset", 0), c.integer("dim1", -2),
                         c.integer("dim2", -1));
  });
  rows.add("diagflat", [](Call &c) -> Values {
    return embedDiagonal(c.b, flatten(c.b, c.self()), c.integer("offset", 0), 0, 1);
  });
  rows.add("diag", [](Call &c) -> Values {
    return (rankOf(c.self()) == 1 ? embedDiagonal : diagonalOf)(c.b, c.self(),
                                                                c.integer("diagonal", 0), 0, 1);
  });
}

} // namespace lathe::torch
