#include "Dialect/NN/IR/QuantizedOps.h"

#include "Dialect/NN/IR/Quantization.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/QuantizedOps.cpp.inc"

namespace lathe::nn {

void addQuantizedFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/QuantizedOps.cpp.inc"
      >();
}

Specs QuantizeOp::infer(Facts in) {
  LATHE_REQUIRE(isQuantized(getType()), "its result is not quantized");
  LATHE_REQUIRE(isFloat(in[0].dtype) || isQuantized(getInput().getType()), "cannot quantize ",
                in[0].dtype);
  return {{dtypeOf(getType()), in[0].shape}};
}

Tensors QuantizeOp::compute(Inputs in, ArrayRef<Spec>) {
  const kernels::Quantization to = quantizationOf(getType());
  if (!isQuantized(getInput().getType()))
    return {kernels::quantize(in[0], to)};
  const kernels::Quantization from = quantizationOf(getInput().getType());
  const kernels::Multiplier ratio(static_cast<double>(from.scale()) / to.scale());
  return {kernels::store(kernels::multiply(kernels::centre(in[0], from, DType::I32), ratio), to)};
}

Specs DequantizeOp::infer(Facts in) {
  LATHE_REQUIRE(isNarrowFloat(in[0].dtype) || isQuantized(getInput().getType()),
                "cannot dequantize ", in[0].dtype);
  return {{DType::F32, in[0].shape}};
}

Tensors DequantizeOp::compute(Inputs in, ArrayRef<Spec>) {
  const Type type = getInput().getType();
  return {isQuantized(type) ? kernels::dequantize(in[0], quantizationOf(type))
                            : in[0].cast(DType::F32)};
}

Specs QuantizedOp::infer(Facts in) {
  SmallVector<Fact, 4> reals(in);
  for (auto [fact, operand] : llvm::zip(reals, getInputs()))
    if (isQuantized(operand))
      fact.dtype = DType::F32;
  const FloatTwin twin(*this);
  Specs specs = cast<Computation>(twin.op).infer(reals);
  for (auto [spec, result] : llvm::zip(specs, getOutputs()))
    if (isQuantized(result) || onlyMovesElements(twin.op))
      spec.dtype = dtypeOf(result);
  return specs;
}

Tensors QuantizedOp::compute(Inputs in, ArrayRef<Spec> out) {
  return computeQuantized(*this, in, out);
}

} // namespace lathe::nn
