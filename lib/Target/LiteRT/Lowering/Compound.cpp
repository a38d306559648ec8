// Builtins that have no nn op of their own.
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Import/Lowerings.h"
#include "Import/Positions.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Lowering/Composites.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Activation activation(const Node &n) { return choice<Activation>(n, "fused_activation_function"); }

/// The kernel never divides by less than 1e-6.
Values lowerL2Normalization(Builder &b, Node &n) {
  const Value squares = b.reduce(Reduction::Sum, b.mul(n[0], n[0]), -1, true);
  return b.activate(activation(n), b.div(n[0], b.max(b.unary(Unary::Sqrt, squares), 1e-6)));
}

Values lowerL2Pool(Builder &b, Node &n) {
  const Value mean = b.make<PoolOp>(b.mul(n[0], n[0]), Reduction::Mean,
                                    Shape{n.integer("filter_height"), n.integer("filter_width")},
                                    Shape{n.integer("stride_h"), n.integer("stride_w")},
                                    choice<Padding>(n, "padding"));
  return b.activate(activation(n), b.unary(Unary::Sqrt, mean));
}

Values lowerMatrixDiag(Builder &b, Node &n) {
  const Value places = countTo(b, b.dim(n[0], -1));
  return b.select(b.equal(b.expandDims(places, 1), places), b.expandDims(n[0], -1), 0.0);
}

Values lowerMatrixSetDiag(Builder &b, Node &n) {
  const Value rows = positionsAlong(b, n[0], -2);
  const Value last = b.sub(b.dim(n[1], -1), 1.0);
  const Value column = b.gather(n[1], b.min(b.reshape(rows, {-1, 1}), last), -1);
  return b.select(b.equal(rows, positionsAlong(b, n[0], -1)), column, n[0]);
}

Values lowerSparseToDense(Builder &b, Node &n) {
  const Value tuples = rankOf(n[0]) < 2 ? b.reshape(n[0], {-1, 1}) : n[0];
  return b.make<ScatterNdOp>(b.broadcastTo(b.reshape(n[3], Dims()), n[1]), tuples,
                             b.broadcastTo(n[2], b.dims(tuples, 0)), OutOfRange::Error, nullptr);
}

/// The range is first nudged so that 0 is one of the levels.
Values lowerFakeQuant(Builder &b, Node &n) {
  const int64_t bits = n.integer("num_bits");
  const auto low = static_cast<float>(n.real("min"));
  const auto high = static_cast<float>(n.real("max"));
  LATHE_REQUIRE(bits > 0 && bits < 31 && low < high && !n.flag("narrow_range"),
                "its range or its number of bits is not supported");
  const auto steps = static_cast<float>((1 << bits) - 1);
  const float scale = (high - low) / steps;
  const float zero = std::round(std::clamp(-low / scale, 0.0F, steps));
  const float first = -zero * scale;
  const TrainedGrid grid{b.scalar(DType::F32, scale), b.scalar(DType::F32, zero), (1 << bits) - 1};
  return fakeQuantize(b, n[0], grid, {}, [&](Builder &b, ValueRange in) {
    const Value above = b.sub(clamp(b, in[0], first, (steps - zero) * scale), first);
    return b.add(b.mul(b.unary(Unary::Floor, b.add(b.mul(above, 1 / scale), 0.5)), scale), first);
  });
}

Values lowerBucketize(Builder &b, Node &n) {
  const auto bounds =
      llvm::to_vector_of<double>(n.attribute<mlir::DenseF32ArrayAttr>("boundaries").asArrayRef());
  const DType dtype = dtypeOf(n[0]) == DType::F64 ? DType::F64 : DType::F32;
  const Value table = b.constant(Tensor::ofDoubles(dtype, std::ssize(bounds), bounds));
  const Value below = b.less(b.expandDims(b.cast(n[0], dtype), -1), table);
  return b.reduce(Reduction::Sum, b.cast(logicalNot(b, below), DType::I32), -1);
}

/// Puts `gaps[axis]` copies of `filler` between neighbours.
Value spread(Builder &b, Value x, Dims gaps, Value filler) {
  LATHE_REQUIRE(gaps.size() == rankOf(x), "it needs one spacing for each axis");
  for (auto [axis, gap] : llvm::enumerate(gaps)) {
    const auto at = static_cast<int64_t>(axis);
    if (gap == 0 || dimOf(x, at) == 0)
      continue;
    Shape counts(gaps.size(), 1);
    counts[at] = 2;
    x = b.mergeAxes(padAlong(b, b.expandDims(x, at + 1), at + 1, 0, gap, filler), counts);
    x = sliceAlong(b, x, at, 0, b.sub(b.dim(x, at), static_cast<double>(gap)));
  }
  return x;
}

Values lowerDilate(Builder &b, Node &n) {
  Shape gaps = n.constantInts(1, "the dilations");
  for (int64_t &gap : gaps)
    gap = addDims(gap, -1);
  return spread(b, n[0], gaps, b.reshape(n[2], Dims()));
}

/// Negative amounts crop.
Values lowerInteriorPad(Builder &b, Node &n) {
  const Value filler = b.reshape(n[1], Dims());
  Value x = spread(b, n[0], n.ints("interior_padding"), filler);
  const Shape lows = n.ints("edge_padding_low");
  const Shape highs = n.ints("edge_padding_high");
  LATHE_REQUIRE(lows.size() == rankOf(x) && highs.size() == rankOf(x),
                "it needs two amounts for each axis");
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    const int64_t low = lows[axis];
    const int64_t high = highs[axis];
    const Value size = b.add(b.dim(x, axis), static_cast<double>(addDims(low, high)));
    x = padAlong(b, x, axis, std::max<int64_t>(low, 0), std::max<int64_t>(high, 0), filler);
    x = sliceAlong(b, x, axis, std::max<int64_t>(multiplyDims(low, -1), 0), size);
  }
  return x;
}

