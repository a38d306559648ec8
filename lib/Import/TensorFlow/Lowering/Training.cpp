// The gradient and optimizer ops of a training step. Those of windowed ops are in Patches.cpp.
#include "Dialect/NN/Build/Derivatives.h"
#include "Import/Formulas/Formula.h"
#include "Import/Resizing.h"
#include "Import/TensorFlow/Lowering/Images.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

Expr seluGradient(Expr g, Expr y) {
  return g * (y < 0).choose(y + 1.7580993408473768, 1.0507009873554805);
}
Expr softsignGradient(Expr g, Expr x) { return g / (abs(x) + 1).apply(Unary::Square); }
Expr reciprocalGradient(Expr y, Expr g) { return -(g * y * y); }

/// The axes over which each of two broadcast operands' gradients is summed.
Values lowerBroadcastGradientArgs(Builder &b, Node &n) {
  const int64_t rank = std::max(dimOf(n[0], 0), dimOf(n[1], 0));
  LATHE_REQUIRE(isStatic({dimOf(n[0], 0), dimOf(n[1], 0)}), "the shapes' ranks must be known");
  auto padded = [&](Value shape) {
    return Expr(b, b.pad(shape, {rank - dimOf(shape, 0), 0}, 1.0));
  };
  if (rank == 0)
    return {n[0], n[1]};
  // For equal shapes TensorFlow names no axis, not even those of size 1.
  const Expr differ(
      b, b.reduce(Reduction::Any, padded(n[0]).apply(Binary::NotEqual, padded(n[1])), 0));
  Values results;
  for (const Value shape : {n[0], n[1]}) {
    const Expr summed =
        (equal(padded(shape), 1.0) & (differ | differ.with(dimOf(n[0], 0) != dimOf(n[1], 0))))
            .as(DType::I32);
    const Value axes = b.makeSeveral<TopKOp>(2, summed.value, summed.sum(0).value)[1];
    results.push_back(b.cast(axes, dtypeOf(shape)));
  }
  return results;
}

/// (shape, begin, end, strides, gradient): each element goes back to where the slice took it from.
Values lowerStridedSliceGradient(Builder &b, Node &n) {
  const Value shape = b.asInts(n[0]);
  const Value count = b.reduce(Reduction::Prod, shape, 0);
  const Value gradient = b.reshape(n[4], -1);
  n.operands[0] = b.reshape(upTo(b, count), shape);
  const Value places = b.reshape(lowerStridedSlice(b, n)[0], {-1, 1});
  const Value zeros = b.fill(b.reshape(count, 1), dtypeOf(gradient), 0);
  return b.reshape(b.make<ScatterNdOp>(zeros, places, gradient, OutOfRange::Error,
                                       b.ops.getStringAttr(kindName(Binary::Add))),
                   shape);
}

/// (gradient, x, scale, mean, variance)
Values lowerBatchNormGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const DType dtype = dtypeOf(n[2]);
  Expr gradient = Expr(b, format.enter(n[0])).as(dtype);
  const Shape axes = iota(0, rankOf(gradient) - 1);
  const Expr inverse = (Expr(b, n[4]) + n.real("epsilon", 1e-4)).apply(Unary::Rsqrt);
  const Expr normalized = Expr(b, format.enter(n[1])).as(dtype).apply(Binary::Sub, n[3]) * inverse;
  const Expr ofScale = (gradient * normalized).sum(axes);
  const Expr ofOffset = gradient.sum(axes);
  if (n.flag("is_training", true))
    gradient =
        gradient - (ofOffset + normalized * ofScale) /
                       Expr(b, b.reduce(Reduction::Prod, b.dims(gradient, axes), 0)).as(dtype);
  const Value unused = b.fill(b.ints(0), dtype, 0);
  return {format.leave((gradient * inverse.apply(Binary::Mul, n[2])).as(dtypeOf(n[0]))), ofScale,
          ofOffset, unused, unused};
}

Values resizeGradient(Builder &b, const Node &n, Interpolation kind, Value size) {
  return resizeBackward(b, n[0], size, [&](Value image, Value to) {
    return b.make<ResizeOp>(image, to, kind, n.flag("align_corners"), n.flag("half_pixel_centers"));
  });
}

