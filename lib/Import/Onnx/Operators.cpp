#include "Import/Onnx/Operators.h"

#include "Dialect/NN/Analysis/Dependence.h"
#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Import/Importer.h"
#include "Import/Layers/Axes.h"
#include "Import/Onnx/Onnx.h"
#include "Import/Onnx/Tensors.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(lathe::onnx::OnnxDialect)

namespace lathe::onnx {
namespace {

using namespace nn;

/// They repeat a size, or only say how precisely or in which order to work.
constexpr auto kHints = std::to_array<StringRef>({"accuracy_level", "chunk_size", "hidden_size",
                                                  "kernel_shape", "precision", "round_mode",
                                                  "saturate", "softmax_precision", "stash_type"});

/// Their results are as narrow as their data, if that is sizes.
constexpr auto kSizeOps = std::to_array<StringRef>({"Abs",       "Add",         "Concat",
                                                    "Div",       "Equal",       "Expand",
                                                    "Gather",    "Greater",     "GreaterOrEqual",
                                                    "Less",      "LessOrEqual", "Max",
                                                    "Min",       "Mod",         "Mul",
                                                    "Neg",       "Range",       "ReduceProd",
                                                    "Reshape",   "Slice",       "Split",
                                                    "Squeeze",   "Sub",         "Transpose",
                                                    "Unsqueeze", "Where"});

bool isLong(Value x) { return x && findDType(x.getType()) == DType::I64; }

/// ONNX's sizes have 64 bits, which targets do little with. Gives the int32 operands, if each int64
/// one is a small constant or comes from sizes.
bool narrowSizes(Builder &b, StringRef name, MutableArrayRef<Value> operands) {
  if (!llvm::is_contained(kSizeOps, name) || operands.size() <= (name == "Where") ||
      !isLong(operands[name == "Where"]))
    return false;
  auto isSize = [&](Value x) {
    auto widening = x.getDefiningOp<CastOp>();
    return widening && dtypeOf(widening.getInput()) == DType::I32 &&
           (name != "Mul" || isShortIntegers(x)) && !dependsOnInput(x, Through::Elements);
  };
  auto isSmall = [&](Value x) {
    const std::optional<Shape> numbers = constantInts(x);
    return numbers &&
           ((name == "Slice" && x != operands[0]) ||
            llvm::all_of(*numbers, [](int64_t number) { return llvm::isInt<20>(number); }));
  };
  const auto longs = llvm::filter_to_vector(operands, isLong);
  if (llvm::all_of(longs, [](Value x) { return isConstant(x); }) ||
      !llvm::all_of(longs, [&](Value x) { return isSmall(x) || isSize(x); }))
    return false;
  for (Value &operand : operands)
    operand = isLong(operand) ? narrowInts(b, operand) : operand;
  return true;
}

Values lowerNode(Builder &b, Node &given) {
  const StringRef name = given.op->getName().stripDialect();
  const Operators::Row &row = *operators().find(name);
  Node node = given;
  const std::optional<DType> first = node.optional(0) ? findDType(node[0].getType()) : std::nullopt;
  const bool hasNarrowed = narrowSizes(b, name, node.operands);
  if (row.widens)
    for (Value &operand : node.operands)
      operand = widened(b, operand);
  Call call(b, node);
  Values results = row.lower(call);
  call.refuseWhatIsUnread();
  const bool hasWidened = row.widens && first && isNarrowFloat(*first);
  for (auto [i, result] : llvm::enumerate(results)) {
    // A norm's statistics stay float32.
    const bool isStatistic = name.contains("LayerNorm") && (i == 1 || i == 2);
    if (result && hasNarrowed && dtypeOf(result) == DType::I32)
      result = b.cast(result, DType::I64);
    else if (result && hasWidened && dtypeOf(result) == DType::F32 && !isStatistic)
      result = b.cast(result, *first);
  }
  return results;
}

} // namespace

OnnxDialect::OnnxDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<OnnxDialect>()) {
  allowUnknownOperations();
}

Expr Call::operator[](size_t index) {
  optional(index);
  return {b, node[index]};
}

Value Call::optional(size_t index) {
  if (index < isRead.size())
    isRead[index] = true;
  return node.optional(index);
}

