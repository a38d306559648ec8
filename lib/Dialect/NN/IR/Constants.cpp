#include "Dialect/NN/IR/Constants.h"

#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Expression.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/ShapeOps.h"
#include "Kernels/Movement.h"
#include "Tensor/Packing.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::nn {
namespace {

constexpr llvm::StringLiteral kPending = "nn.pending";
/// Up to this many elements go into uniqued attributes, which live as long as the context.
constexpr int64_t kSmall = 1 << 13;
/// A broadcast beyond this size stays visible to rewrites, which can often drop it.
constexpr int64_t kSmallBroadcast = 64;
/// An op that makes more than this out of much less is left to run, as it would bloat the file.
constexpr int64_t kLargeExpansion = 1 << 20;

int64_t sizeOf(ValueRange values) {
  int64_t total = 0;
  for (const Value value : values)
    total = addDims(total, specOf(value).isStatic() ? elementCount(shapeOf(value)) : kDynamic);
  return total;
}

/// Dense attributes cannot have a quantized element type.
bool canBeDense(Type type) { return !isQuantized(type); }

/// The width of the numbers if `bytes` hold several of them in each byte, and otherwise 0. Such a
/// weight stays packed in its file, and is unpacked on each access.
unsigned packedBits(mlir::ShapedType type, StringRef bytes) {
  auto element = dyn_cast<mlir::quant::QuantizedType>(type.getElementType());
  const unsigned bits = element ? element.getStorageTypeIntegralWidth() : 0;
  return (bits == 2 || bits == 4) && bytes.size() < type.getNumElements() &&
                 bytes.size() == packedSize(type.getNumElements(), bits)
             ? bits
             : 0;
}

mlir::ElementsAttr toBlob(mlir::ShapedType type, const Bytes &bytes) {
  mlir::AsmResourceBlob blob = mlir::UnmanagedAsmResourceBlob::allocateWithAlign(
      {bytes.view.data(), bytes.view.size()}, 1, [owner = bytes.owner](void *, size_t, size_t) {});
  // Blob names must be unique, and the manager would search for a free one from the start.
  auto &manager = mlir::DenseResourceElementsHandle::getManagerInterface(type.getContext());
  size_t free = 0;
  for (size_t step = 1 << 24; step > 0; step /= 2)
    if (manager.getBlobManager().lookup(cat("weights", free + step - 1)))
      free += step;
  return mlir::DenseResourceElementsAttr::get(type, cat("weights", free), std::move(blob));
}

StringRef blobBytes(mlir::DenseResourceElementsAttr attribute) {
  const ArrayRef<char> data = attribute.getData();
  return {data.data(), data.size()};
}

} // namespace

static SmallVector<Operation *> expressionOf(Value constant, function_ref<bool(Value)> isKnown) {
  llvm::SmallSetVector<Operation *, 8> ordered;
  SmallVector<Operation *> stack{constant.getDefiningOp()};
  while (!stack.empty()) {
    const size_t depth = stack.size();
    Operation *op = stack.back();
    for (const Value operand : op->getOperands())
      if (!ordered.contains(operand.getDefiningOp()) && !isKnown(operand))
        stack.push_back(operand.getDefiningOp());
    if (stack.size() == depth)
      ordered.insert(stack.pop_back_val());
  }
  return {ordered.begin(), ordered.end()};
}

SmallVector<Operation *> expressionOf(Value constant) {
  return expressionOf(constant, [](Value) { return false; });
}

Identity identityOf(Value constant) {
  const SmallVector<Operation *> ops = expressionOf(constant);
  Identity identity;
  auto addValue = [&](Value value) {
    const auto place = llvm::find(ops, value.getDefiningOp()) - ops.begin();
    identity.insert(identity.end(), place + 1, nullptr);
    identity.insert(identity.end(), cast<mlir::OpResult>(value).getResultNumber() + 1,
                    value.getType().getAsOpaquePointer());
  };
  for (Operation *op : ops) {
    identity.push_back(op->getName().getAsOpaquePointer());
    identity.push_back(op->getAttrDictionary().getAsOpaquePointer());
    llvm::for_each(op->getOperands(), addValue);
  }
  addValue(constant);
  return identity;
}

bool isPending(Operation *op) { return op->getDiscardableAttr(kPending) != nullptr; }

void setPending(Operation *op, bool pending) {
  if (pending)
    op->setDiscardableAttr(kPending, mlir::UnitAttr::get(op->getContext()));
  else
    op->removeDiscardableAttr(kPending);
}

bool isConstant(Operation *op) { return op && (isa<ConstantOp>(op) || isPending(op)); }

bool isConstant(Value value) { return value && isConstant(value.getDefiningOp()); }

Tensor constantValue(Value value) {
  return evaluateExpression(value, [](Value) { return Tensor(); });
}

Tensor evaluateExpression(Value value, function_ref<Tensor(Value)> known) {
  if (auto constant = value.getDefiningOp<ConstantOp>())
    return fromAttribute(constant.getValue());
  const SmallVector<Operation *> expression =
      expressionOf(value, [&](Value operand) { return bool(known(operand)); });
  llvm::SmallDenseMap<Value, std::pair<Tensor, int>, 8> results;
  for (Operation *op : expression)
    for (const Value operand : op->getOperands())
      ++results[operand].second;
  for (Operation *op : expression) {
    Tensors operands;
    for (const Value operand : op->getOperands()) {
      auto &[tensor, usesLeft] = results[operand];
      tensor = tensor ? tensor : known(operand);
      operands.push_back(--usesLeft > 0 ? tensor : std::move(tensor));
    }
    const Tensors made =
        isa<ConstantOp>(op) ? Tensors{constantValue(op->getResult(0))} : evaluate(op, operands);
    for (auto [result, tensor] : llvm::zip(op->getResults(), made))
      results[result].first = tensor;
  }
  return results[value].first;
}

