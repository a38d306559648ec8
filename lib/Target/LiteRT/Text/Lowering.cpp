// Constants and regions, which only the text has. Its builtins are those of a .tflite, but no
// runtime has vouched for them, so those beyond their limits are taken apart and left to the
// legalizer.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Import/Importer.h"
#include "Import/Lowerings.h"
#include "Kernels/BinaryKind.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "Target/LiteRT/Operators.h"
#include "Target/LiteRT/Text/Text.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// The numbers of a quantized constant are plain integers, whose sign only its type knows.
Values lowerConstant(Builder &b, Node &n) {
  const auto value = n.attribute<mlir::ElementsAttr>("value");
  LATHE_REQUIRE(n.op->getNumResults() == 1 && isa<mlir::RankedTensorType>(value.getType()),
                "it must give one tensor");
  auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(value);
  LATHE_REQUIRE(!resource || !resource.getData().empty(),
                "the text leaves its value out; print the module without eliding constants");
  if (!isQuantized(n.op->getResult(0)))
    return b.constant(value);
  const Shape shape(value.getShapedType().getShape());
  LATHE_REQUIRE(specOf(n.op->getResult(0)).shape == shape, "its value has another shape than ",
                specOf(n.op->getResult(0)));
  const auto type = cast<mlir::ShapedType>(n.op->getResult(0).getType());
  const DType dtype = dtypeOf(type);
  LATHE_REQUIRE(value.getElementType().isInteger(), "its value must be integers");
  if (value.getElementType().isInteger(8 * sizeOf(dtype)))
    return b.constant(toAttribute(type, Tensor::over(dtype, shape, fromAttribute(value).bytes())));
  Shape numbers;
  for (const llvm::APInt &number : n.attribute<mlir::DenseIntElementsAttr>("value"))
    numbers.push_back(
        (isSigned(dtype) ? number.sextOrTrunc(64) : number.zextOrTrunc(64)).getSExtValue());
  return b.constant(toAttribute(type, Tensor::ofInts(dtype, shape, numbers)));
}

/// A region may take the op's operands as arguments, or use them from outside.
Values apply(Builder &b, const Node &n, unsigned region, ValueRange arguments) {
  LATHE_REQUIRE(region < n.op->getNumRegions(), "a region is missing");
  mlir::Region &body = n.op->getRegion(region);
  const Values results =
      n.importer.inlineRegion(b, body, body.getNumArguments() == 0 ? ValueRange() : arguments);
  LATHE_REQUIRE(!llvm::is_contained(results, Value()), "a region gives what is no tensor");
  return results;
}

/// The operands beyond those that the body gives stay as they are.
Values lowerWhile(Builder &b, Node &n) {
  auto condition = [&](ValueRange values) {
    const Values results = apply(b, n, 0, values);
    LATHE_REQUIRE(results.size() == 1, "its condition gives ", results.size(), " values");
    return asCondition(b, results[0]);
  };
  return n.importer.loop(b, n.range(0), condition, [&](ValueRange values) {
    Values next = apply(b, n, 1, values);
    LATHE_REQUIRE(next.size() <= values.size(), "its body gives ", next.size(), " values");
    llvm::append_range(next, values.drop_front(next.size()));
    return next;
  });
}

Values lowerIf(Builder &b, Node &n) {
  return n.importer.branch(
      b, asCondition(b, n[0]), [&] { return apply(b, n, 0, {}); },
      [&] { return apply(b, n, 1, {}); });
}

/// Ops run in their order, so its last result, the control edge, has no value.
Values lowerControlNode(Builder &b, Node &n) {
  Values results = apply(b, n, 0, {});
  results.emplace_back();
  return results;
}

Values lowerWrapper(Builder &b, Node &n) { return apply(b, n, 0, n.range(0)); }

