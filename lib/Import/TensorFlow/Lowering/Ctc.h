// Connectionist temporal classification. Its ops take logits [time, batch, classes], and the
// number of frames in each row of the batch.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Node.h"

namespace lathe::tf {

/// Stands for the logarithm of 0, as the difference of two infinities is NaN.
constexpr double kLogZero = -1e30;

nn::Expr logProbabilities(nn::Builder &b, Value logits);
/// log(exp(x) + exp(y))
nn::Expr logSum(nn::Expr x, nn::Expr y);
/// Moves the last axis by `by` places, toward its end if that is positive.
nn::Expr shifted(nn::Expr x, int64_t by, double filler);
/// The labels [batch, time] that `emits` picks, as the indices, values and shape of a sparse
/// tensor.
nn::Values emittedLabels(nn::Builder &b, Value labels, Value emits);

nn::Values lowerCtcLoss(nn::Builder &b, nn::Node &n);
nn::Values lowerBeamSearch(nn::Builder &b, nn::Node &n);

} // namespace lathe::tf