/// (x, start, window, strides, dilations). One axis at a time, so the taps add up and do not
/// multiply.
Values lowerReduceWindow(Builder &b, Node &n) {
  constexpr auto kCombiners =
      std::to_array({Binary::Add, Binary::Mul, Binary::Min, Binary::Max, Binary::And, Binary::Or});
  const int64_t function = n.integer("reduce_function");
  LATHE_REQUIRE(function >= 1 && function <= std::ssize(kCombiners), "its reduce_function ",
                function, " is not supported");
  const Binary combine = kCombiners[function - 1];
  const Shape window = n.constantInts(2, "the window");
  const Shape strides = n.constantInts(3, "the strides");
  const Shape dilations = n.constantInts(4, "the dilations");
  Value x = n[0];
  const int64_t rank = rankOf(x);
  for (const Shape &list : {window, strides, dilations})
    LATHE_REQUIRE(std::ssize(list) == rank &&
                      llvm::all_of(list, [](int64_t size) { return size > 0 && size <= 1 << 15; }),
                  "it needs a window, a stride and a dilation from 1 to 32768 for each axis");
  for (int64_t axis = 0; axis < rank; ++axis) {
    Shape starts(rank, 0);
    Shape stops(rank, INT32_MAX);
    Shape steps(rank, 1);
    steps[axis] = strides[axis];
    Value total;
    for (int64_t tap = 0, later = window[axis] - 1; later >= 0; ++tap, --later) {
      starts[axis] = tap * dilations[axis];
      stops[axis] = later == 0 ? INT32_MAX : -later * dilations[axis];
      const Value under = b.make<StridedSliceOp>(x, b.ints(starts), b.ints(stops), b.ints(steps));
      total = total ? b.binary(combine, total, under) : under;
    }
    x = total;
  }
  return b.binary(combine, x, b.reshape(n[1], Dims()));
}

/// (ids, positions, extents, weights, table). The rows whose positions differ only in the last
/// coordinate make one bag: their weighted sum, over 1, the weights' sum or their norm.
Values lowerSparseLookup(Builder &b, Node &n) {
  enum Combiner : uint8_t { kSum, kMean, kNorm };
  const int64_t combiner = n.integer("combiner", kSum);
  LATHE_REQUIRE(combiner >= kSum && combiner <= kNorm, "its combiner ", combiner,
                " is not supported");
  const int64_t axes = dimOf(n[2], 0);
  LATHE_REQUIRE(axes > 0, "the number of its extents must be known");
  const Value extents = b.slice(n[2], 0, 0, axes - 1);
  const Value bags = flatPositions(b, b.slice(n[1], 1, 0, axes - 1), extents);
  auto sum = [&](Value x) {
    return reduceSegments(b, Reduction::Sum, x, bags, b.reduce(Reduction::Prod, extents, 0));
  };
  const Value weights = withTrailingAxes(b, n[3], rankOf(n[4]));
  Value totals = sum(b.mul(b.gather(n[4], n[0]), weights));
  if (combiner != kSum) {
    const Value divisor =
        combiner == kMean ? sum(weights) : b.unary(Unary::Sqrt, sum(b.mul(weights, weights)));
    totals = b.div(totals, b.select(b.equal(sum(b.fillLike(weights, 1)), 0.0), 1.0, divisor));
  }
  return b.reshape(totals, sizes(b, {extents, sizesOf(b, n[4], 1)}));
}

} // namespace

void addCompoundMeanings(Lowerings &rows) {
  rows["add_n"] = lowerAddN;
  rows["bucketize"] = lowerBucketize;
  rows["dilate"] = lowerDilate;
  rows["embedding_lookup_sparse"] = lowerSparseLookup;
  rows["fake_quant"] = lowerFakeQuant;
  rows["l2_normalization"] = lowerL2Normalization;
  rows["l2_pool_2d"] = lowerL2Pool;
  rows["matrix_diag"] = lowerMatrixDiag;
  rows["matrix_set_diag"] = lowerMatrixSetDiag;
  rows["one_hot"] = lowerOneHot;
  rows["reduce_window"] = lowerReduceWindow;
  rows["reverse_sequence"] = lowerReverseSequence;
  rows["select"] = lowerSelectRows;
  rows["sparse_to_dense"] = lowerSparseToDense;
  rows["stablehlo_add"] = lowerBinary<Binary::Add>;
  rows["stablehlo_and"] = lowerBinary<Binary::And>;
  rows["stablehlo_maximum"] = lowerBinary<Binary::Max>;
  rows["stablehlo_minimum"] = lowerBinary<Binary::Min>;
  rows["stablehlo_multiply"] = lowerBinary<Binary::Mul>;
  rows["stablehlo_pad"] = lowerInteriorPad;
  rows["stablehlo_shift_left"] = lowerBinary<Binary::ShiftLeft>;
  rows["broadcast_args"] = [](Builder &b, Node &n) -> Values {
    return broadcastSizes(b, {n[0], n[1]});
  };
  rows["embedding_lookup"] = [](Builder &b, Node &n) -> Values { return b.gather(n[1], n[0]); };
  rows["multinomial"] = [](Builder &b, Node &n) -> Values {
    return lowerMultinomial(b, n, dtypeOf(n.op->getResult(0)));
  };
  rows["rank"] = [](Builder &b, Node &n) -> Values { return b.index(rankOf(n[0])); };
  rows["zeros_like"] = [](Builder &b, Node &n) -> Values { return b.fillLike(n[0], 0); };
}

} // namespace lathe::tfl
