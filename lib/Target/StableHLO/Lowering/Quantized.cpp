// An op on quantized types means: dequantize, compute, quantize.
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// Whether the op is a broadcast that only arithmetic reads, which dequantizes it anyway.
bool onlyFeedsArithmetic(Operation *op) {
  return op->getName().stripDialect().ends_with("broadcast_in_dim") &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return llvm::is_contained({"add", "subtract", "multiply", "maximum", "minimum", "clamp"},
                                     user->getName().stripDialect());
         });
}

} // namespace

Value storedConstant(Builder &b, mlir::ElementsAttr value) {
  const auto dense = dyn_cast<mlir::DenseIntElementsAttr>(value);
  if (!dense || !value.getElementType().isInteger(4)) {
    dtypeOf(value.getType());
    return b.constant(value);
  }
  const bool isUnsigned = value.getElementType().isUnsignedInteger();
  Tensor wide(isUnsigned ? DType::U8 : DType::I8, value.getShapedType().getShape());
  llvm::transform(dense, wide.mutableData<int8_t>(), [&](const llvm::APInt &x) {
    return static_cast<int8_t>(isUnsigned ? x.getZExtValue() : x.getSExtValue());
  });
  return b.constant(wide);
}

Value asDeclared(Builder &b, const Node &n, Value x, unsigned result) {
  const Type type = n.op->getResult(result).getType();
  if (!isQuantized(type) || mlir::getElementTypeOrSelf(x) == mlir::getElementTypeOrSelf(type))
    return x;
  const kernels::Quantization q = quantizationOf(type);
  LATHE_REQUIRE(q.grid.empty() || (q.grid.size() == rankOf(x) &&
                                   llvm::all_of(llvm::zip(q.grid, shapeOf(x)),
                                                [](auto axis) {
                                                  return std::get<0>(axis) == 1 ||
                                                         std::get<0>(axis) == std::get<1>(axis);
                                                })),
                "its scales do not suit ", specOf(x));
  if (isQuantized(x) || isFloat(dtypeOf(x)))
    return quantize(b, b.cast(dequantize(b, x), DType::F32), type);
  LATHE_REQUIRE(sizeOf(dtypeOf(x)) == sizeOf(q.storage), dtypeOf(x), " cannot be stored as ",
                q.storage);
  return withQuantizedType(b, b.cast(x, q.storage), type);
}

Values lowerQuantized(Builder &b, Node &n, Lowering lowering) {
  for (Value &operand : n.operands)
    operand = isQuantized(operand) ? dequantize(b, operand) : operand;
  Values results = lowering(b, n);
  for (auto [i, result] : llvm::enumerate(results))
    if (i < n.op->getNumResults() && !onlyFeedsArithmetic(n.op))
      result = asDeclared(b, n,
                          isQuantized(n.op->getResult(i)) && !isQuantized(result)
                              ? b.cast(result, DType::F32)
                              : result,
                          i);
  return results;
}

} // namespace lathe::hlo
