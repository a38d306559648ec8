// Activations, dropout and losses.
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values lowerDropout(Call &c) {
  LATHE_REQUIRE(!c.flag("train") || c.real("p") == 0,
                "it drops at random, as in training; call model.eval() before the export");
  c.ignore({"p"});
  return {c.self(), c.b.fill(c.b.shape(c.self()), DType::Bool, 1)};
}

Values lowerSoftplus(Call &c) {
  const double beta = c.real("beta", 1);
  const Expr smooth = (c.x() * beta).apply(Unary::Softplus) / beta;
  // From 17 on, float32 cannot tell the two apart.
  const double threshold = c.real("threshold", 20);
  return threshold >= 17 && c.working() == DType::F32
             ? smooth
             : (c.x() * beta > threshold).choose(c.x(), smooth);
}

template <bool IsLog>
Values lowerSoftmax(Call &c) {
  c.ignore({"half_to_float"});
  return softmaxAlong(c.rows().as(c.working()), c.axis(), IsLog);
}

LossReduction reductionOf(Call &c) {
  return static_cast<LossReduction>(resolveAxis(c.integer("reduction", 1), 3));
}

Values reduceLoss(Call &c, Expr losses) {
  const Shape all = iota(0, rankOf(losses));
  if (reductionOf(c) == LossReduction::None)
    return losses;
  return reductionOf(c) == LossReduction::Sum ? losses.sum(all) : meanOf(losses, all, false);
}

Expr huber(Expr gap, double bend) {
  return (gap < bend).choose(gap * gap / 2, (gap - bend / 2) * bend);
}

Values lowerLikelihood(Call &c, Expr logs) {
  LATHE_REQUIRE(isInteger(dtypeOf(c.tensor("target").value)) && c.real("label_smoothing", 0) == 0,
                "only classes without smoothing are supported as its target");
  return negativeLogLikelihood(logs, c.tensor("target"), c.optionalOperand("weight"),
                               c.integer("ignore_index", -100), reductionOf(c));
}

void addLosses(Operators &rows) {
  auto gap = [](Call &c) { return abs(c.x() - c["target"]); };
  rows.add("l1_loss", [=](Call &c) { return reduceLoss(c, gap(c)); });
  rows.add("mse_loss", [](Call &c) {
    return reduceLoss(c, c.x().apply(Binary::SquaredDifference, c["target"]));
  });
  rows.add("huber_loss", [=](Call &c) { return reduceLoss(c, huber(gap(c), c.real("delta", 1))); });
  rows.add("smooth_l1_loss", [=](Call &c) {
    const double beta = c.real("beta", 1);
    return reduceLoss(c, beta == 0 ? gap(c) : huber(gap(c), beta) / beta);
  });
  rows.add("binary_cross_entropy", [](Call &c) {
    const Expr losses = (c["target"] - 1) * max((-c.x()).apply(Unary::Log1p), -100) -
                        c["target"] * max(log(c.x()), -100);
    return reduceLoss(c, scaleAndShift(losses, c.optional("weight"), {}));
  });
  rows.add("binary_cross_entropy_with_logits", [](Call &c) {
    const Expr gain = (c.number("pos_weight", 1) - 1) * c["target"] + 1;
    const Expr losses = (1 - c["target"]) * c.x() + gain * (-c.x()).apply(Unary::Softplus);
    return reduceLoss(c, scaleAndShift(losses, c.optional("weight"), {}));
  });
  rows.add("nll_loss nll_loss_nd nll_loss2d", [](Call &c) { return lowerLikelihood(c, c.x()); });
  rows.add("cross_entropy_loss", [](Call &c) {
    return lowerLikelihood(c, softmaxAlong(c.x(), rankOf(c.self()) == 1 ? 0 : 1, true));
  });
}

} // namespace

void addActivationOps(Operators &rows) {
  addLosses(rows);
  using enum Unary;
  for (const auto &[name, kind] : std::initializer_list<std::pair<StringRef, Unary>>{
           {"relu", Relu}, {"relu6", Relu6}, {"silu", Swish}, {"hardswish", HardSwish}})
    rows.add(name, [kind](Call &c) -> Values { return c.x().apply(kind); });
  rows.add("gelu", [](Call &c) -> Values {
    return c.x().apply(c.text("approximate") == "tanh" ? GeluTanh : Gelu);
  });
  rows.add("hardsigmoid", [](Call &c) -> Values { return (c.x() + 3).apply(Relu6) * (1.0 / 6); });
  rows.add("hardtanh", [](Call &c) -> Values {
    return clamp(c.x(), c.number("min_val", -1), c.number("max_val", 1));
  });
  rows.add("leaky_relu", [](Call &c) -> Values {
    return c.x().apply(Binary::Prelu, c.number("negative_slope", 0.01));
  });
  rows.add("prelu", [](Call &c) -> Values {
    return c.x().apply(Binary::Prelu, rankOf(c.self()) < 2
                                          ? c["weight"].value
                                          : alongAxis(c.b, c["weight"], 1, rankOf(c.self())));
  });
  rows.add("_prelu_kernel",
           [](Call &c) -> Values { return c.x().apply(Binary::Prelu, c["weight"]); });
  rows.add("rrelu", [](Call &c) -> Values {
    LATHE_REQUIRE(!c.flag("training"),
                  "its slope is random, as in training; call model.eval() before the export");
    return c.x().apply(Binary::Prelu, (c.real("lower", 0.125) + c.real("upper", 1.0 / 3)) / 2);
  });
  rows.add("elu", [](Call &c) -> Values {
    return scaledElu(c.x(), c.real("alpha", 1), c.real("scale", 1), c.real("input_scale", 1));
  });
  rows.add("selu", [](Call &c) -> Values { return scaledElu(c.x(), kSeluAlpha, kSeluScale); });
  rows.add("celu", [](Call &c) -> Values {
    return scaledElu(c.x(), c.real("alpha", 1), 1, 1 / c.real("alpha", 1));
  });
  rows.add("mish", [](Call &c) -> Values { return mish(c.x()); });
  rows.add("softplus", lowerSoftplus);
  rows.add("log_sigmoid log_sigmoid_forward",
           [](Call &c) -> Values { return -(-c.x()).apply(Softplus); });
  rows.add("threshold",
           [](Call &c) -> Values { return (c.x() <= c["threshold"]).choose(c["value"], c.x()); });
  rows.add("hardshrink", [](Call &c) -> Values {
    return (abs(c.x()) <= c.number("lambd", 0.5)).choose(0.0, c.x());
  });
  rows.add("softshrink", [](Call &c) -> Values {
    return c.x() - clamp(c.x(), -c.number("lambd", 0.5), c.number("lambd", 0.5));
  });
  rows.add("glu", [](Call &c) -> Values {
    const Values halves = c.b.makeSeveral<SplitOp>(2, c.x().value, Value(), c.axis("dim", -1));
    return c.b.mul(halves[0], c.b.unary(Logistic, halves[1]));
  });
  rows.add("softmax _softmax special_softmax", lowerSoftmax<false>);
  rows.add("log_softmax _log_softmax special_log_softmax", lowerSoftmax<true>);
  rows.add("_safe_softmax", [](Call &c) -> Values {
    const Expr x = c.rows().as(c.working());
    const Expr isMasked = x.with(c.b.reduce(Reduction::All, equal(x, -kInfinity), c.axis(), true));
    return isMasked.choose(0.0, softmaxAlong(x, c.axis(), false));
  });
  rows.add("dropout native_dropout alpha_dropout feature_dropout feature_alpha_dropout",
           lowerDropout);
}

} // namespace lathe::torch