/// What LiteRT computes with: whole bytes, on one scale, and no more than an int32 counts.
bool suitsActivations(Type type) {
  if (auto tensor = cast<mlir::TensorType>(type);
      tensor.hasStaticShape() && elementCount(tensor.getShape()) > INT32_MAX)
    return false;
  auto element = dyn_cast<mlir::quant::UniformQuantizedType>(mlir::getElementTypeOrSelf(type));
  return !isQuantized(type) || (element && element.getStorageTypeIntegralWidth() >= 8);
}

/// A kernel that rounds its float input needs constant weights, and for a batch a single scale.
bool hasHybridKernel(const Node &n, Value weights) {
  const kernels::Quantization stored = quantizationOf(weights.getType());
  return isConstant(weights) && (n.op->getName().stripDialect() != "batch_matmul" ||
                                 stored.zeroPoints == std::vector<int64_t>{0});
}

/// Whether LiteRT's own kernel takes the op, and taking it apart would lose that kernel.
bool staysWhole(const Node &n, ValueRange results) {
  const Operator *row = findOperator(n.op);
  if (!row)
    return true;
  if (!findOpenLowering(n.op))
    return row->name != "densify" && !n.flag("kernel_type");
  const Value data = n[row->dataOperand];
  auto fits = [&](Value x) { return hasRank(x) && rankOf(x) <= row->maxRank; };
  if (!fits(data) || !llvm::all_of(results, fits))
    return false;
  if (isQuantized(data))
    return llvm::is_contained({"embedding_lookup", "l2_normalization"}, row->name) ||
           (quantizedVersion(*row, dtypeOf(data)) > 0 && llvm::all_of(n.operands, [](Value v) {
              return !v || isQuantized(v) || isConstant(v);
            }));
  // Its kernel fails on a stride that a single index ignores, and on new axes beyond its rank.
  if (row->name == "strided_slice" && (!isConstant(n[3]) || n.integer("new_axis_mask") != 0))
    return false;
  // LiteRT aborts on shapes that do not broadcast, which an input may hold.
  if (row->name == "broadcast_args" && llvm::any_of(n.range(0), llvm::IsaPred<mlir::BlockArgument>))
    return false;
  return row->dtypes.has(dtypeOf(data)) &&
         !(row->name == "concatenation" && n.flag("fused_activation_function")) &&
         (row->name == "fully_connected" ||
          llvm::none_of(n.operands, [](Value v) { return isQuantized(v); })) &&
         llvm::none_of(results, [](Value v) { return isQuantized(v); });
}

/// LiteRT dequantizes nothing as wide as a bias.
Value realNumbersOf(Builder &b, Value x) {
  if (!isConstant(x) || sizeOf(dtypeOf(x)) <= 2)
    return dequantize(b, x);
  return b.constant(kernels::dequantize(constantValue(x), quantizationOf(x.getType())));
}

/// The op on the real numbers of its operands, which is what a quantized one is defined as.
Values lowerInFloat(Builder &b, Node &n, Lowering lowering) {
  for (Value &operand : n.operands)
    operand = isQuantized(operand) ? realNumbersOf(b, operand) : operand;
  Values results = lowering(b, n);
  for (auto [result, declared] : llvm::zip(results, n.op->getResultTypes()))
    result = isQuantized(declared) ? convertTo(b, result, declared) : result;
  return results;
}

Values openComposite(Builder &b, CompositeOp composite) {
  mlir::Block &body = composite.getBody().front();
  mlir::IRMapping copies;
  copies.map(body.getArguments(), composite->getOperands());
  for (Operation &op : body.without_terminator())
    b.ops.clone(op, copies);
  Values results;
  for (const Value result : body.back().getOperands())
    results.push_back(copies.lookup(result));
  composite.erase();
  return results;
}

