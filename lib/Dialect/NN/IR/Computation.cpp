#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/ShapeOps.h"

namespace lathe::nn {

std::optional<Shape> Fact::ints() const {
  LATHE_REQUIRE(isInteger(dtype), "expected integers, found ", dtype);
  return tensor ? tensor->toInts() : partialInts(value);
}

Shape Fact::ints(int64_t count, StringRef what) const {
  if (shape)
    LATHE_REQUIRE(!isStatic() || elementCount(*shape) == count, "expected ",
                  counted(count, "value"), " for ", what, ", found ", elementCount(*shape));
  return ints().value_or(Shape(count, kDynamic));
}

std::optional<Shape> Fact::knownInts() const {
  std::optional<Shape> elements = ints();
  return tensor || (elements && lathe::isStatic(*elements)) ? elements : std::nullopt;
}

Tensor Fact::known() const {
  if (tensor)
    return *tensor;
  return isConstant(value) ? constantValue(value) : Tensor();
}

DType commonDType(Facts operands) {
  LATHE_REQUIRE(!operands.empty(), "there are no operands");
  for (const Fact &operand : operands)
    LATHE_REQUIRE(operand.dtype == operands[0].dtype,
                  "the operands' dtypes differ: ", operands[0].dtype, " and ", operand.dtype);
  return operands[0].dtype;
}

Specs inferResults(Operation *op) {
  SmallVector<Fact, 4> facts;
  for (const Value operand : op->getOperands()) {
    LATHE_REQUIRE(!isQuantized(operand) || isQuantizedFamily(op) || isa<ShapeOp>(op),
                  "it does not take quantized numbers");
    facts.emplace_back(operand);
  }
  return cast<Computation>(op).infer(facts);
}

Tensors evaluate(Operation *op, Inputs operands) {
  auto computation = cast<Computation>(op);
  const SmallVector<Fact, 4> facts(operands.begin(), operands.end());
  Tensors results = computation.compute(operands, computation.infer(facts));
  for (Tensor &result : results)
    for (const Tensor &operand : operands)
      if (!isNumeric(result.dtype()) && operand.dtype() == result.dtype())
        result.retain(operand);
  return results;
}

mlir::LogicalResult verifyComputation(Operation *op) {
  try {
    const Specs inferred = inferResults(op);
    for (auto [spec, result] : llvm::zip(inferred, op->getResults()))
      LATHE_REQUIRE(op->hasAttr(kHasNoResultTypes) || spec.compatible(specOf(result)), "gives ",
                    spec, ", not ", specOf(result));
    return mlir::success();
  } catch (const std::exception &error) {
    return op->emitOpError(error.what());
  }
}

} // namespace lathe::nn
