#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/Reduce.h"
#include "Kernels/Search.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

bool isEmpty(Value x) { return hasRank(x) && llvm::is_contained(shapeOf(x), 0); }

Values dropEmptyParts(Builder &b, ConcatOp op) {
  const auto parts = llvm::filter_to_vector(
      op.getParts(), [&](Value part) { return dimOf(part, op.getAxis()) != 0; });
  return parts.empty() || parts.size() == op.getParts().size() ? Values()
                                                               : b.concat(parts, op.getAxis());
}

/// What fills the result of an op whose first operand is empty; null if that is not known.
Value fillerOf(Builder &b, Operation *op) {
  const DType dtype = dtypeOf(op->getResult(0));
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Mean && isFloat(dtype)
               ? b.scalar(dtype, std::numeric_limits<double>::quiet_NaN())
               : b.constant(kernels::identityOf(reduce.getKind(), dtype));
  if (auto segments = dyn_cast<SegmentReduceOp>(op))
    return b.constant(kernels::emptySegmentValue(segments.getKind(), dtype));
  if (auto pad = dyn_cast<PadOp>(op))
    return pad.getValue();
  if (const Layer layer(op); layer)
    return b.activate(layer.activation(), layer.bias() ? layer.bias() : b.scalar(dtype, 0));
  return {};
}

} // namespace

Values avoidEmptyTensors(Builder &b, Operation *op) {
  if (!isa<Computation>(op))
    return decline("it has effects or regions");
  const bool isStatic =
      llvm::all_of(op->getResults(), [](Value y) { return specOf(y).isStatic(); });
  if (isStatic && llvm::all_of(op->getResults(), isEmpty))
    return ValueRange(llvm::map_to_vector(op->getResults(), [&](Value y) {
      return b.constant(Tensor::zeros(dtypeOf(y), shapeOf(y)));
    }));
  if (auto concat = dyn_cast<ConcatOp>(op))
    return dropEmptyParts(b, concat);
  if (isa<ScatterNdOp, UpdateSliceOp>(op) && isEmpty(op->getOperand(dataOperandsOf(op)[1])))
    return op->getOperand(0);
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && isEmpty(reduce.getAxes()))
    return reduce.getInput();
  const Value filler = isStatic && isEmpty(op->getOperand(0)) ? fillerOf(b, op) : Value();
  return filler ? b.broadcastTo(filler, b.ints(shapeOf(op->getResult(0)))) : Values();
}

} // namespace lathe::nn