/// Before its last passes, the converter has float weights behind a quantize, whose own type has
/// their narrow range.
Value quantizeConstant(Builder &b, const Node &n) {
  const Type declared = n.op->getResult(0).getType();
  auto narrow = n.op->getAttrOfType<mlir::TypeAttr>(kQuantizedType);
  const Value rounded = quantize(b, n[0], narrow ? narrow.getValue() : declared);
  const Tensor stored = isConstant(rounded)
                            ? constantValue(rounded)
                            : evaluate(rounded.getDefiningOp(), Tensors{constantValue(n[0])})[0];
  LATHE_REQUIRE(isQuantized(declared) && stored.spec() == specOf(declared), "it gives ",
                stored.spec(), ", but its type says ", declared);
  return b.constant(toAttribute(cast<mlir::ShapedType>(declared), stored));
}

Values lowerBuiltin(Builder &b, Node &n) {
  const StringRef name = n.op->getName().stripDialect();
  auto quantized = [](Type type) { return isQuantized(type); };
  const bool givesQuantized = llvm::any_of(n.op->getResultTypes(), quantized);
  const bool isFoldable = llvm::all_of(n.operands, [](Value v) { return v && isConstant(v); });
  for (const Type type : n.op->getResultTypes())
    LATHE_REQUIRE(isa<mlir::TensorType>(type) && (suitsActivations(type) || isFoldable),
                  "LiteRT cannot compute ", type);
  if (name == "quantize" && isFoldable && givesQuantized && specOf(n.op->getResult(0)).isStatic())
    return quantizeConstant(b, n);
  if (name == "dequantize" && isFoldable && isQuantized(n[0]))
    return realNumbersOf(b, n[0]);
  if (name == "reshape")
    n.operands = {n[0], flatten(b, b.asInts(n[1]))};
  if (name == "fill")
    LATHE_REQUIRE(rankOf(n[0]) == 1, "its sizes must be a vector, not ", specOf(n[0]));
  const Lowering open = findOpenLowering(n.op);
  if (open && !givesQuantized && isQuantized(n.optional(1)) && isFloat(dtypeOf(n[0])) &&
      !hasHybridKernel(n, n[1]))
    n.operands[1] = dequantize(b, n[1]);
  const Values results = findLowering(n.op)(b, n);
  auto composite =
      dyn_cast_or_null<CompositeOp>(results.empty() ? nullptr : results[0].getDefiningOp());
  const bool isOwn = composite && !llvm::is_contained(n.operands, results[0]);
  const bool isKept = isOwn ? staysWhole(n, results) : name != "dequantize";
  if (isKept)
    return results;
  for (const Value operand : n.operands)
    LATHE_REQUIRE(!isQuantized(operand) || isConstant(operand) || sizeOf(dtypeOf(operand)) <= 2,
                  "LiteRT cannot dequantize ", operand.getType());
  if (!isOwn)
    return results;
  if (!open)
    return openComposite(b, composite);
  composite.erase();
  return lowerInFloat(b, n, open);
}

} // namespace

Lowering findTextLowering(Operation *op) {
  static const Lowerings rows{
      {"arith.constant", lowerConstant},
      {"arith.addf", lowerBinary<Binary::Add>},
      {"arith.subf", lowerBinary<Binary::Sub>},
      {"arith.mulf", lowerBinary<Binary::Mul>},
      {"arith.divf", lowerBinary<Binary::Div>},
      {"tfl.pseudo_const", lowerConstant},
      {"tfl.pseudo_qconst", lowerConstant},
      {kNoValue, [](Builder &, Node &) -> Values { return Value(); }},
      {"tfl.while", lowerWhile},
      {"tfl.if", lowerIf},
      {"tfl.control_node", lowerControlNode},
      {"tfl.custom_tf", lowerWrapper},
      {"tfl.poly_call", lowerWrapper},
      {kStatistics, [](Builder &, Node &n) -> Values { return n[0]; }},
  };
  if (const Lowering own = rows.lookup(op->getName().getStringRef()))
    return own;
  return findLowering(op) ? lowerBuiltin : nullptr;
}

} // namespace lathe::tfl
