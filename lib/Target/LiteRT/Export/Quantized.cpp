#include "Target/LiteRT/Export/Quantized.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/QuantizedOps.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// XNNPACK takes a pad only with the real number 0.
bool padsWithZero(QuantizedOp op) {
  const Value value = op.getInputs().back();
  return isQuantized(value) && isConstant(value) &&
         constantValue(value).toInts() == Shape{quantizationOf(value.getType()).zeroPoint()};
}

Builtin exportFloatOp(QuantizedOp op, Operation *twin) {
  if (auto pad = dyn_cast<PadOp>(twin); pad && padsWithZero(op))
    return Builtin("pad", {pad.getInput(), pad.getAmounts()});
  // The twin's weights are not constant, so it would be spelled as a batched product.
  auto matmul = dyn_cast<MatmulOp>(twin);
  if (!matmul || rankOf(matmul.getWeights()) != 2 || matmul.getTransposeInput() ||
      !matmul.getTransposeWeights() || !isConstant(op->getOperand(1)))
    return builtinFor(twin);
  return Builtin("fully_connected", {matmul.getInput(), matmul.getWeights(), matmul.getBias()})
      .with("fused_activation_function", matmul.getActivation())
      .with("keep_num_dims", rankOf(matmul) > 2);
}

bool takesOption(const Builtin &written, StringRef name) {
  return llvm::any_of(written.row->options, [&](const Option &o) { return o.name == name; });
}

bool isFloatOperand(const Builtin::Operand &operand) {
  if (const auto *tensor = std::get_if<Tensor>(&operand))
    return isFloat(tensor->dtype());
  const Value value = std::get<Value>(operand);
  return value && isFloat(dtypeOf(value));
}

Builtin exportOp(QuantizedOp op) {
  const FloatTwin twin(op);
  Builtin written = exportFloatOp(op, twin.op);
  if (!written)
    return {};
  mlir::IRMapping reals;
  reals.map(twin.op->getOperands(), op.getInputs());
  for (Builtin::Operand &operand : written.operands)
    if (auto *value = std::get_if<Value>(&operand))
      *value = reals.lookupOrDefault(*value);

  const Value data = std::get<Value>(written.operands[written.row->dataOperand]);
  if (!isQuantized(data)) {
    // A reshape can give plain integers a scale.
    if (isa<ReshapeOp>(twin.op) && isInteger(dtypeOf(data)))
      return written;
    if (!isContraction(twin.op))
      return {};
    if (takesOption(written, "asymmetric_quantize_inputs"))
      written.options.emplace_back("asymmetric_quantize_inputs", int64_t{op.getAsymmetricInput()});
    return written;
  }
  if (quantizedVersion(*written.row, dtypeOf(data)) == 0 ||
      llvm::any_of(written.operands, isFloatOperand) ||
      (hasRank(data) && rankOf(data) > written.row->maxRank))
    return {};
  if (dtypeOf(data) != DType::I16)
    return written;
  if (takesOption(written, "pot_scale_int16"))
    written.options.emplace_back("pot_scale_int16", int64_t{0});
  if (const Value last = op.getInputs().back(); takesOption(written, "quantized_bias_type") &&
                                                isQuantized(last) && dtypeOf(last) == DType::I32)
    written.options.emplace_back("quantized_bias_type", int64_t{tensorTypeOf(DType::I32)});
  return written;
}

} // namespace

Builtin exportQuantized(Operation *op) {
  if (auto quantized = dyn_cast<QuantizedOp>(op))
    return exportOp(quantized);
  return {op->getName().stripDialect(), op->getOperands()};
}

Legality checkQuantized(Operation *op, Platform platform) {
  const Builtin written = exportQuantized(op);
  if (!written)
    return {Legality::Kind::NoForm, "LiteRT has no builtin for it on these quantized types"};
  const std::string obstacle =
      platform == Platform::Micro
          ? obstacleByType(*written.row, written.values(), op->getResults(), platform)
          : "";
  if (obstacle.empty())
    return {};
  return {Legality::Kind::NoForm,
          cat(nameOf(platform), "'s ", written.row->name.upper(), " ", obstacle)};
}

} // namespace lathe::tfl
