// Which operators of a finished graph a platform would decline.
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Import/Detection.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/Micro/Kernels.h"
#include "Target/LiteRT/Names.h"
#include "Target/LiteRT/Platforms.h"

namespace lathe::tfl {
namespace {

using namespace nn;

int64_t optionOf(Operation *op, StringRef name) {
  auto value = op->getAttrOfType<mlir::IntegerAttr>(name);
  return value ? value.getInt() : 0;
}

bool isFixed(Value x) {
  Operation *maker = x.getDefiningOp();
  return isConstant(x) || isa<mlir::NoneType>(x.getType()) ||
         (maker && maker->getName().getStringRef() == "tfl.dequantize" &&
          isConstant(maker->getOperand(0)));
}

/// Whether all its operands but the data are sizes, axes or positions.
bool takesSizes(StringRef name) {
  return kindOf(kReductionBuiltins, name) ||
         llvm::is_contained({"arg_max", "cumsum", "mirror_pad", "pad", "padv2", "reshape",
                             "resize_bilinear", "resize_nearest_neighbor", "reverse_v2", "slice",
                             "split", "split_v", "strided_slice", "tile", "topk_v2", "transpose"},
                            name);
}

StringRef obstacleToProduct(Operation *op) {
  const Shape left = shapeOf(op->getOperand(0));
  const Shape right = shapeOf(op->getOperand(1));
  if (isFixed(op->getOperand(0)))
    return "takes no constant as its first operand";
  const bool hasNoBatch =
      elementCount(Dims(left).drop_back(2)) == 1 && elementCount(Dims(right).drop_back(2)) == 1;
  return Dims(left).drop_back(2) != Dims(right).drop_back(2) && !hasNoBatch &&
                 !(isFixed(op->getOperand(1)) && right.size() == 2)
             ? "does not broadcast"
             : "";
}

StringRef obstacleOnGpu(Operation *op, const Operator &row) {
  const StringRef name = row.name;
  for (auto [i, operand] : llvm::enumerate(op->getOperands()))
    if (takesSizes(name) && i != row.dataOperand && !isFixed(operand))
      return "needs constant sizes and axes";
  for (const Value result : op->getResults())
    if (dtypeOf(result) == DType::I64)
      return "does not give int64";
  if (name == "gather" && (specOf(op->getOperand(1)).dtype != DType::I32 ||
                           rankOf(op->getOperand(1)) != 1 || optionOf(op, "batch_dims") != 0))
    return "takes only a vector of int32 indices";
  if (name == "mirror_pad" && optionOf(op, "mode") != 0)
    return "does not pad symmetrically";
  if (name == "strided_slice" &&
      llvm::any_of(*constantInts(op->getOperand(3)), [](int64_t step) { return step < 0; }))
    return "takes no negative stride";
  if (name == "transpose_conv" && optionOf(op, "fused_activation_function") != 0)
    return "takes no activation";
  if (name == "dynamic_update_slice" && isFixed(op->getOperand(2)))
    return "takes no constant starts";
  if (name == "select_v2" && llvm::any_of(op->getOperands().drop_front(), [&](Value x) {
        return shapeOf(x) != shapeOf(op->getResult(0)) && !(rankOf(x) == 0 && isFixed(x));
      }))
    return "does not broadcast its choices";
  if (name == "batch_matmul")
    return obstacleToProduct(op);
  if (kindOf(kBinaryBuiltins, name) && rankOf(op->getResult(0)) > 0 &&
      llvm::none_of(op->getOperands(), isFixed) &&
      llvm::any_of(op->getOperands(), [](Value x) { return rankOf(x) == 0; }))
    return "does not broadcast a computed scalar";
  return "";
}

std::string obstacleToCustomOnMicro(Operation *op) {
  const StringRef name = op->getName().getStringRef().drop_front(kCustom.size());
  if (name == kDetection && llvm::any_of(op->getOperands(), [](Value x) { return isQuantized(x); }))
    return "takes only floats";
  return resolverMethodOf(name).empty()
             ? "has no kernel for it; if you have one, give --allow-custom-ops"
             : "";
}

/// Empty if the platform runs `op`.
std::string obstacleTo(Operation *op, Platform platform, bool takesStoredSizes) {
  const Operator *row = findOperator(op);
  if (platform == Platform::Micro && op->getName().getStringRef().starts_with(kCustom))
    return obstacleToCustomOnMicro(op);
  if (!row || !limitsOf(*row, platform))
    return "has no kernel for it";
  const auto operands = llvm::to_vector(op->getOperands());
  for (const Value value :
       llvm::concat<const Value>(operands, llvm::to_vector_of<Value>(op->getResults()))) {
    if (!findDType(value.getType()))
      continue;
    if (takesStoredSizes ? !hasRank(value) : !specOf(value).isStatic())
      return "needs fixed sizes; give them with --input-shape";
    if (llvm::is_contained(shapeOf(value), 0) && value.getDefiningOp() == op)
      return "does not take empty tensors";
  }
  if (op->getName().getStringRef() == kSequenceLstm &&
      !plainLstmOf(operands, op->getAttrDictionary()))
    return "takes only the form with four gates and tanh, all in floats or all in integers";
  const std::string obstacle = obstacleByType(*row, operands, op->getResults(), platform);
  return obstacle.empty() && platform == Platform::Gpu ? obstacleOnGpu(op, *row).str() : obstacle;
}

} // namespace

std::vector<Blocker> operatorsOutside(Platform platform, ModuleOp module, Leniency leniency) {
  std::vector<Blocker> found;
  module.walk([&](Operation *op) {
    StringRef name = op->getName().getStringRef();
    const bool isCustom = name.consume_front(kCustom);
    if (platform == Platform::LiteRt ||
        (isCustom ? leniency.takesCustomOps && resolverMethodOf(name).empty() : !findOperator(op)))
      return;
    if (const std::string obstacle = obstacleTo(op, platform, leniency.takesStoredSizes);
        !obstacle.empty())
      found.push_back(
          {layerOf(op).str(),
           cat(nameOf(platform), " does not run ",
               isCustom ? name.str() : op->getName().stripDialect().upper(), ": it ", obstacle)});
  });
  return found;
}

} // namespace lathe::tfl
