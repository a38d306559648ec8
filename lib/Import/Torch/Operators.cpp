#include "Import/Torch/Operators.h"

#include "Import/Torch/Aliases.h"
#include "Import/Torch/Torch.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(lathe::torch::AtenDialect)

namespace lathe::torch {
namespace {

using namespace nn;

/// They say where a result lives, or what the file's dtypes say too.
constexpr auto kHints =
    std::to_array<StringRef>({"copy", "cudnn_enable", "cudnn_enabled", "device", "dtype", "layout",
                              "memory_format", "non_blocking", "pin_memory"});

int categoryOf(DType dtype) {
  if (isComplex(dtype) || isFloat(dtype))
    return isComplex(dtype) ? 3 : 2;
  return dtype == DType::Bool ? 0 : 1;
}

DType promote(DType x, DType y) {
  if (categoryOf(x) != categoryOf(y))
    return categoryOf(x) > categoryOf(y) ? x : y;
  if (x == y || sizeOf(x) != sizeOf(y))
    return sizeOf(x) > sizeOf(y) ? x : y;
  return isFloat(x) ? DType::F32 : DType::I16;
}

/// As the file declares it. A symbolic int stays as narrow as it is.
Value asDeclared(Builder &b, Value result, Type type, bool isSymbolic) {
  const Spec wanted = specOf(type);
  if (!isSymbolic || !isInteger(wanted.dtype) || !isInteger(dtypeOf(result)))
    result = b.cast(result, wanted.dtype);
  if (elementCount(wanted.dims()) == 1 && elementCount(shapeOf(result)) == 1)
    result = b.reshape(result, wanted.dims());
  const Spec found{wanted.dtype, specOf(result).shape};
  LATHE_REQUIRE(found.compatible(wanted), "this form is not supported: it would give ", found,
                ", not ", wanted);
  if (isa_and_nonnull<Computation>(result.getDefiningOp()))
    result.setType(withShape(result.getType(), found.meet(wanted).shape));
  return result;
}

Values lowerNode(Builder &b, Node &node) {
  const StringRef name = node.op->getName().stripDialect();
  Call call(b, node);
  Values results = operators().find(name)->lower(call);
  call.refuseWhatIsUnread();
  results.resize(node.op->getNumResults());
  // A view that is written through is also applied to positions, which have another dtype.
  const bool isRetyped =
      name == kWriteThrough || node.op->getParentOp()->getName().stripDialect() == kWriteThrough;
  for (auto [result, declared] : llvm::zip(results, node.op->getOpResults())) {
    LATHE_REQUIRE(declared.use_empty() || (result && findDType(declared.getType())), "its result ",
                  declared.getResultNumber(), " is not supported");
    if (!declared.use_empty() && !isRetyped)
      result = asDeclared(b, result, declared.getType(),
                          name.starts_with("python::") || name.starts_with("sym_"));
  }
  return results;
}

} // namespace

AtenDialect::AtenDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<AtenDialect>()) {
  allowUnknownOperations();
}

bool Call::has(StringRef name) {
  readNames.push_back(name);
  return node.op->hasAttr(name);
}

bool Call::wants(size_t output) const {
  return output < node.op->getNumResults() && !node.op->getResult(output).use_empty();
}

Spec Call::declared(size_t output) const {
  LATHE_REQUIRE(output < node.op->getNumResults() &&
                    findDType(node.op->getResult(output).getType()),
                "the dtype or the layout of its result is not supported");
  return specOf(node.op->getResult(output));
}

DType Call::working() const {
  return isNarrowFloat(declared().dtype) ? DType::F32 : declared().dtype;
}

Attribute Call::argument(StringRef name) {
  LATHE_REQUIRE(has(name), "its argument ", quote(name), " is missing");
  return node.op->getAttr(name);
}

// An index stands for a tensor, and an int32 for a symbolic number, by its place among the
// operands.
Value Call::operandIn(Attribute argument) const {
  const auto place = dyn_cast<mlir::IntegerAttr>(argument);
  return place && (place.getType().isIndex() || place.getType().isInteger(32))
             ? node[place.getInt()]
             : Value();
}

Value Call::valueOf(Attribute argument, std::optional<DType> dtype) {
  Value value = operandIn(argument);
  if (const auto real = dyn_cast<mlir::FloatAttr>(argument))
    value = b.constant(Tensor::ofDoubles(dtype.value_or(DType::F32), {}, real.getValueAsDouble()));
  else if (const auto truth = dyn_cast<mlir::BoolAttr>(argument))
    value = b.scalar(DType::Bool, truth.getValue() ? 1 : 0);
  else if (const auto whole = dyn_cast<mlir::IntegerAttr>(argument); whole && !value)
    value = b.constant(Tensor::ofInts(DType::I64, {}, whole.getInt()));
  else if (const auto parts = dyn_cast<mlir::DenseF64ArrayAttr>(argument))
    value = b.binary(Binary::Complex, b.scalar(DType::F64, parts[0]), parts[1]);
  LATHE_REQUIRE(value, "an argument is not a tensor or a number");
  return dtype ? b.cast(value, *dtype) : value;
}

SmallVector<Attribute> Call::listOf(StringRef name) {
  if (!has(name))
    return {};
  const auto list = dyn_cast<mlir::ArrayAttr>(argument(name));
  return list ? llvm::to_vector(list) : SmallVector<Attribute>{argument(name)};
}

