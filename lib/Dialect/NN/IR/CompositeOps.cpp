#include "Dialect/NN/IR/CompositeOps.h"

#include "Dialect/NN/IR/Quantization.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/CompositeOps.cpp.inc"

namespace lathe::nn {

void addCompositeFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/CompositeOps.cpp.inc"
      >();
}

Tensors CompositeOp::execute(Inputs in, Runtime &runtime) {
  return runtime.runRegion(getBody(), in);
}

Tensors StateOp::execute(Inputs, Runtime &runtime) {
  if (const Tensor &value = runtime.state(getKey())) {
    LATHE_REQUIRE(value.spec() == specOf(getType()), "the state ", quote(getKey()), " holds ",
                  value.spec(), ", not ", specOf(getType()));
    return {value};
  }
  const Tensor zeros = Tensor::zeros(dtypeOf(getType()), getType().getShape());
  return {isQuantized(getType()) ? kernels::quantize(zeros, quantizationOf(getType())) : zeros};
}

Tensors SetStateOp::execute(Inputs in, Runtime &runtime) {
  runtime.state(getKey()) = in[0];
  return {};
}

} // namespace lathe::nn
