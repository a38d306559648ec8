// Reading a FlexBuffer would otherwise need FlatBuffers' archive, which a shared library cannot
// hold.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0

#include "Target/LiteRT/Export/Custom.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Import/Importer.h"
#include "Target/LiteRT/Operators.h"
#include "flatbuffers/flexbuffers.h"

namespace lathe::tfl {
namespace {

using namespace nn;

bool isPlainValue(Attribute value) {
  if (auto list = dyn_cast<mlir::ArrayAttr>(value))
    return llvm::all_of(list, isPlainValue);
  return isa<mlir::IntegerAttr, mlir::FloatAttr, mlir::StringAttr, mlir::TypeAttr>(value);
}

bool namesFunction(Attribute value) {
  return value.walk([](mlir::SymbolRefAttr) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

void addValue(flexbuffers::Builder &options, Attribute value) {
  if (auto flag = dyn_cast<mlir::BoolAttr>(value))
    options.Bool(flag.getValue());
  else if (auto integer = dyn_cast<mlir::IntegerAttr>(value))
    options.Int(integer.getInt());
  else if (auto number = dyn_cast<mlir::FloatAttr>(value))
    options.Float(static_cast<float>(number.getValueAsDouble()));
  else if (auto text = dyn_cast<mlir::StringAttr>(value))
    options.String(text.data(), text.size());
  else if (auto type = dyn_cast<mlir::TypeAttr>(value))
    options.Int(tensorTypeOf(dtypeOf(type.getValue())));
  else
    options.Vector([&] {
      for (const Attribute element : cast<mlir::ArrayAttr>(value))
        addValue(options, element);
    });
}

std::string finish(flexbuffers::Builder &options) {
  options.Finish();
  return {options.GetBuffer().begin(), options.GetBuffer().end()};
}

/// A Flex op holds its name and its NodeDef; a custom op, a map of its attributes.
std::string optionsOf(OpaqueOp op, mlir::DictionaryAttr settings, Fallback fallback) {
  if (fallback != Fallback::Flex)
    return encodeOptions(settings);
  flexbuffers::Builder options;
  options.Vector([&] {
    addValue(options, op.getSourceAttr());
    addValue(options, settings.get(kSourceBytes));
  });
  return finish(options);
}

/// Null for what is no plain value.
Attribute decodeValue(mlir::Builder &make, flexbuffers::Reference value) {
  auto list = [&](const auto &elements) -> Attribute {
    SmallVector<Attribute> decoded;
    for (size_t i = 0; i < elements.size(); ++i)
      decoded.push_back(decodeValue(make, elements[i]));
    return llvm::is_contained(decoded, nullptr) ? nullptr : make.getArrayAttr(decoded);
  };
  if (value.IsBool())
    return make.getBoolAttr(value.AsBool());
  if (value.IsIntOrUint())
    return make.getI64IntegerAttr(value.AsInt64());
  if (value.IsFloat())
    return make.getF64FloatAttr(value.AsDouble());
  if (value.IsString())
    return make.getStringAttr(value.AsString().str());
  if (value.IsTypedVector())
    return list(value.AsTypedVector());
  return value.IsUntypedVector() ? list(value.AsVector()) : nullptr;
}

/// Empty if nothing keeps the op from being written.
StringRef obstacleTo(OpaqueOp op, mlir::DictionaryAttr settings) {
  if (namesFunction(settings))
    return "it calls a function, so it cannot be kept as one operator";
  for (const Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                            llvm::to_vector(op->getResultTypes()))) {
    if (!findDType(type))
      return "the file does not record its types, so it cannot be kept; a SavedModel records them";
    if (!isData(dtypeOf(type)))
      return "it works on a resource or a variant, so it cannot be kept as one operator";
  }
  return "";
}

} // namespace

std::string encodeOptions(mlir::DictionaryAttr attributes) {
  flexbuffers::Builder options;
  options.Map([&] {
    for (const mlir::NamedAttribute setting : attributes) {
      if (setting.getName() == kSourceBytes || !isPlainValue(setting.getValue()))
        continue;
      options.Key(setting.getName().str());
      addValue(options, setting.getValue());
    }
  });
  return finish(options);
}

mlir::DictionaryAttr decodeOptions(MLIRContext *context, StringRef options) {
  // A copy, since the verifier needs the bytes aligned.
  const std::vector<uint8_t> bytes(options.begin(), options.end());
  mlir::Builder make(context);
  mlir::NamedAttrList attributes;
  if (flexbuffers::VerifyBuffer(bytes.data(), bytes.size())) {
    const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
    for (size_t i = 0; i < map.size(); ++i)
      if (const Attribute value = decodeValue(make, map.Values()[i]);
          value && *map.Keys()[i].AsKey())
        attributes.set(map.Keys()[i].AsKey(), value);
  }
  return attributes.getDictionary(context);
}

std::vector<std::string> keepUnknownOps(ModuleOp module, Fallback fallback) {
  std::vector<std::string> kept;
  module.walk([&](OpaqueOp op) {
    auto settings = op->getAttrOfType<mlir::DictionaryAttr>(kSourceSettings);
    if (fallback == Fallback::Refuse || !settings || !settings.contains(kSourceBytes))
      return;
    mlir::OpBuilder ops(op);
    try {
      const StringRef obstacle = obstacleTo(op, settings);
      LATHE_REQUIRE(obstacle.empty(), obstacle);
      LATHE_REQUIRE(fallback != Fallback::Flex ||
                        !settings.getAs<mlir::StringAttr>(kSourceBytes).empty(),
                    "TensorFlow has no kernel for it; --allow-custom-ops keeps it");
      const std::string name = cat(fallback == Fallback::Flex ? "Flex" : "", op.getSource());
      const Attribute options = ops.getStringAttr(optionsOf(op, settings, fallback));
      op->replaceAllUsesWith(ops.create(op.getLoc(), ops.getStringAttr(cat(kCustom, name)),
                                        op->getOperands(), op->getResultTypes(),
                                        ops.getNamedAttr(kCustomOptions, options)));
      op.erase();
      if (!llvm::is_contained(kept, name))
        kept.push_back(name);
    } catch (const Error &error) {
      op.setReason(StringRef(error.what()));
    }
  });
  return kept;
}

} // namespace lathe::tfl
