// StableHLO ops between their spelling and a file. They hold no weights, only ways to get them, so
// that the text's and the artifact's writers can each stream one at a time.
#pragma once

#include "Target/StableHLO/Artifact/Codes.h"

namespace lathe::hlo {

/// A tensor's type.
struct HloType {
  HloType(Spec spec = {}, Type quantized = {}) : spec(std::move(spec)), quantized(quantized) {}
  HloType(DType dtype, Dims shape) : spec{dtype, Shape(shape)} {}

  [[nodiscard]] const Shape &dims() const { return spec.dims(); }
  [[nodiscard]] int64_t rank() const { return spec.rank(); }
  [[nodiscard]] HloType with(Dims shape) const { return {{spec.dtype, Shape(shape)}, quantized}; }
  [[nodiscard]] mlir::TensorType type(MLIRContext *context) const {
    return quantized ? nn::withShape(quantized, spec.shape) : nn::typeOf(context, spec);
  }

  Spec spec;
  /// The element type, if it is written as a quantized one.
  Type quantized;
};
using HloTypes = SmallVector<HloType, 2>;

/// A value.
struct HloValue : HloType {
  int64_t id = -1;
};
using HloValues = SmallVector<HloValue, 2>;

/// An attribute, under its name in VHLO.
struct HloAttribute {
  /// NoFlags is a list of values[0] that are all false, and NoList an empty one.
  enum class Kind : uint8_t { Integer, Integers, Pairs, Flag, NoFlags, NoList, Word, Other };

  static HloAttribute integer(StringRef name, int64_t value) {
    return {name, Kind::Integer, {value}};
  }
  static HloAttribute integers(StringRef name, Dims all) {
    return {name, Kind::Integers, Shape(all)};
  }
  static HloAttribute pairs(StringRef name, Dims all) { return {name, Kind::Pairs, Shape(all)}; }
  static HloAttribute flag(StringRef name, bool value) { return {name, Kind::Flag, {value}}; }
  static HloAttribute word(StringRef name, AttributeCode code, StringRef word);

  static HloAttribute other(StringRef name, Attribute value) {
    return {name, Kind::Other, {}, {}, value};
  }

  StringRef name;
  Kind kind;
  Shape values;
  AttributeCode code{};
  Attribute attribute;
};
using HloAttributes = std::vector<HloAttribute>;

struct Op;
/// Its last op is "return".
struct Block {
  HloValues arguments;
  std::vector<Op> ops;
};

struct Op {
  [[nodiscard]] const HloAttribute &setting(StringRef key) const;

  StringRef name;
  HloValues operands;
  HloValues results;
  HloAttributes settings;
  std::vector<Block> regions;
  StringRef layer;
  /// For a constant.
  std::function<Tensor()> value;
  MLIRContext *context = nullptr;
};

using PortLabels = std::vector<std::pair<std::string, std::string>>;

struct Function {
  std::string name;
  Block body;
  std::vector<PortLabels> inputs, outputs;
  /// For each input and then each output, its sizes in terms of the inputs'; "" where unknown.
  std::vector<std::vector<std::string>> formulas;
  bool isPublic = true;
};

struct Program {
  MLIRContext *context;
  std::vector<Function> functions;
  /// Whether an input has a dynamic size.
  bool isPolymorphic = false;
};

/// A constant as both forms store it: in its storage type, and as one element if all are the same.
struct Literal {
  mlir::RankedTensorType type;
  Tensor elements;
};
Literal literalOf(const Op &constant);

/// As a dictionary in MLIR's syntax.
std::string moduleAttributesOf(const Program &program);
void eraseUnusedOps(Block &block);
/// How often each op occurs, constants and returns aside.
std::map<std::string, int64_t> countOps(const Program &program);

/// Gathers small writes to a file.
class Stream {
public:
  explicit Stream(const AtomicFile &file, uint64_t start = 0) : file(file), offset(start) {}

  void write(StringRef more);
  void flush();
  [[nodiscard]] uint64_t position() const { return offset + buffer.size(); }

  const AtomicFile &file;

private:
  std::string buffer;
  uint64_t offset;
};

/// In the generic syntax, which every release parses.
void writeText(const Program &program, const AtomicFile &file);

} // namespace lathe::hlo
