// Sections may come in any order, so the one with the weights goes first, and is streamed.
#include "Target/StableHLO/Artifact/Artifact.h"
#include "Target/StableHLO/Artifact/Codes.h"
#include "mlir/Bytecode/Encoding.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

namespace lathe::hlo {
namespace {

namespace bytecode = mlir::bytecode;
namespace has = bytecode::OpEncodingMask;

/// The oldest release that has all we write: it gave gather its batching axes.
constexpr llvm::StringLiteral kRelease = "1.1.0";
constexpr uint64_t kBytecodeVersion = 6;

/// Also their places among the strings.
enum Dialect : uint8_t { kBuiltin, kVhlo };

/// The nine bytes that hold any number.
std::string longNumber(uint64_t value) {
  std::string bytes(1, '\0');
  for (int shift = 0; shift < 64; shift += 8)
    bytes += static_cast<char>(value >> shift);
  return bytes;
}

template <typename Number>
std::string number(Number given) {
  const auto value = static_cast<uint64_t>(given);
  const int size = std::max(1, (llvm::bit_width(value) + 6) / 7);
  return size > 8 ? longNumber(value) : longNumber((value << 1 | 1) << (size - 1)).substr(1, size);
}

std::string signedNumber(int64_t value) {
  return number(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63));
}

std::string real(double value) { return signedNumber(std::bit_cast<int64_t>(value)); }
std::string flagged(uint64_t value, bool flag) { return number(value << 1 | flag); }

template <typename Range, typename Encode>
std::string listOf(const Range &range, Encode encode) {
  std::string bytes = number(std::size(range));
  for (const auto &element : range)
    bytes += encode(element);
  return bytes;
}

std::string section(bytecode::Section::ID id, StringRef content) {
  return cat(static_cast<char>(id), number(content.size()), content);
}

/// Numbers each distinct string of bytes.
struct Pool {
  size_t add(StringRef bytes) {
    const auto [entry, isNew] = places.try_emplace(bytes, all.size());
    if (isNew)
      all.push_back(entry->getKey());
    return entry->second;
  }

  llvm::StringMap<size_t> places;
  std::vector<StringRef> all;
};

class ArtifactWriter {
public:
  ArtifactWriter(const Program &program, const AtomicFile &file, uint64_t start)
      : program(program), make(program.context), out(file, start) {
    strings.add("builtin");
    strings.add("vhlo");
    opNames.add("module");
  }

  uint64_t write() {
    const uint64_t start = out.position();
    out.write(cat(kMagic, number(kBytecodeVersion), kProducer, kRelease, '\0',
                  static_cast<char>(bytecode::Section::kAttrType), longNumber(0)));
    const uint64_t entriesStart = out.position();
    const std::string ops = encodeModule();
    for (const StringRef type : types.all)
      out.write(type);
    const uint64_t entriesSize = out.position() - entriesStart;
    writeTables(ops);
    out.flush();
    out.file.writeAt(entriesStart - longNumber(0).size(), longNumber(entriesSize));
    return out.position() - start;
  }

private:
  void writeTables(StringRef ops) {
    auto encodeSize = [](StringRef type) { return flagged(type.size(), true); };
    out.write(section(bytecode::Section::kAttrTypeOffset,
                      cat(number(attributeCount), number(types.all.size()), attributeSizes,
                          number(kVhlo), listOf(types.all, encodeSize))));
    auto encodeName = [&](StringRef name) { return flagged(strings.add(name), true); };
    const ArrayRef<StringRef> names = opNames.all;
    out.write(
        section(bytecode::Section::kDialect,
                cat(number(2), flagged(kBuiltin, false), flagged(kVhlo, false),
                    number(names.size()), number(kBuiltin), listOf(names.take_front(), encodeName),
                    number(kVhlo), listOf(names.drop_front(), encodeName))));
    out.write(section(bytecode::Section::kIR, ops));
    out.write(section(bytecode::Section::kProperties, listOf(properties.all, [](StringRef bytes) {
                        return cat(number(bytes.size()), bytes);
                      })));
    std::string text = number(strings.all.size());
    for (const StringRef string : llvm::reverse(strings.all))
      text += number(string.size() + 1);
    for (const StringRef string : strings.all)
      text += cat(string, '\0');
    out.write(section(bytecode::Section::kString, text));
  }

