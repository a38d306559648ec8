#include "Import/TensorFlow/Decoders.h"

namespace lathe::tf {

void typeDecodedResults(mlir::OperationState &op) {
  auto size = [&](StringRef name) {
    const auto number = dyn_cast_or_null<mlir::IntegerAttr>(op.attributes.get(name));
    const int64_t value = number ? number.getValue().getSExtValue() : 0;
    return value > 0 ? value : kDynamic;
  };
  const auto stated = dyn_cast_or_null<mlir::TypeAttr>(op.attributes.get("dtype"));
  const DType pixels = stated ? nn::findDType(stated.getValue()).value_or(DType::U8) : DType::U8;
  const auto animates = dyn_cast_or_null<mlir::BoolAttr>(op.attributes.get("expand_animations"));
  const StringRef name = op.name.stripDialect();
  nn::Specs specs;
  if (name == "DecodeWav")
    specs = {{DType::F32, Shape{size("desired_samples"), size("desired_channels")}},
             {DType::I32, Shape()}};
  else if (name == "DecodeImage" && (!animates || animates.getValue()))
    specs = {{pixels}};
  else if (name == "DecodeGif")
    specs = {{pixels, Shape{kDynamic, kDynamic, kDynamic, 3}}};
  else if (llvm::is_contained(
               {"DecodeAndCropJpeg", "DecodeBmp", "DecodeImage", "DecodeJpeg", "DecodePng"}, name))
    specs = {{pixels, Shape{kDynamic, kDynamic, size("channels")}}};
  for (auto [type, spec] : llvm::zip(op.types, specs))
    type = nn::typeOf(op.getContext(), spec);
}

} // namespace lathe::tf