void releaseConstant(Value value) {
  for (Operation *op : expressionOf(value))
    if (auto constant = dyn_cast<ConstantOp>(op))
      if (auto blob = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue()))
        releasePages(blobBytes(blob));
}

std::optional<Shape> constantInts(Value value) {
  if (!isConstant(value) || !isInteger(dtypeOf(value)) || isQuantized(value) ||
      sizeOf(value) > kSmall)
    return std::nullopt;
  return constantValue(value).toInts();
}

std::optional<double> uniformValue(Value value) {
  if (auto broadcast = value.getDefiningOp<BroadcastToOp>())
    value = broadcast.getInput();
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant || !isNumeric(dtypeOf(value)) || isComplex(dtypeOf(value)))
    return std::nullopt;
  auto dense = dyn_cast<mlir::DenseElementsAttr>(constant.getValue());
  if (!dense || !dense.isSplat() || dense.empty())
    return std::nullopt;
  return fromAttribute(dense.resizeSplat(dense.getType().clone(Dims()))).toDoubles()[0];
}

mlir::ElementsAttr toAttribute(mlir::ShapedType type, const Tensor &tensor) {
  if (tensor.dtype() == DType::String) {
    const auto strings = tensor.values<std::string_view>();
    return mlir::DenseElementsAttr::get(type,
                                        SmallVector<StringRef>(strings.begin(), strings.end()));
  }
  const Tensor stored = tensor.isSplat() ? tensor.part(0, {}) : tensor;
  if (stored.size() > kSmall || !canBeDense(type))
    return toBlob(type, tensor.bytes());
  if (tensor.dtype() == DType::Bool)
    return mlir::DenseElementsAttr::get(type, stored.values<bool>());
  return mlir::DenseElementsAttr::getFromRawBuffer(type,
                                                   {stored.data<char>(), stored.raw().size()});
}

mlir::ElementsAttr toAttribute(mlir::ShapedType type, const Bytes &bytes) {
  if (const unsigned bits = packedBits(type, bytes.view))
    return type.getNumElements() > kSmall
               ? toBlob(type, bytes)
               : toAttribute(type, unpackBits(dtypeOf(type), type.getShape(), bytes.view, bits));
  const auto width = static_cast<int64_t>(lathe::sizeOf(dtypeOf(type)));
  if (type.getNumElements() > kSmall && isNumeric(dtypeOf(type)) &&
      multiplyDims(type.getNumElements(), width) == bytes.view.size())
    return toBlob(type, bytes);
  return toAttribute(type, Tensor::over(dtypeOf(type), type.getShape(), bytes));
}

Tensor fromAttribute(mlir::ElementsAttr attribute) {
  const DType dtype = dtypeOf(attribute.getType());
  const Dims shape = attribute.getShapedType().getShape();
  // The context owns the bytes, and outlives whatever runs in it.
  static const auto kContext = std::make_shared<int>();
  if (auto blob = dyn_cast<mlir::DenseResourceElementsAttr>(attribute)) {
    if (const unsigned bits = packedBits(blob.getType(), blobBytes(blob)))
      return unpackBits(dtype, shape, blobBytes(blob), bits);
    return Tensor::over(dtype, shape, {blobBytes(blob), kContext});
  }
  auto dense = dyn_cast<mlir::DenseElementsAttr>(attribute);
  LATHE_REQUIRE(dense, "a constant is neither dense nor a resource");
  if (dense.empty())
    return {dtype, shape};

  const Dims storedShape = dense.isSplat() ? Dims() : shape;
  Tensor stored;
  if (dtype == DType::String) {
    stored = Tensor(dtype, storedShape);
    std::copy_n(dense.value_begin<StringRef>(), stored.size(),
                stored.mutableData<std::string_view>());
  } else if (dtype == DType::Bool) {
    stored = Tensor(dtype, storedShape);
    std::copy_n(dense.value_begin<bool>(), stored.size(), stored.mutableData<bool>());
  } else {
    const ArrayRef<char> data = dense.getRawData();
    stored = Tensor::over(dtype, storedShape, {{data.data(), data.size()}, kContext});
  }
  return stored.size() == dense.size() ? stored.reshaped(shape)
                                       : kernels::broadcastTo(stored, shape);
}

Tensors fold(Operation *op) {
  if (isPending(op) || op->getNumResults() == 0 || isQuantizedFamily(op))
    return {};
  if (!llvm::all_of(op->getOperands(), [](Value operand) { return isConstant(operand); })) {
    const Value result = op->getResult(0);
    const std::optional<Shape> ints = op->getNumResults() == 1 ? partialInts(result) : std::nullopt;
    if (ints && isStatic(*ints) && canBeDense(result.getType()))
      return {Tensor::ofInts(dtypeOf(result), shapeOf(result), *ints)};
    return {};
  }
  if (llvm::any_of(op->getResultTypes(), [](Type t) { return !isData(dtypeOf(t)); }))
    return {};
  const int64_t size = sizeOf(op->getResults());
  if (size > (isa<BroadcastToOp>(op) ? kSmallBroadcast : kSmall)) {
    setPending(op, size <= kLargeExpansion || size / 2 <= sizeOf(op->getOperands()));
    return {};
  }
  try {
    return evaluate(op, llvm::map_to_vector(op->getOperands(), constantValue));
  } catch (const Error &) {
    // The op may sit in a branch that is never taken, so its fault is one for run time.
    return {};
  }
}

} // namespace lathe::nn