  // Each of these adds an entry, and returns the bytes that refer to it.

  std::string addEntry(Dialect dialect, StringRef head, StringRef data, bool isEncoded = true) {
    out.write(head);
    out.write(data);
    attributeSizes +=
        cat(number(dialect), number(1), flagged(head.size() + data.size(), isEncoded));
    return number(attributeCount++);
  }

  template <typename Code>
  std::string attribute(Code code, StringRef content = "") {
    const Dialect dialect = std::is_same_v<Code, BuiltinCode> ? kBuiltin : kVhlo;
    std::string &known = attributes[cat(number(dialect), number(code), content)];
    return known.empty() ? known = addEntry(dialect, number(code), content) : known;
  }

  std::string text(StringRef value) {
    return attribute(AttributeCode::String, number(strings.add(value)));
  }

  std::string location(StringRef layer) {
    const std::string unknown = attribute(BuiltinCode::Unknown);
    if (layer.empty())
      return unknown;
    return attribute(BuiltinCode::Name,
                     attribute(BuiltinCode::String, number(strings.add(layer))) + unknown);
  }

  std::string tensor(Type tensorType, StringRef data) {
    constexpr size_t kMostShared = 256;
    const std::string head = type(tensorType) + number(data.size());
    return data.size() <= kMostShared ? attribute(AttributeCode::Tensor, cat(head, data))
                                      : addEntry(kVhlo, number(AttributeCode::Tensor) + head, data);
  }

  std::string setting(const HloAttribute &setting) {
    const auto count = static_cast<int64_t>(setting.values.size());
    auto integers = [&](Dims shape) {
      return tensor(make.getI64Type(), shape, Tensor::ofInts(DType::I64, count, setting.values));
    };
    switch (setting.kind) {
    case HloAttribute::Kind::Integer:
      return attribute(AttributeCode::Integer,
                       type(make.getI64Type()) + signedNumber(setting.values[0]));
    case HloAttribute::Kind::Integers:
      return integers(count);
    case HloAttribute::Kind::Pairs:
      return integers({count / 2, 2});
    case HloAttribute::Kind::Flag:
      return attribute(AttributeCode::Bool, number(setting.values[0]));
    case HloAttribute::Kind::NoFlags:
      return tensor(make.getI1Type(), setting.values, Tensor::zeros(DType::Bool, {}));
    case HloAttribute::Kind::NoList:
      return attribute(AttributeCode::Array, number(0));
    case HloAttribute::Kind::Word:
      return attribute(setting.code, number(setting.values[0]));
    default:
      return builtin(setting.attribute);
    }
  }

  std::string builtin(Attribute given) {
    if (auto symbol = dyn_cast<mlir::FlatSymbolRefAttr>(given))
      return text(symbol.getValue());
    if (auto string = dyn_cast<mlir::StringAttr>(given))
      return text(string);
    if (auto flag = dyn_cast<mlir::BoolAttr>(given))
      return attribute(AttributeCode::Bool, number(flag.getValue()));
    if (auto integer = dyn_cast<mlir::IntegerAttr>(given);
        integer && integer.getValue().getBitWidth() > 8)
      return attribute(AttributeCode::Integer,
                       type(integer.getType()) +
                           signedNumber(static_cast<int64_t>(integer.getValue().getZExtValue())));
    if (auto real = dyn_cast<mlir::FloatAttr>(given))
      return attribute(
          AttributeCode::Float,
          type(real.getType()) +
              signedNumber(static_cast<int64_t>(real.getValue().bitcastToAPInt().getZExtValue())));
    if (auto array = dyn_cast<mlir::ArrayAttr>(given))
      return attribute(AttributeCode::Array,
                       listOf(array.getValue(), [&](Attribute one) { return builtin(one); }));
    auto all = dyn_cast<mlir::DictionaryAttr>(given);
    LATHE_REQUIRE(all, "an artifact cannot hold the attribute ", given, "; write text");
    return attribute(AttributeCode::Dictionary,
                     listOf(all.getValue(), [&](mlir::NamedAttribute one) {
                       const std::string key = text(one.getName());
                       return key + builtin(one.getValue());
                     }));
  }

