#include "Target/LiteRT/Xnnpack.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Export/Quantized.h"
#include "Target/LiteRT/Names.h"
#include "Target/LiteRT/Platforms.h"

namespace lathe::tfl {
namespace {

using namespace nn;

bool isWithin(double ratio, int leastPower, int mostPower) {
  return ratio >= std::ldexp(1, leastPower) && ratio < std::ldexp(1, mostPower);
}

double scaleOf(Value x) { return quantizationOf(x.getType()).scales[0]; }

bool hasFourBits(Value x) { return isQuantized(x) && quantizationOf(x.getType()).high < 16; }

bool takesScales(StringRef name, ArrayRef<Value> operands, Value result) {
  if (!isQuantized(result) || !isQuantized(operands[0]))
    return name != "reshape" || !isQuantized(result);
  const double ratio = scaleOf(operands[0]) / scaleOf(result);
  if (name == "add" || name == "sub")
    return isWithin(ratio, -10, 8) && isWithin(scaleOf(operands[1]) / scaleOf(result), -10, 8);
  if (name == "mul")
    return isWithin(ratio * scaleOf(operands[1]), -16, 8);
  if (name == "quantize" || name == "leaky_relu")
    return dtypeOf(operands[0]) == dtypeOf(result) && isWithin(ratio, -8, 7);
  return true;
}

/// An operand may be null.
bool takes(const Operator &row, ArrayRef<Value> operands, ValueRange results) {
  if (!obstacleByType(row, operands, results, Platform::Xnnpack).empty())
    return false;
  const Value data = operands[row.dataOperand];
  if (row.name == "dequantize")
    return !hasFourBits(data);
  if (row.name == "quantize" && dtypeOf(results[0]) == DType::I16)
    return false;
  if (row.name == "fully_connected")
    return !hasFourBits(operands[1]) || dimOf(operands[1], 1) % 2 == 0;
  if (row.name.contains("conv") && isQuantized(operands[1]))
    return !hasFourBits(operands[1]) && (isQuantized(data) || row.name == "conv_2d");
  return takesScales(row.name, operands, results[0]);
}

StringRef builtinOf(Operation *op) { return op ? op->getName().stripDialect() : ""; }

/// A constant, or weights that XNNPACK expands when it loads the file.
bool isFixed(Value x) {
  Operation *maker = x.getDefiningOp();
  if (builtinOf(maker) == "dequantize" || builtinOf(maker) == "densify")
    return isFixed(maker->getOperand(0)) && !hasFourBits(maker->getOperand(0));
  return maker && (isConstant(x) ||
                   llvm::is_contained({kNoValue, kSparse}, maker->getName().getStringRef()));
}

bool takesExported(Operation *op) {
  const Operator *row = findOperator(op);
  if (!row || op->getNumResults() == 0 || op->getNumOperands() == 0)
    return false;
  if (isFixed(op->getResult(0)))
    return llvm::all_of(op->getUsers(), takesExported);
  const auto operands = llvm::to_vector(op->getOperands());
  for (auto [i, operand] : llvm::enumerate(operands))
    if (i != row->dataOperand && !isFixed(operand) &&
        (row->name.contains("conv") || row->name == "prelu" ||
         (isInteger(dtypeOf(operand)) && !isQuantized(operand))))
      return false;
  if (row->name == "strided_slice") {
    for (const StringRef mask : {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"})
      if (auto bits = op->getAttrOfType<mlir::IntegerAttr>(mask); bits && bits.getInt() != 0)
        return false;
    if (!llvm::all_of(constantInts(operands[3]).value_or(Shape{0}),
                      [](int64_t step) { return step == 1; }))
      return false;
  }
  return takes(*row, operands, op->getResults());
}

} // namespace

bool staysOnXnnpack(Operation *op) {
  const Builtin written = isQuantizedFamily(op) ? exportQuantized(op) : builtinFor(op);
  return written && takes(*written.row, written.values(), op->getResults());
}

// LiteRT takes turns: all that can run on one side, then all that can run on the other.
Delegation delegationOf(ModuleOp module) {
  Delegation delegation{"XNNPACK"};
  for (FuncOp function : module.getOps<FuncOp>()) {
    llvm::DenseMap<Operation *, int64_t> turns;
    std::set<int64_t> delegated;
    std::optional<bool> startsInside;
    for (Operation &op : function.front().without_terminator()) {
      if (isConstant(&op) ||
          llvm::is_contained({kNoValue, kVariable, kSparse}, op.getName().getStringRef()))
        continue;
      const bool isInside = takesExported(&op);
      startsInside = startsInside.value_or(isInside);
      int64_t turn = 0;
      for (const Value operand : op.getOperands())
        turn = std::max(turn, turns.lookup(operand.getDefiningOp()));
      turns[&op] = turn + ((turn % 2 == 0) != (isInside == *startsInside));
      if (isInside)
        delegated.insert(turns[&op]);
      else
        ++delegation.outside[builtinOf(&op).upper()];
    }
    delegation.partitions = std::max(delegation.partitions, std::ssize(delegated));
  }
  return delegation;
}

} // namespace lathe::tfl
