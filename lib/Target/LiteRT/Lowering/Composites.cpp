#include "Target/LiteRT/Lowering/Composites.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Import/Detection.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/Export/Quantized.h"
#include "Target/LiteRT/LiteRT.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// Builtins that are carried through, but have no kernel here.
constexpr auto kUnknownMeanings = std::to_array<llvm::StringLiteral>(
    {"lsh_projection", "skip_gram", "stablehlo_rng_bit_generator"});

/// Ops whose own lowering takes quantized types.
constexpr auto kTakesAnyType = std::to_array<llvm::StringLiteral>(
    {"if", "while", "read_variable", "assign_variable", "variable", "quantize", "dequantize"});

/// Builtins whose other operands are sizes or positions.
constexpr auto kTakesSizes = std::to_array<llvm::StringLiteral>(
    {"broadcast_to", "dynamic_update_slice", "expand_dims", "fill", "mirror_pad", "pad", "padv2",
     "slice", "strided_slice", "tile"});

StringRef builtinName(Operation *op) { return op->getName().stripDialect(); }

bool hasQuantizedTypes(Operation *op) {
  auto quantized = [](Type type) { return isQuantized(type); };
  return llvm::any_of(op->getOperandTypes(), quantized) ||
         llvm::any_of(op->getResultTypes(), quantized);
}

Values lowerUnknown(Builder &b, Node &n) {
  return ValueRange(OpaqueOp::create(b.ops, b.location, n.op->getResultTypes(),
                                     b.ops.getBlock()->getArguments(), builtinName(n.op), nullptr,
                                     true)
                        .getResults());
}

Values lowerDetection(Builder &b, Node &n) {
  Values inputs = n.operands;
  for (Value &input : inputs)
    input = input ? dequantize(b, input) : input;
  return detect(b, inputs, decodeOptions(b.ops.getContext(), n.text(kCustomOptions)));
}

bool hasComputedWindow(Operation *op) {
  return builtinName(op) == "reduce_window" && op->getNumOperands() > 2 &&
         !llvm::all_of(op->getOperands().drop_front(2), [](Value v) { return isConstant(v); });
}

/// The meaning of an op that always stays whole, and takes quantized operands as they are.
Lowering findFusedMeaning(Operation *op) {
  static const Lowerings meanings = [] {
    Lowerings rows;
    addRecurrentMeanings(rows);
    for (const StringRef name : kUnknownMeanings)
      rows[name] = lowerUnknown;
    rows["stablehlo_composite"] = [](Builder &b, Node &n) {
      return call(b, n, "decomposition_subgraph_index", n.range(0));
    };
    rows["densify"] = [](Builder &, Node &n) -> Values { return n[0]; };
    return rows;
  }();
  if (hasComputedWindow(op))
    return lowerUnknown;
  if (op->getName().getStringRef() == cat(kCustom, kDetection))
    return lowerDetection;
  if (op->getName().getStringRef() == kSparse)
    return findPlainLowering(op);
  return op->getName().getStringRef().starts_with(kCustom) ? lowerUnknown
                                                           : meanings.lookup(builtinName(op));
}

Lowering findCompoundMeaning(Operation *op) {
  static const Lowerings meanings = [] {
    Lowerings rows;
    addCompoundMeanings(rows);
    return rows;
  }();
  return meanings.lookup(builtinName(op));
}

bool hasSparseOperand(Operation *op) {
  return llvm::any_of(op->getOperands(), [](Value operand) {
    Operation *maker = operand.getDefiningOp();
    return maker && maker->getName().getStringRef() == kSparse;
  });
}

/// Whether the op has a dtype or a rank that only newer runtimes take, and that we would avoid.
bool exceedsLimits(Operation *op) {
  const Operator *row = findOperator(op);
  if (!row || row->dataOperand >= op->getNumOperands() || hasQuantizedTypes(op))
    return false;
  const Value data = op->getOperand(row->dataOperand);
  const std::optional<DType> dtype = findDType(data.getType());
  return dtype && isNumeric(*dtype) &&
         (!row->dtypes.has(*dtype) || (hasRank(data) && rankOf(data) > row->maxRank));
}

/// Whether an ordinary builtin has a form here that would be written as something worse.
bool hasRareForm(Operation *op) {
  const StringRef name = builtinName(op);
  if (auto beta = op->getAttrOfType<mlir::FloatAttr>("beta"); beta && name == "softmax")
    return beta.getValueAsDouble() != 1;
  if (auto activation = op->getAttrOfType<mlir::IntegerAttr>("fused_activation_function");
      activation && name == "concatenation")
    return activation.getInt() != 0;
  if (name == "topk_v2" && op->getNumResults() == 2 &&
      findDType(op->getResult(1).getType()) != DType::I32)
    return true;
  // Weights that LiteRT expands on loading are constant to it, but not to the rewrites.
  Operation *weights = name == "fully_connected" && op->getNumOperands() > 1
                           ? op->getOperand(1).getDefiningOp()
                           : nullptr;
  return hasSparseOperand(op) ||
         (weights && llvm::is_contained({"dequantize", "densify"}, builtinName(weights)));
}