  std::string tensor(Type element, Dims shape, const Tensor &data) {
    const bool isTrue = data.dtype() == DType::Bool && data.size() == 1 && *data.data<bool>();
    return tensor(mlir::RankedTensorType::get(shape, element), isTrue ? "\xff" : data.raw());
  }

  std::string ports(ArrayRef<PortLabels> all) {
    return attribute(AttributeCode::Array, listOf(all, [&](const PortLabels &labels) {
                       return attribute(AttributeCode::Dictionary,
                                        listOf(labels, [&](const auto &label) {
                                          const std::string key = text(label.first);
                                          return key + text(label.second);
                                        }));
                     }));
  }

  size_t typeIndex(Type type) {
    if (const auto known = typeIndices.find(type); known != typeIndices.end())
      return known->second;
    const size_t index = types.add(encodeType(type));
    return typeIndices[type] = index;
  }
  std::string type(Type type) { return number(typeIndex(type)); }

  std::string encodeQuantized(mlir::quant::QuantizedType quantized) {
    const std::string storage = type(quantized.getStorageType());
    const std::string head =
        cat(number(quantized.getFlags()), storage, type(quantized.getExpressedType()));
    const std::string range =
        signedNumber(quantized.getStorageTypeMin()) + signedNumber(quantized.getStorageTypeMax());
    if (auto whole = dyn_cast<mlir::quant::UniformQuantizedType>(quantized))
      return cat(number(TypeCode::Quantized), head, real(whole.getScale()),
                 signedNumber(whole.getZeroPoint()), range);
    auto perAxis = cast<mlir::quant::UniformQuantizedPerAxisType>(quantized);
    return cat(number(TypeCode::PerAxis), head, number(perAxis.getQuantizedDimension()), range,
               listOf(perAxis.getScales(), real), listOf(perAxis.getZeroPoints(), signedNumber));
  }

  std::string encodeType(Type given) {
    auto each = [&](Type part) { return type(part); };
    if (auto ranked = dyn_cast<mlir::RankedTensorType>(given))
      return cat(number(TypeCode::Tensor), listOf(ranked.getShape(), signedNumber),
                 type(ranked.getElementType()));
    if (auto function = dyn_cast<mlir::FunctionType>(given)) {
      const std::string inputs = listOf(function.getInputs(), each);
      return cat(number(TypeCode::Function), inputs, listOf(function.getResults(), each));
    }
    if (auto quantized = dyn_cast<mlir::quant::QuantizedType>(given))
      return encodeQuantized(quantized);
    if (auto complex = dyn_cast<mlir::ComplexType>(given))
      return number(TypeCode::Complex) + type(complex.getElementType());
    if (given.isInteger(1))
      return number(TypeCode::Bool);
    if (given.isInteger())
      return number(static_cast<unsigned>(given.isUnsignedInteger() ? TypeCode::U4 : TypeCode::I4) +
                    llvm::Log2_32(given.getIntOrFloatBitWidth() / 4));
    return number(given.isBF16()  ? TypeCode::BF16
                  : given.isF16() ? TypeCode::F16
                  : given.isF32() ? TypeCode::F32
                                  : TypeCode::F64);
  }

  std::string encodeProperties(const Op &op, StringRef versionedName) {
    if (op.value) {
      const Literal literal = literalOf(op);
      std::string entry =
          tensor(literal.type.getElementType(), literal.type.getShape(), literal.elements);
      releasePages(literal.elements.raw());
      return entry;
    }
    std::string bytes;
    if (const std::optional<StringRef> names = attributesOf(versionedName))
      for (const StringRef name : llvm::split(*names, ' '))
        bytes += setting(op.setting(name));
    return bytes;
  }

