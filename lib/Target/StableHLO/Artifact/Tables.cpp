#include "Target/StableHLO/Artifact/Tables.h"

#include "Dialect/NN/IR/Constants.h"
#include "Target/StableHLO/Tuples.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::hlo {
namespace {

namespace bytecode = mlir::bytecode;

constexpr int kMostNesting = 64;

llvm::APInt readBits(Cursor &in, unsigned width) {
  return llvm::APInt(64, width <= 8 ? in.byte() : in.signedNumber()).zextOrTrunc(width);
}

double readDouble(Cursor &in) { return std::bit_cast<double>(in.signedNumber()); }

/// Bools are eight to a byte, or in some releases one. A lone byte also stands for any number.
Tensor unpackBools(StringRef data, mlir::RankedTensorType type) {
  const int64_t count = type.getNumElements();
  if (data.size() == 1 && (count == 1 || count > 8))
    return Tensor::ofInts(DType::Bool, {}, data[0] != 0);
  const bool isPacked = data.size() != count;
  LATHE_REQUIRE(!isPacked || data.size() == (count + 7) / 8, kDamaged);
  Tensor flags(DType::Bool, type.getShape());
  for (int64_t i = 0; i < count; ++i)
    flags.mutableData<bool>()[i] = isPacked ? data[i / 8] >> i % 8 & 1 : data[i] != 0;
  return flags;
}

} // namespace

void refuseAsTooNew(StringRef what, llvm::VersionTuple release) {
  const std::string newest = kNewestRelease.getAsString();
  fail(what, " is not known here: the file is for StableHLO ", release.getAsString(),
       ", and lathe reads up to ", newest, ". Save it for that release, in JAX with ",
       "jaxlib.mlir.dialects.stablehlo.serialize_portable_artifact_str(exported.mlir_module(), \"",
       newest, ".0\")");
}

Tables::Tables(MLIRContext *context, const Bytes &artifact) : make(context), file(artifact) {
  Cursor in(file.view);
  LATHE_REQUIRE(in.take(kMagic.size()) == kMagic, kDamaged);
  version = in.number();
  const StringRef producer = in.take(in.rest.find('\0'));
  in.byte();
  LATHE_REQUIRE(producer.starts_with(kProducer),
                "it is MLIR bytecode, but not a portable StableHLO artifact; save it as one, or as "
                "text");
  LATHE_REQUIRE(!release.tryParse(producer.drop_front(kProducer.size())), kDamaged);
  if (version > bytecode::kVersion)
    refuseAsTooNew("its bytecode", release);
  std::array<StringRef, bytecode::Section::kNumSections> sections;
  while (!in.atEnd()) {
    const auto [id, content] = in.section();
    Cursor::at(sections, id) = content;
  }
  readStrings(Cursor(sections[bytecode::Section::kString]));
  readEntries(Cursor(sections[bytecode::Section::kAttrTypeOffset]),
              Cursor(sections[bytecode::Section::kAttrType]),
              readDialects(Cursor(sections[bytecode::Section::kDialect])));
  if (Cursor stored(sections[bytecode::Section::kProperties]); !stored.atEnd())
    for (size_t left = stored.count(); left > 0; --left)
      properties.push_back(stored.take(stored.number()));
  ops = sections[bytecode::Section::kIR];
}

/// Their sizes come first, the last string's leading. Each ends in a NUL.
void Tables::readStrings(Cursor in) {
  std::vector<uint64_t> sizes(in.count());
  for (uint64_t &size : llvm::reverse(sizes))
    size = in.number();
  for (const uint64_t size : sizes) {
    LATHE_REQUIRE(size > 0, kDamaged);
    strings.push_back(in.take(size).drop_back());
  }
}

std::vector<StringRef> Tables::readDialects(Cursor in) {
  std::vector<StringRef> dialects(in.count());
  for (StringRef &dialect : dialects) {
    const auto [name, hasVersion] =
        version >= bytecode::kDialectVersioning ? in.flagged() : std::pair(in.number(), false);
    dialect = Cursor::at(strings, name);
    if (hasVersion)
      in.section();
  }
  if (version >= bytecode::kElideUnknownBlockArgLocation)
    in.number();
  while (!in.atEnd()) {
    const StringRef dialect = in.pick(dialects);
    for (size_t left = in.count(); left > 0; --left)
      opNames.push_back({dialect, Cursor::at(strings, version >= bytecode::kNativePropertiesEncoding
                                                          ? in.flagged().first
                                                          : in.number())});
  }
  return dialects;
}

void Tables::readEntries(Cursor sizes, Cursor data, ArrayRef<StringRef> dialects) {
  const uint64_t attributeCount = sizes.number();
  sizes.number();
  while (!sizes.atEnd()) {
    const StringRef dialect = sizes.pick(dialects);
    for (size_t left = sizes.count(); left > 0; --left) {
      const auto [size, isEncoded] = sizes.flagged();
      if (attributes.size() < attributeCount)
        attributes.push_back({isEncoded ? dialect : "", data.take(size)});
      else
        types.push_back({isEncoded ? dialect : "", data.take(size)});
    }
  }
}

