#include "Import/TensorFlow/Lowering/Philox.h"

namespace lathe::tf {

using namespace nn;

Expr int64At(Builder &b, Value vector, int64_t i) {
  const Value ints =
      dtypeOf(vector) == DType::U64 ? bitcast(b, vector, DType::I64) : b.cast(vector, DType::I64);
  return {b, elementOf(b, ints, i)};
}

Stream streamOfSeed(Builder &b, Value seed) {
  const Expr fixedKey(b, b.constant(Tensor::ofInts(DType::I64, {}, 0x02461E293EC8F720)));
  const Stream scrambler{fixedKey, int64At(b, seed, 0), int64At(b, seed, 1)};
  const Value block = scrambler.blocksAt(upTo(b, b.index(1), DType::I64));
  const Value mixed = flatten(b, bitcast(b, block, DType::I64));
  return {int64At(b, mixed, 0), fixedKey.with(0.0), int64At(b, mixed, 1)};
}

} // namespace lathe::tf
