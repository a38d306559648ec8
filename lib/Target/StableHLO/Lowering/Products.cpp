// Products, convolutions, transforms and solves.
#include "Import/Einsum.h"
#include "Import/Formulas/Formula.h"
#include "Import/Fourier.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

Value asResult(Builder &b, const Node &n, size_t i) { return b.cast(n[i], declared(n).dtype); }

Value dot(Builder &b, const Node &n, const std::array<Shape, 2> &batching,
          const std::array<Shape, 2> &contracting) {
  LATHE_REQUIRE(batching[0].size() == batching[1].size() &&
                    contracting[0].size() == contracting[1].size(),
                "its axes do not pair up");
  Shape result = iota(0, static_cast<int64_t>(batching[0].size()));
  SmallVector<Labelled, 2> operands;
  for (const int side : {0, 1}) {
    const int64_t rank = rankOf(n[side]);
    const int64_t firstFree = (side + 2) * kMaxRank;
    Shape labels = iota(firstFree, firstFree + rank);
    for (auto [label, axis] : llvm::enumerate(concatDims({batching[side], contracting[side]})))
      labels[resolveAxis(axis, rank)] = static_cast<int64_t>(label);
    llvm::copy_if(labels, std::back_inserter(result),
                  [&](int64_t label) { return label >= firstFree; });
    operands.push_back({asResult(b, n, side), labels});
  }
  return contract(b, operands, result);
}

/// The axes of one of a convolution's layouts in nn's order: -1, the spatial ones, -2.
Shape channelsLast(const Node &n, StringRef layout, int64_t rank) {
  const Shape roles = perAxis(n, layout, rank, 0);
  Shape order;
  for (const int64_t role : concatDims({{-1}, iota(0, rank - 2), {-2}})) {
    order.push_back(llvm::find(roles, role) - roles.begin());
    LATHE_REQUIRE(order.back() < rank, "its layout is malformed");
  }
  return order;
}

Values lowerConvolution(Builder &b, Node &n) {
  const int64_t rank = rankOf(n[0]);
  const int64_t spatialRank = rank - 2;
  LATHE_REQUIRE(spatialRank >= 1, "it has no spatial axis");
  Value x = b.transpose(asResult(b, n, 0), channelsLast(n, "dim_numbers", rank));
  Value weights = b.transpose(asResult(b, n, 1), channelsLast(n, "dim_numbers.1", rank));
  for (auto [i, reversed] : llvm::enumerate(perAxis(n, "reverse", spatialRank, 0)))
    if (reversed)
      weights = b.make<ReverseOp>(weights, b.ints(static_cast<int64_t>(i) + 1));
  // Groups of the batch are groups of channels, once they lie side by side.
  if (const int64_t groups = n.integer("batch_group_count", 1); groups != 1) {
    const Value split =
        b.reshape(x, concatDims({{groups, -1}, Dims(staticShapeOf(x)).drop_front()}));
    x = b.mergeAxes(b.moveAxis(split, 0, -2), concatDims({Shape(rank - 1, 1), 2}));
  }
  const Shape spacing = concatDims({{1}, perAxis(n, "lhs_dilate", spatialRank, 1), {1}});
  const Value zero = b.scalar(dtypeOf(x), 0);
  x = n.optional(2)
          ? padDynamically(b, x, b.pad(b.asInts(n[2]), {1, 1, 0, 0}), spacing, zero)
          : padAndDilate(b, x, concatDims({{0, 0}, perAxis(n, "pad", spatialRank, 0, 2), {0, 0}}),
                         spacing, zero);
  const Shape strides = perAxis(n, "stride", spatialRank, 1);
  const Shape dilations = perAxis(n, "rhs_dilate", spatialRank, 1);
  const Value y =
      dimOf(weights, -1) == 1 && dimOf(x, -1) > 1
          ? b.make<DepthwiseConvOp>(
                x, b.transpose(weights, concatDims({{rank - 1}, iota(1, rank - 1), {0}})), Value(),
                strides, dilations, Padding::Valid)
          : b.make<ConvOp>(x, weights, Value(), strides, dilations, Padding::Valid);
  return b.transpose(y, inversePermutation(channelsLast(n, "dim_numbers.2", rank)));
}

Values lowerFourier(Builder &b, Node &n) {
  const StringRef type = n.text("type");
  const Shape lengths = n.ints("length");
  LATHE_REQUIRE(!lengths.empty() && lengths.size() <= 3, "it needs one to three lengths");
  if (type == "RFFT")
    return realFourier(b, n[0], lengths);
  if (type == "IRFFT")
    return inverseRealFourier(b, n[0], lengths);
  return complexFourier(b, n[0], static_cast<int64_t>(lengths.size()), type == "IFFT");
}

