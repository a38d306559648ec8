#include "TFLite/Export/Quantized.h"

#include "NN/IR/Ops.h"
#include "NN/IR/QuantizedOps.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Spelling spellFloatOp(QuantizedOp op, Operation *twin) {
  // The twin's weights are not constant, so it would be spelled as a batched product.
  auto matmul = dyn_cast<MatmulOp>(twin);
  if (!matmul || rankOf(matmul.getWeights()) != 2 || matmul.getTransposeInput() ||
      !matmul.getTransposeWeights() || !isConstant(op->getOperand(1)))
    return spell(twin);
  return Spelling("fully_connected", {matmul.getInput(), matmul.getWeights(), matmul.getBias()})
      .with("fused_activation_function", matmul.getActivation())
      .with("keep_num_dims", rankOf(matmul) > 2);
}

bool takesOption(const Spelling &spelling, StringRef name) {
  return llvm::any_of(spelling.row->options, [&](const Option &o) { return o.name == name; });
}

bool isFloatOperand(const Spelling::Operand &operand) {
  if (const auto *tensor = std::get_if<Tensor>(&operand))
    return isFloat(tensor->dtype());
  const Value value = std::get<Value>(operand);
  return value && isFloat(dtypeOf(value));
}

Spelling spellOp(QuantizedOp op) {
  const FloatTwin twin(op);
  Spelling spelling = spellFloatOp(op, twin.op);
  if (!spelling)
    return {};
  mlir::IRMapping reals;
  reals.map(twin.op->getOperands(), op.getInputs());
  for (Spelling::Operand &operand : spelling.operands)
    if (auto *value = std::get_if<Value>(&operand))
      *value = reals.lookupOrDefault(*value);

  const Value data = std::get<Value>(spelling.operands[spelling.row->dataOperand]);
  if (!isQuantized(data)) {
    // A reshape can give plain integers a scale.
    if (isa<ReshapeOp>(twin.op) && isInteger(dtypeOf(data)))
      return spelling;
    if (!isa<MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>(twin.op))
      return {};
    if (takesOption(spelling, "asymmetric_quantize_inputs"))
      spelling.options.emplace_back("asymmetric_quantize_inputs", int64_t{op.getAsymmetricInput()});
    return spelling;
  }
  if (quantizedVersion(*spelling.row, dtypeOf(data)) == 0 ||
      llvm::any_of(spelling.operands, isFloatOperand) ||
      (hasRank(data) && rankOf(data) > spelling.row->maxRank))
    return {};
  if (dtypeOf(data) != DType::I16)
    return spelling;
  if (takesOption(spelling, "pot_scale_int16"))
    spelling.options.emplace_back("pot_scale_int16", int64_t{0});
  if (const Value last = op.getInputs().back(); takesOption(spelling, "quantized_bias_type") &&
                                                isQuantized(last) && dtypeOf(last) == DType::I32)
    spelling.options.emplace_back("quantized_bias_type", int64_t{tensorTypeOf(DType::I32)});
  return spelling;
}

} // namespace

Spelling spellQuantized(Operation *op) {
  if (auto quantized = dyn_cast<QuantizedOp>(op))
    return spellOp(quantized);
  return {op->getName().stripDialect(), op->getOperands()};
}

Verdict judgeQuantized(Operation *op, Platform platform) {
  const Spelling spelling = spellQuantized(op);
  if (!spelling)
    return {Verdict::Kind::NoForm, "LiteRT has no builtin for it on these quantized types"};
  Values operands;
  for (const Spelling::Operand &operand : spelling.operands)
    operands.push_back(std::holds_alternative<Value>(operand) ? std::get<Value>(operand) : Value());
  const std::string obstacle =
      platform == Platform::Micro
          ? obstacleByType(*spelling.row, operands, op->getResults(), platform)
          : "";
  if (obstacle.empty())
    return {};
  return {Verdict::Kind::NoForm,
          cat(nameOf(platform), "'s ", spelling.row->name.upper(), " ", obstacle)};
}

} // namespace lathe::tfl
