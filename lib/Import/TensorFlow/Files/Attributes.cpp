#include "Import/TensorFlow/Files/Attributes.h"

#include "Dialect/NN/IR/Constants.h"
#include "Kernels/Movement.h"
#include "llvm/Support/LEB128.h"

namespace lathe::tf {
namespace {

template <typename T>
Tensor listAs(DType dtype, const google::protobuf::RepeatedField<T> &list) {
  const StringRef bytes(reinterpret_cast<const char *>(list.data()), list.size() * sizeof(T));
  return Tensor::over(dtype, static_cast<int64_t>(bytes.size() / sizeOf(dtype)), {bytes, nullptr});
}

/// The values that a tensor without raw content lists, as a vector.
Tensor listedValues(const wire::TensorProto &proto, DType dtype) {
  const auto &strings = proto.string_val();
  // clang-format off
  switch (dtype) {
  case DType::F32: return listAs(dtype, proto.float_val());
  case DType::F64: return listAs(dtype, proto.double_val());
  case DType::C64: return listAs(dtype, proto.scomplex_val());
  case DType::C128: return listAs(dtype, proto.dcomplex_val());
  case DType::I64: return listAs(dtype, proto.int64_val());
  case DType::U32: return listAs(dtype, proto.uint32_val());
  case DType::U64: return listAs(dtype, proto.uint64_val());
  case DType::Bool: return listAs(dtype, proto.bool_val());
  case DType::String: return Tensor::ofStrings(strings.size(), {strings.begin(), strings.end()});
  case DType::F16: case DType::BF16:
    return Tensor::over(dtype, proto.half_val_size(),
                        listAs(DType::I32, proto.half_val()).cast(DType::U16).bytes());
  default: return listAs(DType::I32, proto.int_val()).cast(dtype);
  }
  // clang-format on
}

Attribute convertShape(mlir::Builder &make, const wire::TensorShapeProto &proto) {
  std::optional<Shape> shape = shapeOf(proto);
  if (!shape)
    return make.getUnitAttr();
  llvm::replace(*shape, kDynamic, int64_t{-1});
  return make.getDenseI64ArrayAttr(*shape);
}

Attribute convertType(mlir::Builder &make, int dataType) {
  const std::optional<DType> dtype = findDType(dataType);
  return mlir::TypeAttr::get(dtype ? nn::typeOf(make.getContext(), *dtype) : make.getNoneType());
}

Attribute convertList(mlir::Builder &make, const wire::AttrValue::ListValue &list) {
  SmallVector<Attribute> elements;
  for (const std::string &text : list.s())
    elements.push_back(make.getStringAttr(text));
  for (const int64_t number : list.i())
    elements.push_back(make.getI64IntegerAttr(number));
  for (const float number : list.f())
    elements.push_back(make.getF32FloatAttr(number));
  for (const bool flag : list.b())
    elements.push_back(make.getBoolAttr(flag));
  for (const int type : list.type())
    elements.push_back(convertType(make, type));
  for (const auto &shape : list.shape())
    elements.push_back(convertShape(make, shape));
  for (const auto &function : list.func())
    elements.push_back(mlir::FlatSymbolRefAttr::get(make.getContext(), function.name()));
  return make.getArrayAttr(elements);
}

} // namespace

mlir::ElementsAttr convertTensor(MLIRContext *context, const Bytes &tensorProto) {
  StringRef message = tensorProto.view;
  const StringRef content = fieldOf(message, wire::TensorProto::kTensorContentFieldNumber);
  // Writers put the dtype and the shape first, so the content need not be parsed, which copies it.
  if (content.size() > 1024 && content.end() == message.end())
    message = message.drop_back(content.size() + llvm::getULEB128Size(content.size()) + 1);
  const auto proto = parse<wire::TensorProto>(message);
  const Spec spec{dtypeOf(proto.dtype()), shapeOf(proto.tensor_shape())};
  LATHE_REQUIRE(spec.isStatic(), "a constant's shape is not known");
  if (!isData(spec.dtype))
    return nullptr;
  const mlir::ShapedType type = nn::typeOf(context, spec);
  if (!content.empty())
    return nn::toAttribute(type, tensorProto.share(content));

  // The last value repeats to fill the shape, and no value at all means zeros.
  const int64_t count = elementCount(spec.dims());
  Tensor values = listedValues(proto, spec.dtype);
  if (values.size() == 0)
    values = Tensor::zeros(spec.dtype, 1);
  if (values.size() >= count)
    return nn::toAttribute(type, values.part(0, spec.dims()));
  if (values.size() == 1)
    return nn::toAttribute(type, values);
  return nn::toAttribute(
      type, kernels::pad(values, {0, count - values.size()}, values.part(values.size() - 1, {})));
}

Attribute convertAttribute(MLIRContext *context, const Bytes &attrValue) {
  if (const StringRef tensor = fieldOf(attrValue.view, wire::AttrValue::kTensorFieldNumber);
      !tensor.empty())
    return convertTensor(context, attrValue.share(tensor));
  const auto value = parse<wire::AttrValue>(attrValue.view);
  mlir::Builder make(context);
  // clang-format off
  switch (value.value_case()) {
  case wire::AttrValue::kS: return make.getStringAttr(value.s());
  case wire::AttrValue::kI: return make.getI64IntegerAttr(value.i());
  case wire::AttrValue::kF: return make.getF32FloatAttr(value.f());
  case wire::AttrValue::kB: return make.getBoolAttr(value.b());
  case wire::AttrValue::kType: return convertType(make, value.type());
  case wire::AttrValue::kShape: return convertShape(make, value.shape());
  case wire::AttrValue::kFunc: return mlir::FlatSymbolRefAttr::get(context, value.func().name());
  case wire::AttrValue::kList: return convertList(make, value.list());
  default: return nullptr;
  }
  // clang-format on
}

} // namespace lathe::tf