/// Whether the body can stand for the op without a composite around it.
bool needsNoComposite(Operation *source, mlir::Block &body) {
  if (findFusedMeaning(source) || hasRareForm(source))
    return false;
  const auto ops = llvm::filter_to_vector(llvm::make_pointer_range(body.without_terminator()),
                                          [](Operation *op) { return !isConstant(op); });
  if (ops.size() != 1 || !isQuantizedFamily(ops[0]))
    return ops.empty();
  const Builtin written = exportQuantized(ops[0]);
  return written && written.row == findOperator(source);
}

Values lowerBody(Builder &b, Node &n) {
  if (const Lowering fused = findFusedMeaning(n.op))
    return fused(b, n);
  const Lowering compound = findCompoundMeaning(n.op);
  const Lowering lowering = compound ? compound : findPlainLowering(n.op);
  return hasQuantizedTypes(n.op) ? lowerQuantized(b, n, lowering) : lowering(b, n);
}

Values lowerWhole(Builder &b, Node &n) {
  mlir::OwningOpRef<ModuleOp> draft = ModuleOp::create(b.location);
  mlir::Block &body = *draft->getBody();
  auto ops = mlir::OpBuilder::atBlockEnd(&body);
  Builder inside(ops, b.location);
  Node inner(n.op, n.operands, n.importer);
  Values present;
  Shape omitted;
  for (auto [i, operand] : llvm::enumerate(inner.operands)) {
    if (!operand) {
      omitted.push_back(static_cast<int64_t>(i));
      continue;
    }
    present.push_back(operand);
    auto constant = operand.getDefiningOp<ConstantOp>();
    const Value argument = body.addArgument(operand.getType(), b.location);
    operand = constant ? inside.constant(constant.getValue()) : argument;
  }
  const Values results = lowerBody(inside, inner);
  LATHE_REQUIRE(results.size() >= n.op->getNumResults(), "it has too many results");
  const ValueRange yielded = ValueRange(results).take_front(n.op->getNumResults());
  YieldOp::create(ops, b.location, yielded);
  eraseDeadOps(*draft);

  if (needsNoComposite(n.op, body)) {
    mlir::IRMapping copies;
    copies.map(body.getArguments(), present);
    for (Operation &op : body.without_terminator())
      b.ops.clone(op, copies);
    return ValueRange(llvm::map_to_vector(yielded, [&](Value v) { return copies.lookup(v); }));
  }
  mlir::NamedAttrList settings(n.op->getAttrDictionary());
  settings.set(kOmitted, ops.getDenseI64ArrayAttr(omitted));
  auto composite =
      CompositeOp::create(b.ops, b.location, yielded.getTypes(), present,
                          n.op->getName().getStringRef(), settings.getDictionary(ops.getContext()));
  composite.getBody().takeBody(draft->getBodyRegion());
  return ValueRange(composite.getResults());
}

/// Sizes that are known only at run time would need more ops: a cast if they are int64, and
/// arithmetic for the masks of a strided slice.
Values lowerWithSizes(Builder &b, Node &n) {
  const bool isStrided = builtinName(n.op) == "strided_slice";
  for (auto [i, operand] : llvm::enumerate(n.operands))
    if (operand && i != findOperator(n.op)->dataOperand && !isConstant(operand) &&
        (dtypeOf(operand) == DType::I64 || (isStrided && i != 2)))
      return lowerWhole(b, n);
  return findPlainLowering(n.op)(b, n);
}

} // namespace

Lowering findOpenLowering(Operation *op) {
  if (findFusedMeaning(op))
    return nullptr;
  return findCompoundMeaning(op) ? findCompoundMeaning(op) : findPlainLowering(op);
}

Lowering findWholeLowering(Operation *op) {
  if (findFusedMeaning(op) || findCompoundMeaning(op))
    return lowerWhole;
  if (!findPlainLowering(op) || llvm::is_contained(kTakesAnyType, builtinName(op)))
    return nullptr;
  if (hasQuantizedTypes(op) || hasRareForm(op) || exceedsLimits(op))
    return lowerWhole;
  return llvm::is_contained(kTakesSizes, builtinName(op)) ? lowerWithSizes : nullptr;
}

} // namespace lathe::tfl
