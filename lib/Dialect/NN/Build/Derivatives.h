// What TensorFlow's gradient and optimizer ops share with our own differentiation and training.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

// A function's gradient, from the incoming gradient g and its input x or its output y. The operands
// are in the order of TensorFlow's ops.
inline Expr reluGradient(Expr g, Expr x) { return (x > 0).choose(g, 0.0); }
inline Expr relu6Gradient(Expr g, Expr x) { return ((x > 0) & (x < 6)).choose(g, 0.0); }
inline Expr eluGradient(Expr g, Expr y) { return (y < 0).choose(g * (y + 1), g); }
inline Expr softplusGradient(Expr g, Expr x) { return g * x.apply(Unary::Logistic); }
inline Expr sigmoidGradient(Expr y, Expr g) { return g * y * (1 - y); }
inline Expr tanhGradient(Expr y, Expr g) { return g * (1 - y * y); }
inline Expr sqrtGradient(Expr y, Expr g) { return g * 0.5 / y; }
inline Expr rsqrtGradient(Expr y, Expr g) { return g * y * (y * y) * -0.5; }

/// Moves `average` toward `target`, keeping the share `decay` of it.
inline Expr movingAverage(Expr average, Expr target, Expr decay) {
  return average + (target - average) * (1 - decay);
}

/// What Adam takes off a weight. The powers are those of the two averages' decays.
inline Expr adamStep(Expr mean, Expr meanSquare, Expr firstPower, Expr secondPower, Expr rate,
                     Expr epsilon) {
  return mean * (rate * sqrt(1 - secondPower) / (1 - firstPower)) / (sqrt(meanSquare) + epsilon);
}

} // namespace lathe::nn