Values Call::inputsFrom(size_t first) {
  Values inputs;
  for (size_t i = first; i < isRead.size(); ++i)
    inputs.push_back((*this)[i]);
  return inputs;
}

bool Call::wants(size_t output) const {
  return output < outputs() && !node.op->getResult(output).use_empty();
}

bool Call::has(StringRef name) {
  readNames.push_back(name);
  return node.op->hasAttr(name);
}

int64_t Call::integer(StringRef name, std::optional<int64_t> fallback) {
  has(name);
  return node.integer(name, fallback);
}

double Call::real(StringRef name, std::optional<double> fallback) {
  has(name);
  return node.real(name, fallback);
}

StringRef Call::text(StringRef name, std::optional<StringRef> fallback) {
  has(name);
  return node.text(name, fallback);
}

size_t Call::choice(StringRef name, ArrayRef<StringRef> choices) {
  const StringRef given = text(name, choices[0]);
  const auto *found = llvm::find(choices, given.empty() ? choices[0] : given);
  LATHE_REQUIRE(found != choices.end(), "its ", name, " ", quote(given), " is not supported");
  return found - choices.begin();
}

DType Call::dtype(StringRef name, std::optional<DType> fallback) {
  if (fallback && integer(name, 0) == 0)
    return *fallback;
  LATHE_REQUIRE(narrowBitsOf(integer(name)) == 0, "integers of under 8 bits are only for weights");
  return storedDType(integer(name));
}

Shape Call::ints(StringRef name) { return has(name) ? node.ints(name) : Shape(); }

SmallVector<float> Call::reals(StringRef name) {
  return SmallVector<float>(has(name) ? node.attribute<mlir::DenseF32ArrayAttr>(name).asArrayRef()
                                      : ArrayRef<float>());
}

SmallVector<StringRef> Call::texts(StringRef name) {
  if (!has(name))
    return {};
  return llvm::to_vector(node.attribute<mlir::ArrayAttr>(name).getAsValueRange<mlir::StringAttr>());
}

Value Call::intsIn(StringRef name, size_t index) {
  if (const Value input = optional(index))
    return flatten(b, narrowBounds(b, input));
  const Shape listed = ints(name);
  return has(name) ? b.asInts(b.constant(Tensor::ofInts(DType::I64, std::ssize(listed), listed)))
                   : Value();
}

Shape Call::constantIntsIn(StringRef name, size_t index) {
  const Value given = intsIn(name, index);
  if (!given || dimOf(given, 0) == 0)
    return {};
  if (const std::optional<Shape> numbers = constantInts(given))
    return *numbers;
  fail("its ", name, " must be constant");
}

mlir::Region &Call::subgraph(StringRef name) {
  const int64_t index = integer(name);
  LATHE_REQUIRE(index >= 0 && index < node.op->getNumRegions(), "its ", name, " is no graph");
  return node.op->getRegion(index);
}

Values Call::run(StringRef name, ValueRange arguments) {
  return node.importer.inlineRegion(b, subgraph(name), arguments);
}

void Call::refuseWhatIsUnread() const {
  for (auto [i, operand] : llvm::enumerate(node.operands))
    LATHE_REQUIRE(!operand || isRead[i], "its input ", i, " is not supported");
  for (const mlir::NamedAttribute attribute : node.op->getAttrs()) {
    const StringRef name = attribute.getName();
    LATHE_REQUIRE(name.starts_with('_') || llvm::is_contained(readNames, name) ||
                      llvm::is_contained(kHints, name),
                  "its attribute ", quote(name), " is not supported");
  }
}

const Operators &operators() {
  static const Operators table = [] {
    Operators rows;
    for (const auto add :
         {addAttentionOps, addControlOps, addIndexingOps, addLayerOps, addMathOps, addQuantizedOps,
          addRecurrentOps, addResamplingOps, addShapeOps, addSignalOps, addTransformerOps})
      add(rows);
    return rows;
  }();
  return table;
}

Lowering findLowering(Operation *op) {
  return isa_and_nonnull<OnnxDialect>(op->getDialect()) &&
                 operators().find(op->getName().stripDialect())
             ? lowerNode
             : nullptr;
}

std::vector<std::string> operatorNames() {
  std::vector<std::string> names = operators().names();
  llvm::erase_if(names, [](StringRef name) { return name == kAbsent || name == kOutput; });
  return names;
}

} // namespace lathe::onnx
