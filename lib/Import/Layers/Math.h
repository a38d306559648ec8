// Functions, products and norms that ONNX and PyTorch both have.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Node.h"

namespace lathe::nn {

constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluAlpha = 1.6732632423543772;

/// A row of formulas(), by its TensorFlow name, on other operands than the node's.
Values applyFormula(Builder &b, const Node &node, StringRef name, ValueRange operands);

Expr isNan(Expr x);
Expr truncate(Expr x);
Expr logAddExp(Expr x, Expr y);
/// scale * (x if positive, else alpha * (exp(x * inputScale) - 1))
Expr scaledElu(Expr x, double alpha, double scale = 1, double inputScale = 1);
Expr mish(Expr x);
/// A count that is negative, or no less than the width, shifts every bit out.
Expr shiftBits(Expr x, Expr count, bool toLeft);

/// terms[0] - terms[1] * cos(a) + terms[2] * cos(2a)... as float32, with a from 0 to 2 pi.
Expr cosineWindow(Builder &b, Value length, bool isPeriodic, ArrayRef<double> terms);

/// NumPy's matmul, which also takes vectors.
Value multiplyMatrices(Builder &b, Value x, Value y);
/// An equation of any number of operands.
Value einsumOfMany(Builder &b, StringRef equation, ValueRange operands);

Expr softmaxAlong(Expr x, int64_t axis, bool isLog);
Expr logSumExp(Expr x, Dims axes, bool keepDims);
Expr meanOf(Expr x, Dims axes, bool keepDims = true);
/// The mean of the squared distances from the mean.
Expr varianceOf(Expr x, Dims axes, bool keepDims = true);
Expr vectorNorm(Expr x, double order, Dims axes, bool keepDims);

/// x * scale + shift, either of which may be null.
Expr scaleAndShift(Expr x, Value scale, Value shift);
/// The same with vectors along axis 1.
Expr scaleChannels(Expr x, Value scale, Value shift);
Expr normalize(Expr x, Dims axes, double epsilon);
Expr rmsNormalize(Expr x, Dims axes, double epsilon);
/// These take [batch, channels, ...].
Expr batchNorm(Expr x, Value mean, Value variance, double epsilon, Value scale, Value shift);
Expr groupNormalize(Expr x, int64_t groups, double epsilon);

enum class LossReduction : uint8_t { None, Mean, Sum };
/// From log-probabilities [batch, classes, ...]. `weights` may be null.
Expr negativeLogLikelihood(Expr logs, Value target, Value weights, std::optional<int64_t> ignored,
                           LossReduction reduction);

} // namespace lathe::nn