Expr Call::self() {
  for (const mlir::NamedAttribute attribute : node.op->getAttrs())
    if (attribute.getValue() == b.ops.getIndexAttr(0))
      return tensor(attribute.getName());
  return tensor("self");
}

Expr Call::tensor(StringRef name) { return {b, valueOf(argument(name), std::nullopt)}; }

Value Call::optional(StringRef name) { return has(name) ? tensor(name).value : Value(); }

Values Call::tensors(StringRef name) {
  Values all;
  for (const Attribute item : listOf(name))
    all.push_back(operandIn(item));
  return all;
}

bool Call::isList(StringRef name) { return has(name) && isa<mlir::ArrayAttr>(argument(name)); }

bool Call::isTensor(StringRef name) {
  const auto place = has(name) ? dyn_cast<mlir::IntegerAttr>(argument(name)) : nullptr;
  return place && place.getType().isIndex();
}

Expr Call::operand(StringRef name, DType dtype, std::optional<double> fallback) {
  return {b, fallback && !has(name) ? b.scalar(dtype, *fallback) : valueOf(argument(name), dtype)};
}

// A tensor with axes counts before one without, and that before a number, unless it is of a lower
// kind.
DType Call::promoted(StringRef first, StringRef second) {
  auto weightOf = [&](StringRef name) {
    return isTensor(name) ? 1 + std::min<int64_t>(1, rankOf(tensor(name))) : 0;
  };
  if (weightOf(first) < weightOf(second))
    std::swap(first, second);
  const DType strong = dtypeOf(tensor(first).value);
  const DType weak = dtypeOf(tensor(second).value);
  return weightOf(first) == weightOf(second) || categoryOf(weak) > categoryOf(strong)
             ? promote(strong, weak)
             : strong;
}

Expr Call::size(StringRef name, std::optional<int64_t> fallback) {
  return {b, fallback && !has(name) ? b.index(*fallback)
                                    : b.reshape(narrowBounds(b, tensor(name)), Dims())};
}

Value Call::shape(StringRef name) {
  SmallVector<Size> parts;
  for (const Attribute item : listOf(name))
    parts.push_back(narrowInts(b, valueOf(item, std::nullopt)));
  return sizes(b, parts);
}

int64_t Call::integer(StringRef name, std::optional<int64_t> fallback) {
  const Shape numbers = ints(name, fallback ? Dims(*fallback) : Dims());
  LATHE_REQUIRE(numbers.size() == 1, "its argument ", quote(name), " is missing");
  return numbers[0];
}

Shape Call::ints(StringRef name, Dims fallback) {
  Shape numbers;
  for (const Attribute item : listOf(name)) {
    const Value value = valueOf(item, std::nullopt);
    LATHE_REQUIRE(isConstant(value), "its argument ", quote(name),
                  " must be constant; fix the sizes with --input-shape");
    numbers.append(constantValue(value).cast(DType::I64).toInts());
  }
  return numbers.empty() ? Shape(fallback) : numbers;
}

double Call::real(StringRef name, std::optional<double> fallback) {
  if (fallback && !has(name))
    return *fallback;
  const SmallVector<double> numbers = reals(name);
  LATHE_REQUIRE(numbers.size() == 1, "its argument ", quote(name), " is missing");
  return numbers[0];
}

SmallVector<double> Call::reals(StringRef name) {
  SmallVector<double> numbers;
  for (const Attribute item : listOf(name)) {
    const std::optional<double> number = uniformValue(valueOf(item, DType::F64));
    LATHE_REQUIRE(number, "its argument ", quote(name),
                  " must be constant; fix the sizes with --input-shape");
    numbers.push_back(*number);
  }
  return numbers;
}

StringRef Call::text(StringRef name, StringRef fallback) {
  return has(name) ? node.text(name) : fallback;
}

int64_t Call::axis(StringRef name, std::optional<int64_t> fallback) {
  return resolveAxis(integer(name, fallback), std::max<int64_t>(1, rankOf(self())));
}

Shape Call::axes(StringRef name) {
  const int64_t rank = rankOf(self());
  const Shape named = ints(name);
  return named.empty() || rank == 0 ? iota(0, rank) : resolveAxes(named, rank);
}

void Call::refuseWhatIsUnread() const {
  for (const mlir::NamedAttribute attribute : node.op->getAttrs()) {
    const StringRef name = attribute.getName();
    LATHE_REQUIRE(name.starts_with('_') || llvm::is_contained(readNames, name) ||
                      llvm::is_contained(kHints, name),
                  "its argument ", quote(name), " is not supported");
  }
}

const Operators &operators() {
  static const Operators table = [] {
    Operators rows;
    for (const auto add :
         {addActivationOps, addArithmeticOps, addConvolutionOps, addCreationOps, addIndexingOps,
          addJoiningOps, addNormOps, addProductOps, addProgramOps, addQuantizedOps, addReductionOps,
          addSequenceOps, addSignalOps, addSortingOps, addViewOps})
      add(rows);
    return rows;
  }();
  return table;
}

Lowering findLowering(Operation *op) {
  return isa_and_nonnull<AtenDialect>(op->getDialect()) &&
                 operators().find(op->getName().stripDialect())
             ? lowerNode
             : nullptr;
}

std::vector<std::string> operatorNames() {
  std::vector<std::string> names = operators().names();
  llvm::erase_if(names, [](StringRef name) {
    return name == kSpoiled || name == kWriteThrough || name.starts_with("python::");
  });
  return names;
}

} // namespace lathe::torch