Attribute Tables::attribute(uint64_t index) {
  Entry<Attribute> &entry = Cursor::at(attributes, index);
  if (!entry.decoded) {
    const llvm::SaveAndRestore nested(depth, depth + 1);
    LATHE_REQUIRE(depth < kMostNesting, kDamaged);
    entry.decoded = entry.dialect == "vhlo"      ? decodeAttribute(Cursor(entry.bytes))
                    : entry.dialect == "builtin" ? decodeBuiltin(Cursor(entry.bytes))
                                                 : make.getUnitAttr();
  }
  return entry.decoded;
}

Type Tables::type(uint64_t index) {
  Entry<Type> &entry = Cursor::at(types, index);
  if (!entry.decoded) {
    const llvm::SaveAndRestore nested(depth, depth + 1);
    LATHE_REQUIRE(depth < kMostNesting, kDamaged);
    entry.decoded = entry.dialect == "vhlo" ? decodeType(Cursor(entry.bytes)) : make.getNoneType();
  }
  return entry.decoded;
}

Location Tables::location(uint64_t index) {
  const auto named = dyn_cast<mlir::NameLoc>(attribute(index));
  return named ? Location(named) : make.getUnknownLoc();
}

Attribute Tables::decodeBuiltin(Cursor in) {
  switch (static_cast<BuiltinCode>(std::min<uint64_t>(in.number(), UINT8_MAX))) {
  case BuiltinCode::Dictionary:
    return decodeDictionary(in);
  case BuiltinCode::String:
    return make.getStringAttr(in.pick(strings));
  case BuiltinCode::Name:
    if (auto name = dyn_cast<mlir::StringAttr>(attribute(in.number())))
      return mlir::NameLoc::get(name);
    fail(kDamaged);
  case BuiltinCode::Fused:
    return in.count() > 0 && depth < kMostNesting / 2 ? attribute(in.number()) : make.getUnitAttr();
  default:
    return make.getUnitAttr();
  }
}

Attribute Tables::decodeDictionary(Cursor &in) {
  std::map<StringRef, Attribute> entries;
  for (size_t left = in.count(); left > 0; --left) {
    auto name = dyn_cast<mlir::StringAttr>(attribute(in.number()));
    LATHE_REQUIRE(name && !name.empty(), kDamaged);
    entries[name] = attribute(in.number());
  }
  return make.getDictionaryAttr(llvm::map_to_vector(
      entries, [&](const auto &entry) { return make.getNamedAttr(entry.first, entry.second); }));
}

Attribute Tables::decodeTensor(Cursor &in) {
  auto tensor = dyn_cast<mlir::RankedTensorType>(type(in.number()));
  LATHE_REQUIRE(tensor && tensor.hasStaticShape(), kDamaged);
  const StringRef data = in.take(in.number());
  const Type element = tensor.getElementType();
  if (element.isInteger(4)) {
    LATHE_REQUIRE(data.size() == 1 || data.size() == tensor.getNumElements(), kDamaged);
    return mlir::DenseElementsAttr::getFromRawBuffer(tensor, {data.data(), data.size()});
  }
  if (!isa<mlir::IntegerType, mlir::FloatType, mlir::ComplexType>(element) ||
      !nn::findDType(element))
    return make.getUnitAttr();
  const DType dtype = nn::dtypeOf(element);
  if (tensor.getNumElements() == 0)
    return nn::toAttribute(tensor, Tensor(dtype, tensor.getShape()));
  if (dtype == DType::Bool)
    return nn::toAttribute(tensor, unpackBools(data, tensor));
  if (data.size() == sizeOf(dtype))
    return nn::toAttribute(tensor, Tensor::over(dtype, {}, file.share(data)));
  return nn::toAttribute(tensor, file.share(data));
}

Attribute Tables::decodeAttribute(Cursor in) {
  const auto code = static_cast<AttributeCode>(std::min<uint64_t>(in.number(), UINT8_MAX));
  if (const ArrayRef<StringRef> words = wordsOf(code); !words.empty())
    return make.getStringAttr(in.pick(words));
  switch (code) {
  case AttributeCode::Array: {
    SmallVector<Attribute> elements(in.count());
    for (Attribute &element : elements)
      element = attribute(in.number());
    return make.getArrayAttr(elements);
  }
  case AttributeCode::Bool:
    return make.getBoolAttr(in.number() != 0);
  case AttributeCode::Dictionary:
    return decodeDictionary(in);
  case AttributeCode::Float:
    if (auto real = dyn_cast<mlir::FloatType>(type(in.number())))
      return make.getFloatAttr(
          real, llvm::APFloat(real.getFloatSemantics(), readBits(in, real.getWidth())));
    return make.getUnitAttr();
  case AttributeCode::Integer:
    if (auto integer = dyn_cast<mlir::IntegerType>(type(in.number())))
      return make.getIntegerAttr(integer, readBits(in, integer.getWidth()));
    return make.getUnitAttr();
  case AttributeCode::String:
    return make.getStringAttr(in.pick(strings));
  case AttributeCode::Tensor:
    return decodeTensor(in);
  case AttributeCode::Type:
    return mlir::TypeAttr::get(type(in.number()));
  default:
    return make.getUnitAttr();
  }
}