  std::string encodeOp(const Op &op, uint64_t firstInnerId) {
    const bool isSecond = llvm::is_contained({"gather", "dynamic_gather", "scatter"}, op.name);
    const std::string name = cat(op.name, isSecond ? "_v2" : "_v1");
    const std::string stored = encodeProperties(op, name);
    const char parts = static_cast<char>(has::kHasResults | has::kHasOperands |
                                         (stored.empty() ? 0 : has::kHasProperties) |
                                         (op.regions.empty() ? 0 : has::kHasInlineRegions));
    std::string bytes = cat(number(opNames.add(name)), parts, location(op.layer),
                            stored.empty() ? "" : number(properties.add(stored)));
    bytes += listOf(op.results, [&](const HloValue &result) { return type(typeOf(result)); });
    bytes +=
        listOf(op.operands, [&](const HloValue &operand) { return number(ids.at(operand.id)); });
    bytes += op.regions.empty() ? "" : flagged(op.regions.size(), false);
    for (const Block &region : op.regions)
      bytes += encodeRegion(region, firstInnerId);
    return bytes;
  }

  /// A region's own values are numbered before those of the regions in it.
  std::string encodeRegion(const Block &block, uint64_t firstId) {
    uint64_t next = firstId;
    for (const HloValue &argument : block.arguments)
      ids[argument.id] = next++;
    for (const Op &op : block.ops)
      for (const HloValue &result : op.results)
        ids[result.id] = next++;
    std::string bytes =
        cat(number(1), number(next - firstId), flagged(block.ops.size(), !block.arguments.empty()));
    if (!block.arguments.empty())
      bytes +=
          listOf(block.arguments,
                 [&](const HloValue &name) { return flagged(typeIndex(typeOf(name)), false); }) +
          '\0';
    for (const Op &op : block.ops)
      bytes += encodeOp(op, next);
    return bytes;
  }

  std::string encodeFunction(const Function &function) {
    auto typesOf = [&](const HloValues &names) {
      return llvm::map_to_vector(names, [&](const HloValue &name) -> Type { return typeOf(name); });
    };
    std::string stored = ports(function.inputs);
    stored += attribute(AttributeCode::Type,
                        type(make.getFunctionType(typesOf(function.body.arguments),
                                                  typesOf(function.body.ops.back().operands))));
    stored += ports(function.outputs);
    stored += text(function.name);
    stored += text(function.isPublic ? "public" : "private");
    const std::string head = cat(number(opNames.add("func_v1")),
                                 static_cast<char>(has::kHasProperties | has::kHasInlineRegions),
                                 location(""), number(properties.add(stored)), flagged(1, true));
    return head + section(bytecode::Section::kIR, encodeRegion(function.body, 0));
  }

  std::string encodeModule() {
    std::string head =
        cat(flagged(1, false), number(0),
            static_cast<char>(has::kHasAttrs | has::kHasInlineRegions), location(""));
    head += addEntry(kBuiltin, moduleAttributesOf(program) + '\0', "", false) + flagged(1, true);
    std::string body = cat(number(1), number(0), flagged(program.functions.size(), false));
    for (const Function &function : program.functions)
      body += encodeFunction(function);
    return head + section(bytecode::Section::kIR, body);
  }

  Type typeOf(const HloValue &name) const { return name.type(program.context); }

  const Program &program;
  mlir::Builder make;
  Stream out;
  Pool strings, opNames, types, properties;
  llvm::StringMap<std::string> attributes;
  llvm::DenseMap<Type, size_t> typeIndices;
  llvm::DenseMap<int64_t, uint64_t> ids;
  std::string attributeSizes;
  uint64_t attributeCount = 0;
};

} // namespace

uint64_t writeArtifact(const Program &program, const AtomicFile &file, uint64_t start) {
  return ArtifactWriter(program, file, start).write();
}

} // namespace lathe::hlo
