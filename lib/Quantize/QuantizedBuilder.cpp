#include "Quantize/QuantizedBuilder.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Quantize/Graph.h"

namespace lathe::quant {

using namespace nn;

QuantizedBuilder::QuantizedBuilder(MLIRContext *context, const TargetRules &target,
                                   const Ranges &ranges, Weights &weights)
    : ops(context), b(ops, ops.getUnknownLoc()), target(target), ranges(ranges), weights(weights) {}

Type QuantizedBuilder::typeOf(const Quantization &quantization, Type like) {
  return withShape(quantizedType(ops.getContext(), quantization, {}), specOf(like).shape);
}

Value QuantizedBuilder::converted(Value made, Type type) {
  if (made.getType() == type)
    return made;
  Value &known = conversions[{made, type}];
  if (known)
    return known;
  mlir::OpBuilder after(ops.getContext());
  after.setInsertionPointAfterValue(made);
  Builder there(after, made.getDefiningOp() && !isConstant(made) ? made.getLoc() : b.location);
  known = isQuantized(type) ? quantize(there, made, type) : dequantize(there, made);
  if (isConstant(made) && isQuantized(type))
    setPending(known.getDefiningOp(), true);
  return known;
}

Value QuantizedBuilder::convert(Value made, const Quantization &quantization) {
  return converted(made, typeOf(quantization, made.getType()));
}

Value QuantizedBuilder::asFloat(Value old) {
  const Value value = made(old);
  return isFloat32(old) && isQuantized(value)
             ? converted(value, b.type({DType::F32, specOf(value).shape}))
             : value;
}

Value QuantizedBuilder::as(Value old, const Quantization &quantization) {
  return convert(made(old), quantization);
}

Value QuantizedBuilder::asIntegers(Value old, DType storage) {
  const Value value = made(old);
  if (isQuantized(value) && dtypeOf(value) == storage)
    return value;
  std::optional<Quantization> wanted = ranges.of(old, storage);
  if (isQuantized(value) && (!wanted || sizeOf(dtypeOf(value)) == 1))
    wanted = spanning(rangeOf(quantizationOf(value.getType())), storage);
  return wanted ? convert(value, *wanted) : Value();
}

Values QuantizedBuilder::quantized(Operation *op, ValueRange operands,
                                   const std::optional<Quantization> &result,
                                   bool asymmetricInput) {
  const auto types = llvm::map_to_vector(op->getResults(), [&](Value old) {
    return result && isFloat32(old) ? typeOf(*result, old.getType()) : old.getType();
  });
  Values results = makeQuantized(b, op, operands, types, asymmetricInput);
  // The float module may know sizes that the shape function alone does not.
  for (auto [value, old] : llvm::zip(results, op->getResults()))
    value.setType(withShape(value.getType(), specOf(old).shape));
  return results;
}

Operation *QuantizedBuilder::clone(Operation *op, const mlir::IRMapping &changes) {
  mlir::IRMapping operands = changes;
  op->walk([&](Operation *user) {
    for (const Value operand : user->getOperands())
      if (!operands.contains(operand) && counterparts.contains(operand))
        operands.map(operand, asFloat(operand));
  });
  return ops.clone(*op, operands);
}

bool QuantizedBuilder::isLegal(Value result) const {
  return target.checkLegal(result.getDefiningOp()).kind == Legality::Kind::Legal;
}

} // namespace lathe::quant
