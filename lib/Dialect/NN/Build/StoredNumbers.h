// Between quantized tensors and plain arithmetic on the integers that they store.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/Quantization.h"

namespace lathe::nn {

/// The tensor whose stored numbers `value` only gives another type, or null.
Value reinterpreted(Value value);
/// The plain integers. Those of a constant are no constant, so weights are not folded into floats.
Value storedOf(Builder &b, Value x);
/// `integers` with the element type of `like`.
Value withQuantizedType(Builder &b, Value integers, Type like);

Expr roundHalfAway(Expr x);
/// What nn.dequantize and nn.quantize do, from and to plain integers.
Value realsOf(Builder &b, Value integers, const kernels::Quantization &from);
Value roundToStored(Builder &b, Value reals, const kernels::Quantization &to);
/// What an nn.quantized does, as its float op between nn.dequantize and nn.quantize.
Values computeInFloat(Builder &b, Operation *quantized, ValueRange operands);

} // namespace lathe::nn
