#include "Target/LiteRT/Signal.h"

#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Fourier.h"

namespace lathe::tfl {

using namespace nn;

Builtin exportSignalOp(Operation *op) {
  if (auto suppress = dyn_cast<NonMaxSuppressionOp>(op); suppress && suppress.getRepeatsEmpty())
    return {"non_max_suppression_v5", op->getOperands()};
  if (!isa<Rfft2dOp>(op))
    return {};
  const Value x = op->getOperand(0);
  const Shape lengths{dimOf(x, -2), dimOf(x, -1)};
  if (!llvm::all_of(lengths, llvm::isPowerOf2_64) || lengths[1] == 1)
    return {};
  return {"rfft2d", {x, Tensor::ofInts(DType::I32, 2, lengths)}};
}

void addSignalLowerings(llvm::StringMap<Lowering> &rows) {
  rows["rfft2d"] = [](Builder &b, Node &n) -> Values {
    const Shape lengths = n.constantInts(1, "the lengths");
    LATHE_REQUIRE(lengths.size() == 2, "it needs two lengths");
    return realFourier(b, n[0], lengths);
  };
  rows["non_max_suppression_v4"] = [](Builder &b, Node &n) -> Values {
    const Values kept = b.makeSeveral<NonMaxSuppressionOp>(3, n[0], n[1], n[2], n[3], n[4],
                                                           b.scalar(DType::F32, 0), true);
    return {kept[0], kept[2]};
  };
  rows["non_max_suppression_v5"] = [](Builder &b, Node &n) {
    return b.makeSeveral<NonMaxSuppressionOp>(3, n[0], n[1], n[2], n[3], n[4], n[5], true);
  };
}

} // namespace lathe::tfl
