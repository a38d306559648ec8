// Stateless random ops, which give TensorFlow's own numbers: Philox 4x32-10 as integer arithmetic.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/TensorFlow/Lowering/Families.h"

#include <numbers>

namespace lathe::tf {
namespace {

using namespace nn;

/// An int64 scalar for the key, and the low and the high half of the counter.
struct Stream {
  Expr key, low, high;
};

Expr pairOf(Builder &b, DType dtype, int64_t first, int64_t second) {
  return {b, b.constant(Tensor::ofInts(dtype, 2, {first, second}))};
}

Values halvesOf(Builder &b, Value x) { return b.makeSeveral<UnstackOp>(2, x, -1); }

/// The stream's first `count` blocks, as uint32 [count, 2, 2].
Value blocksOf(const Stream &stream, Value count) {
  constexpr int kRounds = 10;
  Builder &b = *stream.key.b;
  const Expr low = stream.low + upTo(b, count, DType::I64);
  const Expr high = stream.high + ((stream.low < 0) & (low >= 0)).as(DType::I64);
  // Words 0 and 2 of each block, and words 1 and 3.
  Values words = halvesOf(b, bitcast(b, b.stack({low, high}, -1), DType::U32));
  Expr key(b, bitcast(b, stream.key, DType::I32));
  for (int round = 0; round < kRounds; ++round) {
    const Expr products =
        Expr(b, words[0]).as(DType::I64) * pairOf(b, DType::I64, 0xD2511F53, 0xCD9E8D57);
    const Values swapped =
        halvesOf(b, bitcast(b, b.make<ReverseOp>(products.value, b.ints(1)), DType::U32));
    const Expr mixed = Expr(b, swapped[1]).apply(Binary::Xor, words[1]);
    words = {mixed.apply(Binary::Xor, bitcast(b, key, DType::U32)), swapped[0]};
    key = key +
          pairOf(b, DType::I32, static_cast<int32_t>(0x9E3779B9), static_cast<int32_t>(0xBB67AE85));
  }
  return b.stack(words, -1);
}

Expr int64At(Builder &b, Value vector, int64_t i) {
  const Value ints =
      dtypeOf(vector) == DType::U64 ? bitcast(b, vector, DType::I64) : b.cast(vector, DType::I64);
  return {b, elementOf(b, ints, i)};
}

/// A seed is scrambled first, so that similar seeds give unrelated streams.
Stream streamOfSeed(Builder &b, Value seed) {
  const Expr fixedKey(b, b.constant(Tensor::ofInts(DType::I64, {}, 0x02461E293EC8F720)));
  const Value block = blocksOf({fixedKey, int64At(b, seed, 0), int64At(b, seed, 1)}, b.index(1));
  const Value mixed = flatten(b, bitcast(b, block, DType::I64));
  return {int64At(b, mixed, 0), fixedKey.with(0.0), int64At(b, mixed, 1)};
}

/// What follows the shape among the operands: a seed, or in V2 a key, a counter and an algorithm.
Stream streamOf(Builder &b, const Node &n) {
  if (!n.op->getName().getStringRef().ends_with("V2"))
    return streamOfSeed(b, n[1]);
  constexpr int64_t kThreefry = 2;
  LATHE_REQUIRE(n.constantInt(3, "the algorithm") != kThreefry, "only Philox is supported");
  return {int64At(b, n[1], 0), int64At(b, n[2], 0), int64At(b, n[2], 1)};
}

Value countWanted(Builder &b, const Node &n) {
  return b.reduce(Reduction::Prod, b.asInts(n[0]), 0);
}

/// Enough whole blocks for `each` words a result, as int64 [any, width].
Expr wordsFor(Builder &b, const Node &n, int64_t each, int64_t width) {
  const Expr wanted = Expr(b, countWanted(b, n)) * static_cast<double>(each);
  const Value blocks = blocksOf(streamOf(b, n), (wanted + 3).apply(Binary::FloorDiv, 4));
  return Expr(b, b.reshape(blocks, {-1, width})).as(DType::I64);
}

Value shaped(Builder &b, const Node &n, Value numbers) {
  return b.reshape(sliceAlong(b, flatten(b, numbers), 0, int64_t{0}, countWanted(b, n)), n[0]);
}

/// The lowest bits of each word, as a float32 in [0, 1).
Expr fractionOf(Expr words, int bits) {
  return words.apply(Binary::FloorMod, std::ldexp(1, bits)).as(DType::F32) * std::ldexp(1, -bits);
}

DType floatTypeOf(const Node &n) {
  const DType dtype = n.dtype("dtype", DType::F32);
  LATHE_REQUIRE(dtype != DType::F64, "it is not supported for float64; draw float32 and cast");
  return dtype;
}

Values lowerUniform(Builder &b, Node &n) {
  const DType dtype = floatTypeOf(n);
  const int bits = dtype == DType::F16 ? 10 : dtype == DType::BF16 ? 7 : 23;
  return shaped(b, n, fractionOf(wordsFor(b, n, 1, 1), bits).as(dtype));
}

/// Box and Muller's transform of each pair of words.
Values lowerNormal(Builder &b, Node &n) {
  const Expr uniform = fractionOf(wordsFor(b, n, 1, 2), 23);
  const Expr radius = sqrt(-2 * log(max(uniform.at(0), 1e-7)));
  const Expr angle = uniform.at(1) * (2 * std::numbers::pi);
  const Value pairs = b.mul(b.concat({sin(angle), cos(angle)}, 1), radius);
  return shaped(b, n, b.cast(pairs, floatTypeOf(n)));
}

/// The last two operands are the bounds. An int64 takes two words, the lower first.
Values lowerUniformInt(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n.operands.back());
  const Expr low = Expr(b, n.operands.end()[-2]).as(DType::I64);
  const Expr range = Expr(b, n.operands.back()).as(DType::I64) - low;
  auto reduced = [&](Expr x) { return x.apply(Binary::FloorMod, range); };
  if (dtype != DType::I64)
    return shaped(b, n, (reduced(wordsFor(b, n, 1, 1)) + low).as(dtype));
  // The bits are unsigned, so their lowest is kept apart; no sum may pass the range either.
  const Expr words = wordsFor(b, n, 2, 2);
  const Expr lowest = words.at(0).apply(Binary::FloorMod, 2);
  const Expr half = reduced(words.at(1) * 0x1p31 + words.at(0).apply(Binary::FloorDiv, 2));
  return shaped(b, n, reduced(half - range + half + lowest) + low);
}

Values lowerKeyAndCounter(Builder &b, Node &n) {
  const Stream stream = streamOfSeed(b, n[0]);
  return {bitcast(b, stream.key.expand(0), DType::U64),
          bitcast(b, b.stack({stream.low, stream.high}, 0), DType::U64), b.index(1)};
}

} // namespace

void addPhiloxOps(Operators &rows) {
  rows.add("StatelessRandomGetKeyCounter", lowerKeyAndCounter, "key counter");
  rows.add("StatelessRandomGetKeyCounterAlg", lowerKeyAndCounter, "key counter alg");
  rows.add("StatelessRandomGetAlg", [](Builder &b, Node &) -> Values { return b.index(1); });
  rows.add("StatelessRandomUniform StatelessRandomUniformV2", lowerUniform);
  rows.add("StatelessRandomNormal StatelessRandomNormalV2", lowerNormal);
  rows.add("StatelessRandomUniformInt StatelessRandomUniformIntV2", lowerUniformInt);
}

} // namespace lathe::tf
