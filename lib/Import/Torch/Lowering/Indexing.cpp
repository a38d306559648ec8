// Gathers and scatters, and indexing by tensors.
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Torch/Operators.h"
#include "Kernels/Reduce.h"

namespace lathe::torch {
namespace {

using namespace nn;

/// x[indices]. The axes that are indexed are brought together and merged into one.
struct Indexed {
  Indexed(Builder &b, Value x, ValueRange given) {
    Shape axes;
    Values indices;
    for (int64_t axis = 0; const Value index : given) {
      const bool isMask = index && sizeOf(dtypeOf(index)) == 1 && dtypeOf(index) != DType::I8;
      const Value found = isMask ? b.make<NonzeroOp>(index) : Value();
      for (int64_t i = 0; i < (isMask ? rankOf(index) : 1); ++i, ++axis) {
        if (!index)
          continue;
        axes.push_back(resolveAxis(axis, rankOf(x)));
        indices.push_back(isMask ? b.asInts(takeOne(b, found, 1, b.index(i)))
                                 : wrapIndices(b, index, x, axis));
      }
    }
    LATHE_REQUIRE(!axes.empty(), "it has no index");
    // Indexed axes that are apart go first.
    place = axes.back() - axes.front() + 1 == axes.size() ? axes.front() : 0;
    order = llvm::filter_to_vector<6>(
        iota(0, rankOf(x)), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
    order.insert(order.begin() + place, axes.begin(), axes.end());
    moved = b.transpose(x, order);
    merged = b.mergeAxes(moved, concatDims({Shape(place, 1), std::ssize(axes),
                                            Shape(rankOf(x) - place - axes.size(), 1)}));
    for (const auto [axis, index] : llvm::zip(axes, indices))
      positions = positions ? b.add(b.mul(positions, b.dim(x, axis)), index) : index;
  }

  Value moved, merged, positions;
  Shape order;
  int64_t place;
};

/// Sets slices along an axis. `updates` broadcasts to what a gather of `positions` gives.
Value scatterSlices(Builder &b, Value x, int64_t axis, Value positions, Value updates,
                    std::optional<Binary> combine = {}) {
  const Value shape =
      sizes(b, {sizesOf(b, x, 0, axis), b.shape(positions), sizesOf(b, x, axis + 1)});
  while (rankOf(updates) > dimOf(shape, 0))
    updates = b.squeeze(updates, 0);
  const Value rows =
      b.mergeAxes(b.broadcastTo(updates, shape),
                  concatDims({Shape(axis, 1), rankOf(positions), Shape(rankOf(x) - axis - 1, 1)}));
  return b.moveAxis(scatterTuples(b, b.moveAxis(x, axis, 0), b.expandDims(flatten(b, positions), 1),
                                  b.moveAxis(rows, axis, 0), combine),
                    0, axis);
}

std::optional<Binary> sumIf(bool accumulates, DType dtype) {
  return accumulates ? std::optional(dtype == DType::Bool ? Binary::Or : Binary::Add)
                     : std::nullopt;
}

Values lowerIndexPut(Call &c) {
  Builder &b = c.b;
  const Values indices = c.tensors("indices");
  const Expr values = c["values"];
  const std::optional<Binary> combine = sumIf(c.flag("accumulate"), c.working());
  c.ignore({"unsafe"});
  if (const auto masks =
          llvm::filter_to_vector(indices, [](Value index) { return index != nullptr; });
      masks.size() == 1 && dtypeOf(masks[0]) == DType::Bool && elementCount(shapeOf(values)) == 1) {
    const Value mask = withTrailingAxes(
        b, masks[0], rankOf(c.self()) - (llvm::find(indices, masks[0]) - indices.begin()));
    const Value value = b.reshape(values, Dims());
    return b.select(mask, combine ? c.x().apply(*combine, value).value : value, c.x());
  }
  const Indexed indexed(b, c.x(), indices);
  const Value written =
      scatterSlices(b, indexed.merged, indexed.place, indexed.positions, values, combine);
  return b.transpose(b.reshape(written, b.shape(indexed.moved)), inversePermutation(indexed.order));
}

using Scatter = function_ref<Value(Value into, Value updates, std::optional<Binary>)>;

Values reduceInto(Call &c, Value updates, Scatter scatter) {
  Builder &b = c.b;
  const StringRef name = c.text("reduce");
  const Expr x = c.rows().as(c.working());
  const bool isProduct = name == "prod" || name == "multiply";
  const bool isExtreme = name == "amax" || name == "amin";
  LATHE_REQUIRE(isProduct || isExtreme || name == "sum" || name == "add" || name == "mean",
                "its reduction ", quote(name), " is not supported");
  const auto [kind, reduction] = isExtreme
                                     ? (name == "amax" ? std::pair(Binary::Max, Reduction::Max)
                                                       : std::pair(Binary::Min, Reduction::Min))
                                     : (isProduct ? std::pair(Binary::Mul, Reduction::Prod)
                                                  : std::pair(Binary::Add, Reduction::Sum));
  const bool keepsOwn = c.flag("include_self", true);
  const Value start =
      keepsOwn ? x.value : scatter(x, b.constant(kernels::identityOf(reduction, c.working())), {});
  const Expr total = x.with(scatter(start, updates, kind));
  if (name != "mean")
    return total;
  const Expr counts =
      max(x.with(scatter(b.fillLike(x, keepsOwn ? 1 : 0), x.with(1), Binary::Add)), 1);
  return total.apply(isFloat(c.working()) ? Binary::Div : Binary::FloorDiv, counts);
}

Value indexOf(Call &c) { return withRank(c.b, narrowInts(c.b, c.tensor("index")), 1); }

Values lowerScatter(Call &c, std::optional<Binary> combine) {
  const Value updates = c[c.has("src") ? "src" : "value"];
  auto scatter = [&](Value into, Value values, std::optional<Binary> how) {
    return elementCount(shapeOf(indexOf(c))) == 0
               ? into
               : scatterAlong(c.b, into, indexOf(c), values, c.axis(), how);
  };
  return c.has("reduce") ? reduceInto(c, updates, scatter)
                         : scatter(c.rows().as(c.working()), updates, combine);
}

Values lowerIndexWrite(Call &c, Value updates, std::optional<Binary> combine) {
  auto scatter = [&](Value into, Value values, std::optional<Binary> how) {
    return scatterSlices(c.b, into, c.axis(), wrapIndices(c.b, indexOf(c), into, c.axis()), values,
                         how);
  };
  return c.has("reduce") ? reduceInto(c, updates, scatter)
                         : scatter(c.rows().as(c.working()), updates, combine);
}

/// The other axes broadcast.
Values lowerTakeAlong(Call &c) {
  Builder &b = c.b;
  const Value indices = c.tensor("indices");
  if (!c.has("dim"))
    return b.gather(flatten(b, c.self()),
                    wrapIndices(b, flatten(b, indices), flatten(b, c.self()), 0));
  const int64_t axis = c.axis();
  auto fit = [&](Value x, Value other) {
    const Value unit = b.fill(
        sizes(b, {sizesOf(b, other, 0, axis), 1, sizesOf(b, other, axis + 1)}), DType::I32, 0);
    return b.broadcastTo(x, broadcastShapeOf(b, {x, unit}));
  };
  return takeAlong(b, fit(c.self(), indices),
                   fit(wrapIndices(b, indices, c.self(), axis), c.self()), axis);
}

Values lowerMaskedScatter(Call &c) {
  Builder &b = c.b;
  const Value shape = broadcastShapeOf(b, {c.self(), c.tensor("mask")});
  const Expr mask(b, b.broadcastTo(c.tensor("mask"), shape));
  const Value before =
      b.make<CumulativeSumOp>(flatten(b, mask.as(DType::I32)), b.index(0), true, false);
  const Value source = padAlong(b, flatten(b, c.tensor("source")), 0, int64_t{0}, 1);
  return mask.choose(b.reshape(b.gather(source, before), shape), c.self());
}

Values lowerNonzeroStatic(Call &c) {
  Builder &b = c.b;
  const Value flat = flatten(b, c.self().as(DType::Bool).as(DType::I32));
  const Expr totals(b, b.make<CumulativeSumOp>(flat, b.index(0), false, false));
  const Expr places(b, countBefore(b, totals, upTo(b, c.size("size")), Binary::LessEqual));
  const Value tuples = rankOf(c.self()) == 0
                           ? b.fill(sizes(b, {c.size("size").value, 0}), DType::I32, 0)
                           : coordinatesOf(b, places, b.shape(c.self()));
  return (places < places.with(b.dim(flat, 0)))
      .expand(1)
      .choose(b.cast(tuples, DType::I64), c.number("fill_value", -1));
}

Values lowerEmbeddingBag(Call &c) {
  Builder &b = c.b;
  c.ignore({"scale_grad_by_freq", "sparse"});
  const Expr ids(b, narrowInts(b, c.tensor("indices")));
  const Value count = b.dim(ids, 0);
  const Value offsets = narrowInts(b, c.tensor("offsets"));
  const Value splits = c.flag("include_last_offset") ? offsets : sizes(b, {offsets, count});
  const Value bags = b.sub(b.dim(splits, 0), 1);
  const Expr own(b, rowIdsOf(b, splits, count));
  // Only in the public op does a negative index count from the end.
  const bool wraps = c.node.op->getName().stripDialect() == "embedding_bag" && c.has("padding_idx");
  const Value padding = wraps ? wrapIndices(b, c.size("padding_idx"), c.tensor("weight"), 0)
                              : c.size("padding_idx", -1).value;
  const Value bagOf = (equal(ids, padding) | (own >= own.with(bags))).choose(-1.0, own);
  Expr vectors = Expr(b, b.gather(c.tensor("weight"), ids)).as(c.working());
  if (c.has("per_sample_weights"))
    vectors = vectors * c["per_sample_weights"].expand(1);
  const int64_t mode = c.integer("mode", 0);
  const Expr combined(
      b, reduceSegments(b, mode == 2 ? Reduction::Max : Reduction::Sum, vectors, bagOf, bags));
  const Expr members = Expr(b, segmentSizes(b, bagOf, bags)).as(c.working()).expand(1);
  if (mode == 2)
    return (members > 0).choose(combined, 0.0);
  return mode == 1 ? combined / max(members, 1) : combined;
}

} // namespace

void addIndexingOps(Operators &rows) {
  rows.add("index _unsafe_index", [](Call &c) -> Values {
    const Indexed indexed(c.b, c.self(), c.tensors("indices"));
    return c.b.gather(indexed.merged, indexed.positions, indexed.place);
  });
  rows.add("index_put _unsafe_index_put _index_put_impl", lowerIndexPut);
  rows.add("index_select",
           [](Call &c) -> Values { return c.b.gather(c.rows(), indexOf(c), c.axis()); });
  rows.add("index_copy index_reduce", [](Call &c) { return lowerIndexWrite(c, c["source"], {}); });
  rows.add("index_fill", [](Call &c) { return lowerIndexWrite(c, c["value"], {}); });
  rows.add("index_add", [](Call &c) {
    return lowerIndexWrite(c, c.has("alpha") ? c["source"] * c["alpha"] : c["source"],
                           sumIf(true, c.working()));
  });
  rows.add("gather", [](Call &c) -> Values {
    c.ignore({"sparse_grad"});
    return takeAlong(c.b, c.rows(), indexOf(c), c.axis());
  });
  rows.add("take_along_dim", lowerTakeAlong);
  rows.add("scatter scatter_reduce", [](Call &c) { return lowerScatter(c, {}); });
  rows.add("scatter_add", [](Call &c) { return lowerScatter(c, sumIf(true, c.working())); });
  rows.add("take", [](Call &c) -> Values {
    const Value flat = flatten(c.b, c.self());
    return c.b.gather(flat, wrapIndices(c.b, c.tensor("index"), flat, 0));
  });
  rows.add("put", [](Call &c) -> Values {
    Builder &b = c.b;
    const Value flat = flatten(b, c.x());
    return b.reshape(scatterAlong(b, flat, wrapIndices(b, flatten(b, c.tensor("index")), flat, 0),
                                  flatten(b, c["source"]), 0,
                                  sumIf(c.flag("accumulate"), c.working())),
                     b.shape(c.self()));
  });
  rows.add("masked_scatter", lowerMaskedScatter);
  rows.add("masked_select", [](Call &c) -> Values {
    Builder &b = c.b;
    const Value shape = broadcastShapeOf(b, {c.self(), c.tensor("mask")});
    auto flat = [&](Value x) { return flatten(b, b.broadcastTo(x, shape)); };
    return b.gather(flat(c.self()), flatten(b, b.make<NonzeroOp>(flat(c.tensor("mask")))));
  });
  rows.add("nonzero argwhere", [](Call &c) -> Values {
    return c.b.slice(c.b.make<NonzeroOp>(c.rows().value), 1, 0, rankOf(c.self()));
  });
  rows.add("nonzero_numpy", [](Call &c) {
    const Value found = c.b.make<NonzeroOp>(c.rows().value);
    return c.b.makeSeveral<UnstackOp>(rankOf(c.rows()), found, 1);
  });
  rows.add("nonzero_static", lowerNonzeroStatic);
  rows.add("embedding", [](Call &c) -> Values {
    c.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
    return c.b.gather(c.tensor("weight"), c.tensor("indices"));
  });
  rows.add("embedding_renorm", [](Call &c) -> Values {
    const Expr norms = vectorNorm(c.x(), c.real("norm_type"), 1, true);
    const Value ids = wrapIndices(c.b, c.tensor("indices"), c.self(), 0);
    const Expr isUsed = Expr(c.b, segmentSizes(c.b, ids, c.b.dim(c.self(), 0))).expand(1) > 0;
    return c.x() * (isUsed & (norms > c["max_norm"])).choose(c["max_norm"] / (norms + 1e-7), 1);
  });
  rows.add("embedding_bag _embedding_bag _embedding_bag_forward_only", lowerEmbeddingBag);
}

} // namespace lathe::torch
