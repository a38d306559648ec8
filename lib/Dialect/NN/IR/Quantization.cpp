#include "Dialect/NN/IR/Quantization.h"

#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/BinaryKind.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::nn {
namespace {

using mlir::quant::UniformQuantizedPerAxisType;
using mlir::quant::UniformQuantizedSubChannelType;
using mlir::quant::UniformQuantizedType;

/// Inserts an op whose results have their element types already, and infers their shapes.
Values insertTyped(Builder &b, const mlir::OperationState &state) {
  const mlir::OwningOpRef<Operation *> draft = Operation::create(state);
  return b.remake(*draft, state.operands);
}

Values wrap(Builder &b, StringRef op, mlir::DictionaryAttr settings, ValueRange operands,
            mlir::TypeRange results, bool asymmetricInput = false) {
  mlir::OperationState state(b.location, QuantizedOp::getOperationName());
  QuantizedOp::build(b.ops, state, results, operands, op, settings, asymmetricInput);
  return insertTyped(b, state);
}

Type withFloats(Type type) {
  return cast<mlir::TensorType>(type).clone(mlir::Float32Type::get(type.getContext()));
}

} // namespace

bool isQuantized(Type type) {
  return isa<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
}

bool isQuantizedFamily(Operation *op) { return isa<QuantizeOp, DequantizeOp, QuantizedOp>(op); }

kernels::Quantization quantizationOf(Type type) {
  auto element = dyn_cast<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  LATHE_REQUIRE(element, "expected quantized numbers, found ", dtypeOf(type));
  kernels::Quantization result{dtypeOf(type), element.getStorageTypeMin(),
                               element.getStorageTypeMax()};
  if (auto whole = dyn_cast<UniformQuantizedType>(element)) {
    result.scales = {static_cast<float>(whole.getScale())};
    result.zeroPoints = {whole.getZeroPoint()};
  } else if (auto perAxis = dyn_cast<UniformQuantizedPerAxisType>(element)) {
    result.scales.assign(perAxis.getScales().begin(), perAxis.getScales().end());
    result.zeroPoints = perAxis.getZeroPoints().vec();
    result.grid.assign(specOf(type).rank(), 1);
    result.grid[resolveAxis(perAxis.getQuantizedDimension(), specOf(type).rank())] =
        static_cast<int64_t>(result.scales.size());
  } else if (auto perBlock = dyn_cast<UniformQuantizedSubChannelType>(element)) {
    result.scales = fromAttribute(perBlock.getScales()).cast(DType::F32).values<float>().vec();
    for (const llvm::APInt &zero : perBlock.getZeroPoints().getValues<llvm::APInt>())
      result.zeroPoints.push_back(element.isSigned() ? zero.getSExtValue()
                                                     : static_cast<int64_t>(zero.getZExtValue()));
    result.grid = Shape(perBlock.getScales().getType().getShape());
  } else {
    fail("the type ", type, " is not supported");
  }
  return result;
}

mlir::TensorType quantizedType(MLIRContext *context, const kernels::Quantization &q, Dims shape) {
  const size_t blocks = elementCount(q.grid);
  LATHE_REQUIRE(q.scales.size() == blocks && q.zeroPoints.size() == blocks, "it has ",
                counted(q.scales.size(), "scale"), " and ",
                counted(q.zeroPoints.size(), "zero point"), " where ", blocks, " are expected");
  LATHE_REQUIRE(llvm::all_of(q.zeroPoints, [](int64_t zero) { return llvm::isInt<32>(zero); }),
                "a zero point is out of range");
  SmallVector<int32_t> cutAxes;
  Shape blockSizes;
  for (auto [axis, count] : llvm::enumerate(q.grid)) {
    if (count == 1)
      continue;
    LATHE_REQUIRE(count > 0 && shape[axis] > 0 && shape[axis] % count == 0, "scales of ",
                  show(q.grid), " do not suit its shape ", show(shape));
    cutAxes.push_back(static_cast<int32_t>(axis));
    blockSizes.push_back(shape[axis] / count);
  }
  mlir::Builder make(context);
  const unsigned flags = isSigned(q.storage) ? mlir::quant::QuantizationFlags::Signed : 0;
  const unsigned bits = std::bit_width(static_cast<uint64_t>(q.high)) + (q.low < 0 ? 1 : 0);
  const Type storage = make.getIntegerType(bits);
  const Type real = make.getF32Type();
  if (cutAxes.empty())
    return withShape(UniformQuantizedType::get(flags, storage, real, q.scales[0], q.zeroPoints[0],
                                               q.low, q.high),
                     Shape(shape));
  if (blockSizes == Shape{1})
    return withShape(UniformQuantizedPerAxisType::get(flags, storage, real,
                                                      llvm::to_vector_of<double>(q.scales),
                                                      q.zeroPoints, cutAxes[0], q.low, q.high),
                     Shape(shape));
  const auto zeros = llvm::map_to_vector(
      q.zeroPoints, [&](int64_t zero) { return llvm::APInt(64, zero, true).trunc(bits); });
  return withShape(
      UniformQuantizedSubChannelType::get(
          flags, storage, real,
          mlir::DenseElementsAttr::get(mlir::RankedTensorType::get(q.grid, real),
                                       ArrayRef(q.scales)),
          mlir::DenseElementsAttr::get(mlir::RankedTensorType::get(q.grid, storage), zeros),
          cutAxes, blockSizes, q.low, q.high),
      Shape(shape));
}

Value quantize(Builder &b, Value x, Type like) {
  mlir::OperationState state(b.location, QuantizeOp::getOperationName());
  QuantizeOp::build(b.ops, state, like, x);
  return insertTyped(b, state)[0];
}

Value dequantize(Builder &b, Value x) {
  return isQuantized(x) || dtypeOf(x) == DType::F16 ? b.make<DequantizeOp>(x) : x;
}

Value reinterpret(Builder &b, Value x, Type like) {
  return wrap(b, ReshapeOp::getOperationName(), b.ops.getDictionaryAttr({}), {x, b.shape(x)},
              like)[0];
}

Values makeQuantized(Builder &b, Operation *op, ValueRange operands, mlir::TypeRange results,
                     bool asymmetricInput) {
  return wrap(b, op->getName().getStringRef(), op->getAttrDictionary(), operands, results,
              asymmetricInput);
}

FloatTwin::FloatTwin(Operation *quantized) {
  auto source = cast<QuantizedOp>(quantized);
  mlir::OperationState state(source.getLoc(), source.getOp());
  LATHE_REQUIRE(
      state.name.hasInterface<Computation>() &&
          !llvm::is_contained({QuantizeOp::getOperationName(), DequantizeOp::getOperationName(),
                               QuantizedOp::getOperationName()},
                              source.getOp()),
      quote(source.getOp()), " has no quantized form");
  for (const Value operand : source.getInputs())
    state.addOperands(isQuantized(operand)
                          ? block.addArgument(withFloats(operand.getType()), operand.getLoc())
                          : operand);
  for (const Type type : source->getResultTypes())
    state.addTypes(isQuantized(type) ? withFloats(type) : type);
  state.addAttributes(source.getSettings().getValue());
  op = Operation::create(state);
  block.push_back(op);
}

} // namespace lathe::nn