/// Along each axis, an element gets the gradients of all its mirror images.
Values lowerMirrorPadGradient(Builder &b, Node &n) {
  Value gradient = n[0];
  for (int64_t axis = 0; axis < rankOf(n[0]); ++axis) {
    const Value amounts = b.slice(b.asInts(n[1]), 0, axis, 1);
    const Value added = b.reduce(Reduction::Sum, amounts, {0, 1});
    if (uniformValue(added) == 0)
      continue;
    const Value length = b.sub(b.dim(gradient, axis), added);
    const Value sources =
        b.make<MirrorPadOp>(countTo(b, length), amounts, parseKind<Mirror>(n.text("mode").lower()));
    gradient = b.moveAxis(
        reduceSegments(b, Reduction::Sum, b.moveAxis(gradient, axis, 0), sources, length), 0, axis);
  }
  return gradient;
}

/// The operands of a ResourceApply op; the first ones are variables.
class Update {
public:
  Update(Builder &b, Node &n) : b(b), n(n) {}

  Expr operator[](size_t i) const {
    return {b, dtypeOf(n[i]) == DType::Resource ? lowerAs("ReadVariableOp", n[i])[0] : n[i]};
  }
  Expr set(size_t i, Expr value) const {
    lowerAs("AssignVariableOp", Values{n[i], value});
    return value;
  }
  /// Moves variable i toward `target`, keeping the share `decay` of it.
  Expr average(size_t i, Expr target, Expr decay) const {
    return set(i, movingAverage((*this)[i], target, decay));
  }
  Values descend(Expr change) const {
    set(0, (*this)[0] - change);
    return {};
  }

private:
  Values lowerAs(StringRef op, const Values &operands) const {
    Node node(n.op, operands, n.importer);
    return operators().find(op)->lower(b, node);
  }

  Builder &b;
  Node &n;
};

/// (variable, velocity, rate, gradient, momentum)
template <bool RateInVelocity>
Values lowerMomentum(Builder &b, Node &n) {
  const Update s(b, n);
  const Expr push = RateInVelocity ? -(s[3] * s[2]) : s[3];
  const Expr velocity = s.set(1, s[1] * s[4] + push);
  const Expr move = n.flag("use_nesterov") ? velocity * s[4] + push : velocity;
  return s.descend(RateInVelocity ? -move : move * s[2]);
}

/// (variable, m, v, beta1^t, beta2^t, rate, beta1, beta2, epsilon, gradient)
Values lowerAdam(Builder &b, Node &n) {
  const Update s(b, n);
  const Expr m = s.average(1, s[9], s[6]);
  const Expr v = s.average(2, s[9] * s[9], s[7]);
  const Expr direction = n.flag("use_nesterov") ? s[9] * (1 - s[6]) + s[6] * m : m;
  return s.descend(adamStep(direction, v, s[3], s[4], s[5], s[8]));
}

/// (variable, m, v, beta1^t, rate, beta1, beta2, epsilon, gradient)
Values lowerAdaMax(Builder &b, Node &n) {
  const Update s(b, n);
  const Expr m = s.average(1, s[8], s[5]);
  return s.descend(s[4] / (1 - s[3]) * m / (s.set(2, max(s[6] * s[2], abs(s[8]))) + s[7]));
}

/// (variable, total, rate, gradient), with an epsilon before the gradient in V2.
Values lowerAdagrad(Builder &b, Node &n) {
  const Update s(b, n);
  const bool hasEpsilon = n.operands.size() > 4;
  const Expr gradient = s[hasEpsilon ? 4 : 3];
  const Expr root =
      sqrt(n.flag("update_slots", true) ? s.set(1, s[1] + gradient * gradient) : s[1]);
  return s.descend(gradient * s[2] / (hasEpsilon ? root + s[3] : root));
}

