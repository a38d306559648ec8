// Gathers, scatters and searches.
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Detection.h"
#include "Import/Layers/Axes.h"
#include "Import/Onnx/Operators.h"
#include "Import/Positions.h"

namespace lathe::onnx {
namespace {

using namespace nn;

/// `scatter` takes the tensor, the updates and how to combine them.
Value scatterReducing(Call &c, function_ref<Value(Value, Value, std::optional<Binary>)> scatter) {
  constexpr std::array<std::optional<Binary>, 6> kKinds{std::nullopt, Binary::Add, Binary::Mul,
                                                        Binary::Max,  Binary::Min, Binary::Add};
  const Value combined = scatter(
      c[0], c[2], kKinds[c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"})]);
  if (c.text("reduction", "") != "mean")
    return combined;
  return c.b.binary(isFloat(dtypeOf(combined)) ? Binary::Div : Binary::FloorDiv, combined,
                    scatter(c.b.fillLike(c[0], 1), c.b.fillLike(c[2], 1), Binary::Add));
}

/// Index tuples for the axes from `first` on, none of them negative.
Expr tuplesOf(Call &c, int64_t first) {
  const Expr tuples(c.b, narrowInts(c.b, c[1]));
  const int64_t width = dimOf(tuples, -1);
  LATHE_REQUIRE(width >= 0 && first >= 0 && first + width <= rankOf(c[0]), "its indices ",
                specOf(c[1].value), " do not suit ", specOf(c[0].value));
  return (tuples < 0).choose(c.b.add(tuples, sizesOf(c.b, c[0], first, first + width)), tuples);
}

Values lowerGatherNd(Call &c) {
  Builder &b = c.b;
  const int64_t batch = c.integer("batch_dims", 0);
  const Value tuples = tuplesOf(c, batch);
  const int64_t width = dimOf(tuples, -1);
  if (batch == 0)
    return b.make<GatherNdOp>(c[0].value, tuples, OutOfRange::Error);
  const Value rows = b.mergeAxes(
      c[0], concatDims({Shape(batch, 1), width, Shape(rankOf(c[0]) - batch - width, 1)}));
  return b.gather(rows, flatPositions(b, tuples, sizesOf(b, c[0], batch, batch + width)), batch,
                  batch);
}

Values lowerTensorScatter(Call &c) {
  Builder &b = c.b;
  const int64_t axis = resolveAxis(c.integer("axis", -2), rankOf(c[0]));
  const bool isCircular = c.choice("mode", {"linear", "circular"}) == 1;
  const Value starts = c.optional(2) ? narrowInts(b, c[2]) : b.ints(0);
  if (!isCircular && dimOf(starts, 0) == 1) {
    SmallVector<Size> corner(rankOf(c[0]), 0);
    corner[axis] = starts;
    return b.make<UpdateSliceOp>(c[0].value, c[1].value, sizes(b, corner));
  }
  Value places = b.add(alongAxis(b, starts, 0, rankOf(c[0])), positionsAlong(b, c[1], axis));
  if (isCircular)
    places = b.binary(Binary::FloorMod, places, b.dim(c[0], axis));
  return scatterAlong(b, c[0], b.broadcastTo(places, b.shape(c[1])), c[1], axis);
}

Values lowerOneHot(Call &c) {
  Builder &b = c.b;
  const Value depth = b.reshape(c[1].as(DType::I32), Dims());
  const Expr indices = c[0].as(DType::I32);
  Node other(c.node.op,
             {(indices < 0).choose(b.add(indices, depth), indices), depth, elementOf(b, c[2], 1),
              elementOf(b, c[2], 0)},
             c.node.importer);
  c.has("axis");
  return nn::lowerOneHot(b, other);
}

Values lowerReverseSequence(Call &c) {
  return reverseSequence(c.b, c[0], c[1], c.integer("batch_axis", 1), c.integer("time_axis", 0));
}

Values lowerTopK(Call &c) {
  c.has("sorted");
  const Value count = c.optional(1) ? c.b.reshape(c[1], Dims()) : c.b.index(c.integer("k"));
  const Values best = sortAlong(c.b, c[0], c.integer("axis", -1), c.flag("largest", true), count);
  return {best[0], c.b.cast(best[1], DType::I64)};
}

Values lowerUnique(Call &c) {
  const Distinct found = distinctAlong(
      c.b, c.has("axis") ? c[0].value : flatten(c.b, c[0]),
      c.has("axis") ? resolveAxis(c.integer("axis"), rankOf(c[0])) : 0, c.flag("sorted", true));
  return {found.values, c.b.cast(found.firsts, DType::I64), c.b.cast(found.places, DType::I64),
          c.b.cast(found.counts, DType::I64)};
}

/// Rows of batch, class and box, from boxes [batch, count, 4] and scores [batch, classes, count].
Values lowerSuppression(Call &c) {
  Builder &b = c.b;
  const int64_t batch = dimOf(c[1], 0);
  const int64_t classes = dimOf(c[1], 1);
  LATHE_REQUIRE(batch > 0 && classes > 0 && multiplyDims(batch, classes) <= 1 << 12,
                "its batch size and its classes must be known; fix them with --input-shape");
  const std::optional<double> overlap = c.optional(3) ? uniformValue(c[3]) : 0;
  LATHE_REQUIRE(overlap, "its overlap threshold must be constant");
  Expr boxes = c[0];
  if (c.flag("center_point_box")) {
    const Expr centres = boxes.with(b.slice(boxes, -1, 0, 2));
    const Expr halves = boxes.with(b.slice(boxes, -1, 2, 2)) / 2;
    boxes = boxes.with(b.concat({centres - halves, centres + halves}, -1));
  }
  const Value most = c.optional(2) ? b.reshape(narrowBounds(b, c[2]), Dims()) : b.index(0);
  const Value limit = clamp(b, most, 0.0, b.dim(boxes, 1));
  const Value lowest = c.optional(4) ? b.reshape(c[4], Dims()) : b.scalar(DType::F32, -kInfinity);
  Values rows;
  for (int64_t i = 0; i < batch * classes; ++i) {
    const int64_t image = i / classes;
    const auto [positions, count] = suppressOnce(
        b, elementOf(b, boxes, image), elementOf(b, elementOf(b, c[1], image), i % classes), limit,
        std::min(static_cast<float>(*overlap), std::nextafter(1.0F, 0.0F)), lowest);
    // Rows past the count are marked, so that only the last op has a size that depends on data.
    const Value marked = b.select(b.less(countTo(b, limit), count), positions, -1.0);
    rows.push_back(b.stack({b.fillLike(marked, static_cast<double>(image)),
                            b.fillLike(marked, static_cast<double>(i % classes)), marked},
                           1));
  }
  const Value all = b.concat(rows, 0);
  const Value kept = b.make<NonzeroOp>((Expr(b, takeOne(b, all, 1, b.index(2))) >= 0).value);
  return b.cast(b.gather(all, flatten(b, kept)), DType::I64);
}

} // namespace

void addIndexingOps(Operators &rows) {
  rows.add("Gather", [](Call &c) -> Values {
    const int64_t axis = resolveAxis(c.integer("axis", 0), rankOf(c[0]));
    // Delegates take a slice more readily.
    if (rankOf(c[1]) == 0 && isConstant(c[1].value) && isFloat(dtypeOf(c[0].value)))
      return takeOne(c.b, c[0], axis, c[1]);
    return c.b.gather(c[0], wrapIndices(c.b, c[1], c[0], axis), axis);
  });
  rows.add("GatherElements", [](Call &c) -> Values {
    const int64_t axis = c.integer("axis", 0);
    return takeAlong(c.b, c[0], wrapIndices(c.b, c[1], c[0], axis), axis);
  });
  rows.add("GatherND", lowerGatherNd);
  rows.add("Scatter ScatterElements", [](Call &c) -> Values {
    const int64_t axis = c.integer("axis", 0);
    return scatterReducing(c, [&](Value x, Value updates, std::optional<Binary> combine) {
      return scatterAlong(c.b, x, wrapIndices(c.b, c[1], x, axis), updates, axis, combine);
    });
  });
  rows.add("ScatterND", [](Call &c) -> Values {
    return scatterReducing(c, [&](Value x, Value updates, std::optional<Binary> combine) {
      return scatterTuples(c.b, x, tuplesOf(c, 0), updates, combine);
    });
  });
  rows.add("TensorScatter", lowerTensorScatter);
  rows.add("OneHot", lowerOneHot);
  rows.add("ReverseSequence", lowerReverseSequence);
  rows.add("Trilu com.microsoft.Trilu", [](Call &c) -> Values {
    return triangle(c.b, c[0], c.optional(1) ? c.b.reshape(c[1], Dims()) : c.b.index(0),
                    c.flag("upper", true));
  });
  rows.add("EyeLike", [](Call &c) -> Values {
    const Expr diagonals(c.b, c.b.sub(positionsAlong(c.b, c[0], 1), positionsAlong(c.b, c[0], 0)));
    return equal(diagonals, static_cast<double>(c.integer("k", 0)))
        .as(c.dtype("dtype", dtypeOf(c[0].value)));
  });
  rows.add("NonZero", [](Call &c) -> Values {
    return c.b.transpose(c.b.make<NonzeroOp>(c[0].value), {1, 0});
  });
  rows.add("Compress", [](Call &c) -> Values {
    return c.b.gather(c.has("axis") ? c[0].value : flatten(c.b, c[0]),
                      flatten(c.b, c.b.make<NonzeroOp>(c[1].value)), c.integer("axis", 0));
  });
  rows.add("TopK", lowerTopK);
  rows.add("Unique", lowerUnique);
  rows.add("NonMaxSuppression", lowerSuppression);
}

} // namespace lathe::onnx