Type Tables::decodeQuantized(Cursor &in, bool isPerAxis) {
  const unsigned flags = in.number() & mlir::quant::QuantizationFlags::Signed;
  Type storage = type(in.number());
  const Type real = type(in.number());
  LATHE_REQUIRE(storage.isInteger() && isa<mlir::FloatType>(real), kDamaged);
  storage = make.getIntegerType(storage.getIntOrFloatBitWidth());
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(
      make.getContext(), [&](mlir::Diagnostic &diagnostic) { problem = diagnostic.str(); });
  Type checked;
  if (isPerAxis) {
    const auto axis = static_cast<int32_t>(std::min<uint64_t>(in.number(), kMaxRank));
    const int64_t low = in.signedNumber();
    const int64_t high = in.signedNumber();
    std::vector<double> scales(in.count());
    for (double &scale : scales)
      scale = readDouble(in);
    Shape zeros(in.count());
    for (int64_t &zero : zeros)
      zero = in.signedNumber();
    checked = mlir::quant::UniformQuantizedPerAxisType::getChecked(
        make.getUnknownLoc(), flags, storage, real, ArrayRef(scales), Dims(zeros), axis, low, high);
  } else {
    const double scale = readDouble(in);
    const int64_t zero = in.signedNumber();
    const int64_t low = in.signedNumber();
    checked = mlir::quant::UniformQuantizedType::getChecked(
        make.getUnknownLoc(), flags, storage, real, scale, zero, low, in.signedNumber());
  }
  LATHE_REQUIRE(checked, "a quantized type is not valid: ", problem);
  return checked;
}

Type Tables::decodeElement(Cursor &in) {
  const Type element = type(in.number());
  LATHE_REQUIRE(!(isa<mlir::TensorType, mlir::FunctionType, mlir::TupleType>(element)), kDamaged);
  return isa<mlir::NoneType>(element)
             ? mlir::OpaqueType::get(make.getStringAttr("vhlo"), "narrow_number")
             : element;
}

Type Tables::decodeType(Cursor in) {
  const auto code = static_cast<TypeCode>(std::min<uint64_t>(in.number(), UINT8_MAX));
  auto widthAfter = [&](TypeCode first) {
    return 4U << (static_cast<int>(code) - static_cast<int>(first));
  };
  if (code >= TypeCode::I4 && code <= TypeCode::I64)
    return make.getIntegerType(widthAfter(TypeCode::I4));
  if (code >= TypeCode::U4 && code <= TypeCode::U64)
    return make.getIntegerType(widthAfter(TypeCode::U4), false);
  // clang-format off
  switch (code) {
  case TypeCode::Bool: return make.getI1Type();
  case TypeCode::BF16: return make.getBF16Type();
  case TypeCode::F16: return make.getF16Type();
  case TypeCode::F32: return make.getF32Type();
  case TypeCode::F64: return make.getF64Type();
  case TypeCode::Index: return make.getI64Type();
  case TypeCode::UnrankedTensor: return mlir::UnrankedTensorType::get(decodeElement(in));
  case TypeCode::Quantized: case TypeCode::PerAxis: return decodeQuantized(in, code == TypeCode::PerAxis);
  // clang-format on
  case TypeCode::Complex: {
    const Type part = decodeElement(in);
    LATHE_REQUIRE(isa<mlir::FloatType>(part), kDamaged);
    return mlir::ComplexType::get(part);
  }
  case TypeCode::Function: {
    std::array<SmallVector<Type>, 2> sides;
    for (SmallVector<Type> &side : sides)
      for (size_t left = in.count(); left > 0; --left)
        LATHE_REQUIRE(!isa<mlir::FunctionType>(side.emplace_back(type(in.number()))), kDamaged);
    return make.getFunctionType(sides[0], sides[1]);
  }
  case TypeCode::Tuple: {
    SmallVector<Type> elements(in.count());
    for (Type &element : elements)
      LATHE_REQUIRE(!isa<mlir::FunctionType>(element = type(in.number())), kDamaged);
    const Type tuple = make.getTupleType(elements);
    leavesOf(tuple);
    return tuple;
  }
  case TypeCode::BoundedTensor:
    in.number();
    [[fallthrough]];
  case TypeCode::Tensor: {
    Shape shape(in.count());
    for (int64_t &size : shape)
      LATHE_REQUIRE((size = in.signedNumber()) >= 0 || size == kDynamic, kDamaged);
    return nn::withShape(decodeElement(in), shape);
  }
  default:
    return make.getNoneType();
  }
}

} // namespace lathe::hlo
