// Complex tensors as two real ones, and the Fourier transform of any length.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

struct Parts {
  static Parts of(Builder &b, Value complex);

  [[nodiscard]] Value joined() const { return real.apply(Binary::Complex, imaginary); }
  [[nodiscard]] Parts map(function_ref<Value(Value)> function) const {
    return {real.with(function(real)), real.with(function(imaginary))};
  }

  Expr real, imaginary;
};

/// The transform along the last axis, of any length, from matrix products.
Parts chirpTransform(const Parts &x);
/// The first half of that of a real `x`.
Parts realChirpTransform(Builder &b, Value x);

} // namespace lathe::nn
