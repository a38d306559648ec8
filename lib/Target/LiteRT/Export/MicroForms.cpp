#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Values joinInStages(Builder &b, ConcatOp op) {
  const ValueRange parts = op.getParts();
  if (parts.size() <= kMostMicroParts)
    return decline("it has few enough parts");
  Values joined;
  for (size_t first = 0; first < parts.size(); first += kMostMicroParts)
    joined.push_back(b.concat(parts.drop_front(first).take_front(kMostMicroParts), op.getAxis()));
  return b.concat(joined, op.getAxis());
}

/// An index that is in range fits int32.
Values narrowIndices(Builder &b, Operation *op) {
  const Value indices = op->getOperand(1);
  return dtypeOf(indices) == DType::I64 ? b.remake(op, {op->getOperand(0), b.asInts(indices)})
                                        : Values();
}

Values findInInt32(Builder &b, ArgReduceOp op) {
  if (op.getTo() != DType::I64)
    return decline("it does not give int64");
  return b.cast(b.make<ArgReduceOp>(op.getInput(), op.getAxis(), op.getKind(), DType::I32),
                DType::I64);
}

/// Exact, since integers wrap around.
Values selectByArithmetic(Builder &b, SelectOp op) {
  if (dtypeOf(op) == DType::Bool)
    return either(b, both(b, op.getCondition(), op.getOnTrue()),
                  both(b, logicalNot(b, op.getCondition()), op.getOnFalse()));
  if (dtypeOf(op) != DType::I32)
    return decline("it is not int32");
  return b.add(op.getOnFalse(), b.mul(b.cast(op.getCondition(), DType::I32),
                                      b.sub(op.getOnTrue(), op.getOnFalse())));
}

/// Micro's RELU6 only clamps, whatever the scale of its result.
Values rescaleBeforeRelu6(Builder &b, QuantizedOp op) {
  const FloatTwin twin(op);
  const Value x = op->getOperand(0);
  const Type wanted = op->getResult(0).getType();
  if (!matchUnary(twin.op->getResult(0), Unary::Relu6) || !isQuantized(x) || !isQuantized(wanted) ||
      quantizationOf(x.getType()) == quantizationOf(wanted))
    return decline("it is no RELU6 that rescales");
  return makeQuantized(b, twin.op, quantize(b, x, wanted), wanted);
}

/// Micro's SPACE_TO_BATCH_ND pads with whatever lay in its arena.
Values padBeforeBatching(Builder &b, Operation *op) {
  std::optional<FloatTwin> twin;
  const bool isBatching = isa<SpaceToBatchOp>(isa<QuantizedOp>(op) ? twin.emplace(op).op : op);
  const Shape given = isBatching ? constantInts(op->getOperand(2)).value_or(Shape()) : Shape();
  if (llvm::count(given, 0) == std::ssize(given))
    return decline("it is no SPACE_TO_BATCH_ND that pads");
  const Value x = op->getOperand(0);
  Shape amounts = concatDims({Shape(2, 0), given});
  amounts.resize(2 * rankOf(x), 0);
  Operation *pad = b.pad(dequantize(b, x), amounts).getDefiningOp();
  const Value padded =
      twin ? makeQuantized(b, pad, {x, pad->getOperand(1), pad->getOperand(2)}, x.getType())[0]
           : pad->getResult(0);
  const Value none = b.constant(Tensor::zeros(DType::I32, shapeOf(op->getOperand(2))));
  Operation *copy = b.ops.clone(*op);
  copy->setOperands({padded, op->getOperand(1), none});
  return copy->getResult(0);
}

} // namespace

void addMicroWorkarounds(Rules &rules) {
  // Micro casts nothing to int64.
  rules.addFor<narrowSmallNumbers, BinaryOp>();
  rules.add<rescaleBeforeRelu6>();
  rules.addFor<padBeforeBatching, SpaceToBatchOp, QuantizedOp>();
}

void addMicroForms(Rules &rules) {
  rules.add<joinInStages>();
  rules.addFor<narrowIndices, GatherOp, GatherNdOp>();
  rules.add<findInInt32>();
  rules.add<selectByArithmetic>();
  rules.add<divideDownward>([](Operation *op) { return dtypeOf(op->getResult(0)) == DType::I32; });
}

} // namespace lathe::tfl