/// (variable, squares, updates, rate, decay, epsilon, gradient)
Values lowerAdadelta(Builder &b, Node &n) {
  const Update s(b, n);
  const Expr update = sqrt(s[2] + s[5]) / sqrt(s.average(1, s[6] * s[6], s[4]) + s[5]) * s[6];
  s.average(2, update * update, s[4]);
  return s.descend(update * s[3]);
}

/// (variable, [mean,] squares, velocity, rate, decay, momentum, epsilon, gradient)
template <size_t Centred>
Values lowerRmsProp(Builder &b, Node &n) {
  const Update s(b, n);
  const Expr gradient = s[Centred + 7];
  Expr variance = s.average(Centred + 1, gradient * gradient, s[Centred + 4]);
  if (Centred)
    variance = variance - s.average(1, gradient, s[Centred + 4]).apply(Unary::Square);
  return s.descend(
      s.set(Centred + 2, s[Centred + 2] * s[Centred + 5] +
                             gradient * s[Centred + 3] / sqrt(variance + s[Centred + 6])));
}

} // namespace

void addTrainingOps(Operators &rows) {
  rows.add("ReluGrad", lowerFormula<reluGradient>);
  rows.add("Relu6Grad", lowerFormula<relu6Gradient>);
  rows.add("EluGrad", lowerFormula<eluGradient>);
  rows.add("SeluGrad", lowerFormula<seluGradient>);
  rows.add("SoftplusGrad", lowerFormula<softplusGradient>);
  rows.add("SoftsignGrad", lowerFormula<softsignGradient>);
  rows.add("SigmoidGrad", lowerFormula<sigmoidGradient>);
  rows.add("TanhGrad", lowerFormula<tanhGradient>);
  rows.add("SqrtGrad", lowerFormula<sqrtGradient>);
  rows.add("RsqrtGrad", lowerFormula<rsqrtGradient>);
  rows.add("ReciprocalGrad InvGrad", lowerFormula<reciprocalGradient>);
  rows.add("LeakyReluGrad", [](Builder &b, Node &n) -> Values {
    return (Expr(b, n[1]) > 0).choose(n[0], b.mul(n[0], n.real("alpha", 0.2F)));
  });
  rows.add("BiasAddGrad", [](Builder &b, Node &n) -> Values {
    return b.reduce(Reduction::Sum, ImageFormat(b, n).enter(n[0]), iota(0, rankOf(n[0]) - 1));
  });
  rows.add("BroadcastGradientArgs", lowerBroadcastGradientArgs, "r0 r1");
  rows.add("StridedSliceGrad", lowerStridedSliceGradient);
  rows.add("MirrorPadGrad", lowerMirrorPadGradient);
  rows.add("ResizeBilinearGrad", [](Builder &b, Node &n) -> Values {
    return b.cast(resizeGradient(b, n, Interpolation::Bilinear, b.dims(n[1], {1, 2}))[0],
                  dtypeOf(n[1]));
  });
  rows.add("ResizeNearestNeighborGrad",
           [](Builder &b, Node &n) { return resizeGradient(b, n, Interpolation::Nearest, n[1]); });
  rows.add("FusedBatchNormGrad FusedBatchNormGradV2", lowerBatchNormGradient,
           "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4");
  rows.add("FusedBatchNormGradV3", lowerBatchNormGradient,
           "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5");

  rows.add(
      "ResourceApplyGradientDescent",
      [](Builder &b, Node &n) {
        const Update s(b, n);
        return s.descend(s[1] * s[2]);
      },
      "");
  rows.add("ResourceApplyMomentum", lowerMomentum<false>, "");
  rows.add("ResourceApplyKerasMomentum", lowerMomentum<true>, "");
  rows.add("ResourceApplyAdam", lowerAdam, "");
  rows.add("ResourceApplyAdaMax", lowerAdaMax, "");
  rows.add("ResourceApplyAdagrad ResourceApplyAdagradV2", lowerAdagrad, "");
  rows.add("ResourceApplyAdadelta", lowerAdadelta, "");
  rows.add("ResourceApplyRMSProp", lowerRmsProp<0>, "");
  rows.add("ResourceApplyCenteredRMSProp", lowerRmsProp<1>, "");
}

} // namespace lathe::tf
