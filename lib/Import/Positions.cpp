#include "Import/Positions.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/ShapeOps.h"

namespace lathe::nn {

Values lowerOneHot(Builder &b, Node &n) {
  const int64_t rank = rankOf(n[0]) + 1;
  const int64_t axis = resolveAxis(n.integer("axis", -1), rank);
  const DType dtype = dtypeOf(n[0]) == DType::I64 ? DType::I64 : DType::I32;
  Shape along(rank - axis, 1);
  along[0] = -1;
  const Value classes = b.make<RangeOp>(b.scalar(dtype, 0), b.cast(b.reshape(n[1], Dims()), dtype),
                                        b.scalar(dtype, 1));
  return b.select(b.equal(b.expandDims(b.cast(n[0], dtype), axis), b.reshape(classes, along)),
                  b.reshape(n[2], Dims()), b.reshape(n[3], Dims()));
}

Values lowerReverseSequence(Builder &b, Node &n) {
  return reverseSequence(b, n[0], n[1], n.integer("batch_dim", 0), n.integer("seq_dim"));
}

Value reverseSequence(Builder &b, Value x, Value lengths, int64_t batchAxis, int64_t axis) {
  batchAxis = resolveAxis(batchAxis, rankOf(x));
  axis = resolveAxis(axis, rankOf(x));
  LATHE_REQUIRE(axis != batchAxis, "its two axes are the same");
  const Value steps = countTo(b, b.dim(x, axis));
  lengths = b.expandDims(b.asInts(lengths), 1);
  const Value sources = b.select(b.less(steps, lengths), b.sub(lengths, b.add(steps, 1)), steps);
  return b.moveAxis(b.gather(b.moveAxis(x, batchAxis, 0), sources, axis + (axis < batchAxis), 1), 0,
                    batchAxis);
}

} // namespace lathe::nn
