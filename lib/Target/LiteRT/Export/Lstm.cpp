#include "Target/LiteRT/Export/Lstm.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr int64_t kTanh = 4;
constexpr size_t kOperandCount = 24;
constexpr size_t kInputWeights = 1, kStateWeights = 5, kBiases = 12;

bool isUsed(size_t operand) {
  return operand < kStateWeights + 4 || (operand >= kBiases && operand < kBiases + 4) ||
         llvm::is_contained(kLstmStates, operand);
}

/// The dtype that the operand has beside an input of `data`.
DType dtypeAt(size_t operand, DType data) {
  if (data == DType::F32 || operand == 0 || operand == kLstmStates[0])
    return data;
  if (operand == kLstmStates[1])
    return DType::I16;
  if (operand < kBiases)
    return DType::I8;
  return data == DType::I8 ? DType::I32 : DType::I64;
}

Value create(Builder &b, StringRef name, ValueRange operands, Type type,
             ArrayRef<mlir::NamedAttribute> options = {}) {
  return b.ops.create(b.location, b.ops.getStringAttr(name), operands, type, options)->getResult(0);
}

Value zerosOf(Builder &b, mlir::TensorType type) {
  const Tensor zeros = Tensor::zeros(DType::F32, type.getShape());
  return b.constant(toAttribute(
      type, isQuantized(type) ? kernels::quantize(zeros, quantizationOf(type)) : zeros));
}

} // namespace

std::optional<Lstm> plainLstmOf(ArrayRef<Value> operands, mlir::DictionaryAttr options) {
  auto option = [&](StringRef name) {
    const auto number = options.getAs<mlir::IntegerAttr>(name);
    return number ? number.getInt() : 0;
  };
  if (operands.size() != kOperandCount || option("fused_activation_function") != kTanh ||
      option("diagonal_recurrent_tensors"))
    return std::nullopt;
  for (auto [i, operand] : llvm::enumerate(operands)) {
    if (isUsed(i) != (operand && findDType(operand.getType())))
      return std::nullopt;
    if (isUsed(i) &&
        (dtypeOf(operand) != dtypeAt(i, dtypeOf(operands[0])) ||
         isQuantized(operand) == (dtypeOf(operand) == DType::F32) ||
         (isQuantized(operand) && quantizationOf(operand.getType()).scales.size() > 1)))
      return std::nullopt;
  }
  if (!hasRank(operands[0]) || rankOf(operands[0]) != 3)
    return std::nullopt;
  const auto clip = options.getAs<mlir::FloatAttr>("cell_clip");
  Lstm lstm{.input = operands[0],
            .isTimeMajor = option("time_major") != 0,
            .limit = clip ? clip.getValueAsDouble() : 0,
            .stateTypes = {operands[kLstmStates[0]].getType(), operands[kLstmStates[1]].getType()}};
  llvm::copy(operands.slice(kInputWeights, 4), lstm.inputWeights.begin());
  llvm::copy(operands.slice(kStateWeights, 4), lstm.stateWeights.begin());
  llvm::copy(operands.slice(kBiases, 4), lstm.biases.begin());
  return lstm;
}

void adoptLstms(ModuleOp module) {
  module.walk([](CompositeOp op) {
    if (op.getSource() != kSequenceLstm || op.getNumResults() != 1)
      return;
    const SmallVector<Value> operands = operandsWithGaps(op);
    std::optional<Lstm> lstm = plainLstmOf(operands, op.getSettings());
    if (!lstm || isQuantized(lstm->input) || !specOf(lstm->input).isStatic())
      return;
    for (auto [key, operand] : llvm::zip(lstm->stateKeys, kLstmStates)) {
      if (auto state = operands[operand].getDefiningOp<StateOp>())
        key = state.getKey();
      else if (uniformValue(operands[operand]) != 0)
        return;
    }
    mlir::OpBuilder ops(op);
    Builder b(ops, op.getLoc());
    op.getResult(0).replaceAllUsesWith(makeLstm(b, *lstm)[0]);
    op.erase();
  });
  eraseDeadOps(module);
}

void exportLstm(Operation *op) {
  mlir::OpBuilder ops(op);
  Builder b(ops, op->getLoc());
  const Lstm lstm = lstmOf(op);
  Values operands(kOperandCount, create(b, kNoValue, {}, ops.getNoneType()));
  operands[0] = lstm.input;
  llvm::copy(lstm.inputWeights, &operands[kInputWeights]);
  llvm::copy(lstm.stateWeights, &operands[kStateWeights]);
  llvm::copy(lstm.biases, &operands[kBiases]);
  for (auto [i, key, operand] : llvm::enumerate(lstm.stateKeys, kLstmStates))
    operands[operand] = key.empty() ? zerosOf(b, lstm.stateType(i))
                                    : create(b, kVariable, {}, lstm.stateType(i),
                                             {{"key", ops.getStringAttr(key)}});
  SmallVector<mlir::NamedAttribute> options{
      {"fused_activation_function", ops.getI64IntegerAttr(kTanh)},
      {"time_major", ops.getI64IntegerAttr(lstm.isTimeMajor)},
      {"cell_clip", ops.getF32FloatAttr(static_cast<float>(lstm.limit))}};
  if (isQuantized(lstm.input)) {
    // Only norms use the first four. The last gives the output's scale, and all must be empty.
    SmallVector<Type> intermediates(4, b.type({DType::F32, Shape{0}}));
    intermediates.push_back(withShape(lstm.stateType(0), Shape{0}));
    options.emplace_back(kIntermediates, ops.getTypeArrayAttr(intermediates));
  }
  op->getResult(0).replaceAllUsesWith(
      create(b, kSequenceLstm, operands, op->getResult(0).getType(), options));
  LATHE_REQUIRE(op->use_empty(), "the cell of the LSTM ", quote(layerOf(op)),
                " cannot be an output");
  op->erase();
}

void startLstmStates(ModuleOp module) {
  module.walk([](Operation *op) {
    if (op->getName().getStringRef() != kSequenceLstm)
      return;
    mlir::OpBuilder ops(op);
    Builder b(ops, op->getLoc());
    for (const unsigned operand : kLstmStates)
      if (const Value start = operand < op->getNumOperands() ? op->getOperand(operand) : Value();
          start && isConstant(start))
        op->setOperand(operand, create(b, "tfl.maximum", {start, start}, start.getType(),
                                       {{kStartsState, ops.getUnitAttr()}}));
  });
}

} // namespace lathe::tfl
