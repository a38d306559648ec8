// Batch, layer, group, instance and weight norms.
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Expr inverseDeviation(Expr variance, double epsilon) {
  return (variance + epsilon).apply(Unary::Rsqrt);
}

/// The result, the batch's mean and inverse deviation, and then the updated statistics.
Values lowerBatchNorm(Call &c, bool isTraining) {
  const Expr x = c.x();
  const double epsilon = c.real("eps");
  const double momentum = c.real("momentum");
  const Value scale = c.optional("weight");
  const Value shift = c.optional("bias");
  const Value none = c.b.ints({});
  if (!isTraining)
    return {batchNorm(x, c["running_mean"], c["running_var"], epsilon, scale, shift), none, none,
            none};
  const Shape others = concatDims({0, iota(2, rankOf(x))});
  const Expr mean = meanOf(x, others, false);
  const Expr variance = varianceOf(x, others, false);
  Values results{batchNorm(x, mean, variance, epsilon, scale, shift), mean,
                 inverseDeviation(variance, epsilon)};
  if (c.node.op->getName().stripDialect().contains("with_update"))
    results.push_back(none);
  if (c.has("running_mean") && c.has("running_var")) {
    const Expr count =
        Expr(c.b, c.b.reduce(Reduction::Prod, c.b.dims(x, others), 0)).as(c.working());
    results.append({c["running_mean"] * (1 - momentum) + mean * momentum,
                    c["running_var"] * (1 - momentum) + variance * count / (count - 1) * momentum});
  }
  return results;
}

Shape normalizedAxes(Call &c) {
  const int64_t rank = rankOf(c.self());
  return iota(std::max<int64_t>(0, rank - dimOf(c.shape("normalized_shape"), 0)), rank);
}

Values lowerLayerNorm(Call &c) {
  const Shape axes = normalizedAxes(c);
  const double epsilon = c.real("eps", 1e-5);
  return {scaleAndShift(normalize(c.x(), axes, epsilon), c.optional("weight"), c.optional("bias")),
          meanOf(c.x(), axes), inverseDeviation(varianceOf(c.x(), axes), epsilon)};
}

Values lowerGroupNorm(Call &c) {
  c.ignore({"N", "C", "HxW"});
  const int64_t groups = c.integer(c.has("group") ? "group" : "num_groups");
  const double epsilon = c.real("eps", 1e-5);
  const Expr y = scaleChannels(groupNormalize(c.x(), groups, epsilon), c.optional("weight"),
                               c.optional("bias"));
  if (!c.wants(1) && !c.wants(2))
    return y;
  const Expr rows(c.b, reshapeAxes(c.b, c.x(), 1, rankOf(y), {groups, -1}));
  return {y, meanOf(rows, 2, false), inverseDeviation(varianceOf(rows, 2, false), epsilon)};
}

Values lowerInstanceNorm(Call &c) {
  if (!c.flag("use_input_stats"))
    return lowerBatchNorm(c, false)[0];
  c.ignore({"running_mean", "running_var", "momentum"});
  return scaleChannels(normalize(c.x(), iota(2, rankOf(c.self())), c.real("eps")),
                       c.optional("weight"), c.optional("bias"));
}

} // namespace

void addNormOps(Operators &rows) {
  rows.add(
      "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
      "_native_batch_norm_legit_no_training _batch_norm_no_update",
      [](Call &c) {
        Values results = lowerBatchNorm(c, c.flag("training"));
        if (!c.flag("training") && c.node.op->getNumResults() == 5)
          results = {results[0], results[1], results[2], c["running_mean"], c["running_var"]};
        return results;
      });
  rows.add("_batch_norm_with_update _batch_norm_with_update_functional",
           [](Call &c) { return lowerBatchNorm(c, true); });
  rows.add("layer_norm native_layer_norm", lowerLayerNorm);
  rows.add("group_norm native_group_norm", lowerGroupNorm);
  rows.add("instance_norm", lowerInstanceNorm);
  rows.add("rms_norm _fused_rms_norm", [](Call &c) -> Values {
    const double usual = c.working() == DType::F64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
    return scaleAndShift(rmsNormalize(c.x(), normalizedAxes(c), c.real("eps", usual)),
                         c.optional("weight"), {});
  });
  rows.add("_weight_norm _weight_norm_interface", [](Call &c) -> Values {
    Shape others = iota(0, rankOf(c.self()));
    llvm::erase(others, c.integer("dim", 0));
    return c["v"] * (c["g"] / vectorNorm(c["v"], 2, others, true));
  });
}

} // namespace lathe::torch
