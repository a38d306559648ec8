#include "Import/TensorFlow/Lowering/Philox.h"

namespace lathe::tf {

using namespace nn;

namespace {

Expr pairOf(Builder &b, DType dtype, int64_t first, int64_t second) {
  return {b, b.constant(Tensor::ofInts(dtype, 2, {first, second}))};
}

Values halvesOf(Builder &b, Value x) { return b.makeSeveral<UnstackOp>(2, x, -1); }

} // namespace

Stream Stream::skip(Expr blocks) const {
  const Expr moved = low + blocks;
  return {key, moved, high + ((low < 0) & (moved >= 0)).as(DType::I64)};
}

Value Stream::blocksAt(Expr places) const {
  constexpr int kRounds = 10;
  Builder &b = *key.b;
  const Stream counters = skip(places);
  // Words 0 and 2 of each block, and words 1 and 3.
  Values words = halvesOf(b, bitcast(b, b.stack({counters.low, counters.high}, -1), DType::U32));
  Expr roundKey(b, bitcast(b, key, DType::I32));
  for (int round = 0; round < kRounds; ++round) {
    const Expr products =
        Expr(b, words[0]).as(DType::I64) * pairOf(b, DType::I64, 0xD2511F53, 0xCD9E8D57);
    const Values swapped =
        halvesOf(b, bitcast(b, b.make<ReverseOp>(products.value, b.ints(1)), DType::U32));
    const Expr mixed = Expr(b, swapped[1]).apply(Binary::Xor, words[1]);
    words = {mixed.apply(Binary::Xor, bitcast(b, roundKey, DType::U32)), swapped[0]};
    roundKey = roundKey +
          pairOf(b, DType::I32, static_cast<int32_t>(0x9E3779B9), static_cast<int32_t>(0xBB67AE85));
  }
  return b.stack(words, -1);
}

Expr int64At(Builder &b, Value vector, int64_t i) {
  const Value ints =
      dtypeOf(vector) == DType::U64 ? bitcast(b, vector, DType::I64) : b.cast(vector, DType::I64);
  return {b, elementOf(b, ints, i)};
}

Stream Stream::ofSeed(Builder &b, Value seed) {
  const Expr fixedKey(b, b.constant(Tensor::ofInts(DType::I64, {}, 0x02461E293EC8F720)));
  const Stream scrambler{fixedKey, int64At(b, seed, 0), int64At(b, seed, 1)};
  const Value block = scrambler.blocksAt(upTo(b, b.index(1), DType::I64));
  const Value mixed = flatten(b, bitcast(b, block, DType::I64));
  return {int64At(b, mixed, 0), fixedKey.with(0.0), int64At(b, mixed, 1)};
}

} // namespace lathe::tf