Value transposedIf(Builder &b, bool condition, Value x) {
  return condition ? b.moveAxis(x, -1, -2) : x;
}

/// (x, scale, offset): the normalized x, and the mean and the variance of each feature.
Values lowerBatchNormTraining(Builder &b, Node &n) {
  const int64_t features = resolveAxis(n.integer("feature_index"), rankOf(n[0]));
  const Shape others = concatDims({iota(0, features), iota(features + 1, rankOf(n[0]))});
  const Value mean = b.reduce(Reduction::Mean, n[0], others);
  const Value centred = b.sub(n[0], withTrailingAxes(b, mean, rankOf(n[0]) - features));
  const Value variance = b.reduce(Reduction::Mean, b.unary(Unary::Square, centred), others);
  Node inference(n.op, {n[0], n[1], n[2], mean, variance}, n.importer);
  return {rowFor("batch_norm_inference")(b, inference)[0], mean, variance};
}

} // namespace

Value solveSystem(Builder &b, const Node &n, const TriangularSystem &system) {
  const DType dtype = isNarrowFloat(dtypeOf(n[0])) ? DType::F32 : dtypeOf(n[0]);
  const Expr row = upTo(b, b.dim(n[0], -2)).expand(-1);
  const Expr column = upTo(b, b.dim(n[0], -1));
  Expr a = Expr(b, n[0]).as(dtype);
  if (system.unitDiagonal)
    a = equal(row, column).choose(1.0, a);
  const bool fromRight = !system.leftSide;
  const bool flips = system.transposed != fromRight;
  const Value solved = solveTriangular(a.with(transposedIf(b, flips, a)),
                                       a.with(transposedIf(b, fromRight, b.cast(n[1], dtype))),
                                       system.lower != flips);
  return b.cast(transposedIf(b, fromRight, solved), dtypeOf(n[0]));
}

Value choleskyOf(Builder &b, const Node &n, bool upper) {
  return transposedIf(b, upper, formula(b, n, "Cholesky", transposedIf(b, upper, n[0]))[0]);
}

void addProductOps(Lowerings &rows) {
  rows["dot"] = [](Builder &b, Node &n) -> Values { return dot(b, n, {}, {Shape{-1}, Shape{0}}); };
  rows["dot_general"] = [](Builder &b, Node &n) -> Values {
    LATHE_REQUIRE(n.operands.size() == 2, "scaled blocks and sparse operands are not supported");
    auto pairOf = [&](StringRef name) {
      return std::array{n.ints(name, Shape()), n.ints(cat(name, ".1"), Shape())};
    };
    return dot(b, n, pairOf("batching_dims"), pairOf("contracting_dims"));
  };
  rows["einsum"] = [](Builder &b, Node &n) -> Values {
    return einsum(b, n.text("einsum_config", n.text("word0", "")), n.range(0));
  };
  rows["batch_norm_inference"] = [](Builder &b, Node &n) -> Values {
    const int64_t rank = rankOf(n[0]) - resolveAxis(n.integer("feature_index"), rankOf(n[0]));
    auto channels = [&](size_t i) { return Expr(b, withTrailingAxes(b, n[i], rank)); };
    return (Expr(b, n[0]) - channels(3)) * (channels(1) / sqrt(channels(4) + n.real("epsilon"))) +
           channels(2);
  };
  rows["batch_norm_training"] = lowerBatchNormTraining;
  rows["convolution"] = rows["dynamic_conv"] = lowerConvolution;
  rows["fft"] = lowerFourier;
  rows["triangular_solve"] = [](Builder &b, Node &n) -> Values {
    if (n.text("transpose_a", "NO_TRANSPOSE") == "ADJOINT" && isComplex(dtypeOf(n[0])))
      n.operands[0] = conjugate(b, n[0]);
    return solveSystem(b, n,
                       {n.flag("lower"), n.flag("left_side"), n.flag("unit_diagonal"),
                        n.text("transpose_a", "NO_TRANSPOSE") != "NO_TRANSPOSE"});
  };
  rows["cholesky"] = [](Builder &b, Node &n) -> Values {
    const bool upper = n.op->hasAttrOfType<mlir::StringAttr>("lower") ? n.text("lower") != "true"
                                                                      : !n.flag("lower");
    return choleskyOf(b, n, upper);
  };
}

} // namespace lathe::hlo
