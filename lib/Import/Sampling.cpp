#include "Import/Sampling.h"

#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {

// Each sample is the class at which the running total passes its number.
Value sampleClasses(Builder &b, Value logits, Value uniform, DType dtype) {
  const Value totals = b.make<CumulativeSumOp>(b.make<SoftmaxOp>(b.cast(logits, DType::F32), false),
                                               b.index(1), false, false);
  const Value rows = b.expandDims(totals, 1);
  const Value marks = b.mul(uniform, b.reduce(Reduction::Max, rows, 2, true));
  return b.make<ArgReduceOp>(b.less(marks, rows), b.index(2), Reduction::Max, dtype);
}

} // namespace lathe::nn
