#include "Dialect/NN/IR/Dialect.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(lathe::nn::NNDialect)

#include "Dialect/NN/IR/Interfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "Dialect/NN/IR/Types.cpp.inc"

namespace lathe::nn {

static_assert(kDynamic == mlir::ShapedType::kDynamic);

// Each family of ops adds itself, from the file that holds its generated code.
void addChannelFamily(NNDialect &dialect);
void addCompositeFamily(NNDialect &dialect);
void addCoreFamily(NNDialect &dialect);
void addIndexFamily(NNDialect &dialect);
void addLayerFamily(NNDialect &dialect);
void addListFamily(NNDialect &dialect);
void addMathFamily(NNDialect &dialect);
void addPipelineFamily(NNDialect &dialect);
void addSearchFamily(NNDialect &dialect);
void addQuantizedFamily(NNDialect &dialect);
void addShapeFamily(NNDialect &dialect);
void addSignalFamily(NNDialect &dialect);
void addTableFamily(NNDialect &dialect);

NNDialect::NNDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<NNDialect>()) {
  addTypes<StringType, ResourceType, VariantType>();
  addChannelFamily(*this);
  addCompositeFamily(*this);
  addCoreFamily(*this);
  addIndexFamily(*this);
  addLayerFamily(*this);
  addListFamily(*this);
  addMathFamily(*this);
  addPipelineFamily(*this);
  addSearchFamily(*this);
  addQuantizedFamily(*this);
  addShapeFamily(*this);
  addSignalFamily(*this);
  addTableFamily(*this);
}

Type NNDialect::parseType(mlir::DialectAsmParser &parser) const {
  StringRef mnemonic;
  Type type;
  if (!generatedTypeParser(parser, &mnemonic, type).has_value())
    parser.emitError(parser.getNameLoc(), "unknown nn type: ") << mnemonic;
  return type;
}

void NNDialect::printType(Type type, mlir::DialectAsmPrinter &printer) const {
  (void)generatedTypePrinter(type, printer);
}

Operation *NNDialect::materializeConstant(mlir::OpBuilder &builder, Attribute value, Type type,
                                          Location location) {
  return ConstantOp::create(builder, location, type, cast<mlir::ElementsAttr>(value));
}

namespace {

std::optional<DType> integerDType(unsigned width, bool isSigned) {
  if (width == 1)
    return DType::Bool;
  if (!llvm::is_contained({8U, 16U, 32U, 64U}, width))
    return std::nullopt;
  return static_cast<DType>(static_cast<unsigned>(isSigned ? DType::I8 : DType::U8) +
                            llvm::Log2_32(width / 8));
}

} // namespace

std::optional<DType> findDType(Type type) {
  if (auto tensor = dyn_cast<mlir::TensorType>(type))
    type = tensor.getElementType();
  using Found = std::optional<DType>;
  return llvm::TypeSwitch<Type, Found>(type)
      .Case([](mlir::Float32Type) { return DType::F32; })
      .Case([](mlir::IntegerType t) { return integerDType(t.getWidth(), !t.isUnsigned()); })
      .Case([](mlir::Float16Type) { return DType::F16; })
      .Case([](mlir::BFloat16Type) { return DType::BF16; })
      .Case([](mlir::Float64Type) { return DType::F64; })
      .Case([](mlir::ComplexType t) -> Found {
        if (t.getElementType().isF32())
          return DType::C64;
        return t.getElementType().isF64() ? Found(DType::C128) : std::nullopt;
      })
      .Case([](StringType) { return DType::String; })
      .Case([](ResourceType) { return DType::Resource; })
      .Case([](VariantType) { return DType::Variant; })
      .Case([](mlir::quant::QuantizedType t) {
        return integerDType(std::max(8U, t.getStorageTypeIntegralWidth()), t.isSigned());
      })
      .Default(std::nullopt);
}

DType dtypeOf(Type type) {
  if (const std::optional<DType> dtype = findDType(type))
    return *dtype;
  fail("the type ", type, " is not supported");
}

Spec specOf(Type type) {
  if (auto ranked = dyn_cast<mlir::RankedTensorType>(type))
    return {dtypeOf(type), Shape(ranked.getShape())};
  return {dtypeOf(type), std::nullopt};
}

Type typeOf(MLIRContext *context, DType dtype) {
  mlir::Builder types(context);
  const unsigned width = 8 * sizeOf(dtype);
  // clang-format off
  switch (dtype) {
  case DType::Bool: return types.getI1Type();
  case DType::F16: return types.getF16Type();
  case DType::BF16: return types.getBF16Type();
  case DType::F32: return types.getF32Type();
  case DType::F64: return types.getF64Type();
  case DType::C64: case DType::C128: return mlir::ComplexType::get(typeOf(context, realOf(dtype)));
  case DType::String: return StringType::get(context);
  case DType::Resource: return ResourceType::get(context);
  case DType::Variant: return VariantType::get(context);
  default: return isSigned(dtype) ? types.getIntegerType(width) : types.getIntegerType(width, false);
  }
  // clang-format on
}

mlir::TensorType withShape(Type type, const std::optional<Shape> &shape) {
  auto tensor = dyn_cast<mlir::TensorType>(type);
  const Type element = tensor ? tensor.getElementType() : type;
  if (!shape)
    return mlir::UnrankedTensorType::get(element);
  LATHE_REQUIRE(shape->size() <= kMaxRank, "a tensor has rank ", shape->size(), "; the limit is ",
                kMaxRank);
  elementCount(*shape);
  return mlir::RankedTensorType::get(*shape, element);
}

mlir::TensorType typeOf(MLIRContext *context, const Spec &spec) {
  return withShape(typeOf(context, spec.dtype), spec.shape);
}

StringRef layerOf(Operation *op) {
  auto named = op->getLoc()->findInstanceOf<mlir::NameLoc>();
  return named ? named.getName().getValue() : "";
}

std::string describe(Operation *op) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return opaque.getSource().str();
  if (auto composite = dyn_cast<CompositeOp>(op))
    return composite.getSource().split('.').second.str();
  if (isa<QuantizedOp>(op))
    return "quantized " + describe(FloatTwin(op).op);
  const StringRef name = op->getName().stripDialect();
  auto kind = op->getAttrOfType<mlir::StringAttr>("kind");
  if (!kind)
    return name.str();
  return name == "unary" || name == "binary" ? kind.str() : cat(name, " ", kind.getValue());
}

} // namespace lathe::nn
