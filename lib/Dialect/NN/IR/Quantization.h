// Quantized tensors have MLIR's uniform quantized types: per tensor, per axis or per block. Their
// dtype is that of the storage, with 4-bit numbers held one to a byte.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Kernels/Quantized.h"

namespace lathe::nn {

/// For an element type or a tensor type.
bool isQuantized(Type type);
inline bool isQuantized(Value value) { return value && isQuantized(value.getType()); }
/// Whether `op` is one of QuantizedOps.td.
bool isQuantizedFamily(Operation *op);

/// Throws unless `type` is a quantized tensor type.
kernels::Quantization quantizationOf(Type type);
/// The tensor type of `shape`. Throws if the parameters do not suit it.
mlir::TensorType quantizedType(MLIRContext *context, const kernels::Quantization &quantization,
                               Dims shape);

/// `x`, which is float or quantized, with the element type of `like`.
Value quantize(Builder &b, Value x, Type like);
/// `x` as float32 if it is quantized or float16; otherwise `x`.
Value dequantize(Builder &b, Value x);
/// The same stored numbers with the element type of `like`. Either may be plain integers.
Value reinterpret(Builder &b, Value x, Type like);
/// What the float op `op` does, on `operands`, with the element types of `results`.
Values makeQuantized(Builder &b, Operation *op, ValueRange operands, mlir::TypeRange results,
                     bool asymmetricInput = false);

/// The float op that an nn.quantized stands for, in a block of its own. A float32 argument takes
/// the place of each quantized operand; the other operands are shared.
class FloatTwin {
public:
  explicit FloatTwin(Operation *quantized);

  Operation *op;

private:
  mlir::Block block;
};

/// The kernel of nn.quantized.
Tensors computeQuantized(Operation *quantized, Inputs in, ArrayRef<Spec> out);

} // namespace lathe::nn
