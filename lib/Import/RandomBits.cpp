#include "Import/RandomBits.h"

namespace lathe::nn {
namespace {

Expr pairOf(Builder &b, DType dtype, int64_t first, int64_t second) {
  return {b, b.constant(Tensor::ofInts(dtype, 2, {first, second}))};
}

Values halvesOf(Builder &b, Value x) { return b.makeSeveral<UnstackOp>(2, x, -1); }

} // namespace

PhiloxStream PhiloxStream::skip(Expr blocks) const {
  const Expr sum = low + blocks;
  return {key, sum, high + ((low < 0) & (sum >= 0)).as(DType::I64)};
}

Value PhiloxStream::blocksAt(Expr places) const {
  constexpr int kRounds = 10;
  Builder &b = *key.b;
  const PhiloxStream each = skip(places);
  // Words 0 and 2 of each block, and words 1 and 3.
  Values words = halvesOf(b, bitcast(b, b.stack({each.low, each.high}, -1), DType::U32));
  Expr roundKey(b, bitcast(b, key, DType::I32));
  for (int round = 0; round < kRounds; ++round) {
    const Expr products =
        Expr(b, words[0]).as(DType::I64) * pairOf(b, DType::I64, 0xD2511F53, 0xCD9E8D57);
    const Values swapped =
        halvesOf(b, bitcast(b, b.make<ReverseOp>(products.value, b.ints(1)), DType::U32));
    const Expr mixed = Expr(b, swapped[1]).apply(Binary::Xor, words[1]);
    words = {mixed.apply(Binary::Xor, bitcast(b, roundKey, DType::U32)), swapped[0]};
    roundKey = roundKey + pairOf(b, DType::I32, static_cast<int32_t>(0x9E3779B9),
                                 static_cast<int32_t>(0xBB67AE85));
  }
  return b.stack(words, -1);
}

Value threefryBlocks(Expr key, Expr counter, Value count) {
  constexpr int kGroups = 5;
  constexpr auto kRotations = std::to_array({13, 15, 26, 6, 17, 29, 16, 24});
  Builder &b = *key.b;
  Values keys = halvesOf(b, bitcast(b, key, DType::U32));
  keys.push_back(Expr(b, keys[0]).apply(Binary::Xor, keys[1]).apply(Binary::Xor, 0x1BD11BDA));
  const Values words = halvesOf(b, bitcast(b, counter + upTo(b, count, DType::I64), DType::U32));
  Expr x(b, b.add(words[0], keys[0]));
  Expr y(b, b.add(words[1], keys[1]));
  for (int group = 1; group <= kGroups; ++group) {
    for (const int bits : ArrayRef(kRotations).slice(group % 2 ? 0 : 4, 4)) {
      x = x + y;
      y = y.apply(Binary::ShiftLeft, bits)
              .apply(Binary::Xor, y.apply(Binary::ShiftRight, 32 - bits))
              .apply(Binary::Xor, x);
    }
    x = x + x.with(keys[group % 3]);
    y = y + (y.with(keys[(group + 1) % 3]) + group);
  }
  return b.stack({x, y}, -1);
}

} // namespace lathe::nn
