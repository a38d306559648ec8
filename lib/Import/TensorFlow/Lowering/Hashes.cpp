#include "Import/TensorFlow/Lowering/Hashes.h"

namespace lathe::tf {

using namespace nn;

namespace {

constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

Expr operator^(Expr x, Expr y) { return x.apply(Binary::Xor, y); }

Expr shiftRight(Expr x, int bits) {
  const Value shifted = x.b->binary(Binary::ShiftRight, bitcast(*x.b, x, DType::U64), bits);
  return x.with(bitcast(*x.b, shifted, DType::I64));
}

Expr rotateRight(Expr x, int bits) {
  return shiftRight(x, bits) + x * wordOf(*x.b, uint64_t{1} << (64 - bits));
}

Expr rotateLeft(Expr x, int bits) { return rotateRight(x, 64 - bits); }

Expr foldHighBits(Expr x) { return x ^ shiftRight(x, 47); }

/// The little-endian number in `count` bytes of each string. An offset below 0 counts as 0.
Expr load(const Text &text, Expr offset, int64_t count) {
  Builder &b = *offset.b;
  const Value places = b.broadcastTo(max(offset, 0.0) + upTo(b, b.index(count)),
                                     sizes(b, {b.dim(text.bytes, 0), count}));
  const Value bytes = b.pad(b.gather(text.bytes, places, 1, 1), {0, 0, 0, 8 - count});
  return Expr(b, bitcast(b, b.cast(bytes, DType::U8), DType::I64)).expand(1);
}

using SipState = std::array<Expr, 4>;

SipState sipRounds(SipState state, int count) {
  Builder &b = *state[0].b;
  auto asState = [&](ValueRange v) {
    return SipState{Expr(b, v[0]), Expr(b, v[1]), Expr(b, v[2]), Expr(b, v[3])};
  };
  auto mix = [](Expr &sum, Expr &other, int bits) {
    sum = sum + other;
    other = rotateLeft(other, bits) ^ sum;
  };
  return asState(forEachIndex(b, b.index(count), Values(state.begin(), state.end()),
                              [&](Value, ValueRange values) {
                                SipState v = asState(values);
                                mix(v[0], v[1], 13);
                                mix(v[2], v[3], 16);
                                v[0] = rotateLeft(v[0], 32);
                                mix(v[2], v[1], 17);
                                mix(v[0], v[3], 21);
                                return Values{v[0], v[1], rotateLeft(v[2], 32), v[3]};
                              }));
}

} // namespace

Expr wordOf(Builder &b, uint64_t bits) {
  return {b, b.constant(Tensor::ofInts(DType::I64, {}, static_cast<int64_t>(bits)))};
}

// There is a formula for each range of lengths. All are computed, and one is chosen.
Expr fingerprint(const Text &text) {
  Builder &b = *text.length.b;
  const Expr k0 = wordOf(b, 0xc3a5c85c97cb3127);
  const Expr k1 = wordOf(b, 0xb492b66fbe98f273);
  const Expr k2 = wordOf(b, 0x9ae16a3b2f90404f);
  const Expr length = text.length;
  const Expr size = length.as(DType::I64);
  const Expr factor = k2 + size * 2;
  const Expr start = length.with(0.0);
  const Expr head = load(text, start, 8);
  const Expr tail = load(text, length - 8, 8);

  const Expr ends = load(text, start, 1) + load(text, length / 2, 1) * 256;
  const Expr upTo3 = foldHighBits(ends * k2 ^ (size + load(text, length - 1, 1) * 4) * k0) * k2;

  using Pair = std::pair<Expr, Expr>;
  const Pair upTo7{size + load(text, start, 4) * 8, load(text, length - 4, 4)};
  const Pair upTo16{rotateRight(tail, 37) * factor + head + k2,
                    (rotateRight(head + k2, 25) + tail) * factor};
  const Expr second = load(text, start + 8, 8);
  const Pair upTo32{rotateRight(head * k1 + second, 43) + rotateRight(tail * factor, 30) +
                        load(text, length - 16, 8) * k2,
                    head * k1 + rotateRight(second + k2, 18) + tail * factor};
  auto chosen = [&](Expr Pair::*half) {
    return (length < 8).choose(upTo7.*half, (length <= 16).choose(upTo16.*half, upTo32.*half));
  };
  const Expr u = chosen(&Pair::first);
  const Expr v = chosen(&Pair::second);
  const Expr mixed = foldHighBits((v ^ foldHighBits((u ^ v) * factor)) * factor) * factor;
  return (length < 4).choose((length < 1).choose(k2, upTo3), mixed);
}

Expr murmurHash(const Text &text) {
  Builder &b = *text.length.b;
  const Expr factor = wordOf(b, kMurmurFactor);
  auto absorb = [&](Value i, ValueRange state) -> Values {
    const Expr left = text.length - Expr(b, i) * 8;
    const Expr word = load(text, Expr(b, i) * 8, 8);
    const Expr mixed = (left < 8).choose(word, foldHighBits(word * factor) * factor);
    return (left > 0).choose((Expr(b, state[0]) ^ mixed) * factor, state[0]);
  };
  const Expr start = wordOf(b, 0xdecafcaffe) ^ text.length.as(DType::I64) * factor;
  const Expr sum(b, forEachIndex(b, b.index(Text::kLongest / 8 + 1), start.value, absorb)[0]);
  return foldHighBits(foldHighBits(sum) * factor);
}

Expr sipHash(const Text &text, uint64_t firstKey, uint64_t secondKey) {
  Builder &b = *text.length.b;
  Values state;
  for (const uint64_t word : {firstKey ^ 0x736f6d6570736575, secondKey ^ 0x646f72616e646f6d,
                              firstKey ^ 0x6c7967656e657261, secondKey ^ 0x7465646279746573})
    state.push_back(b.broadcastTo(wordOf(b, word), b.shape(text.length)));
  const Expr last = text.length / 8;
  // The last word, which may hold no byte of the string, ends in its length.
  const Expr ending = text.length.as(DType::I64) * 0x1p56;
  auto absorb = [&](Value i, ValueRange v) {
    const Expr word = load(text, Expr(b, i) * 8, 8) + equal(last, i).choose(ending, 0.0);
    SipState next =
        sipRounds({Expr(b, v[0]), Expr(b, v[1]), Expr(b, v[2]), Expr(b, v[3]) ^ word}, 2);
    next[0] = next[0] ^ word;
    Values kept;
    for (auto [after, before] : llvm::zip(next, v))
      kept.push_back((Expr(b, i) <= last).choose(after, before));
    return kept;
  };
  state = forEachIndex(b, b.index(Text::kLongest / 8 + 1), state, absorb);
  const SipState end = sipRounds({Expr(b, state[0]), Expr(b, state[1]),
                                  Expr(b, state[2]) ^ wordOf(b, 0xff), Expr(b, state[3])},
                                 4);
  return end[0] ^ end[1] ^ end[2] ^ end[3];
}

Expr joinFingerprints(Expr first, Expr second) {
  const Expr factor = wordOf(*first.b, kMurmurFactor);
  const Expr mixed = (first ^ factor ^ foldHighBits(second * factor) * factor) * factor;
  return foldHighBits(foldHighBits(mixed) * factor);
}

Expr unsignedRemainder(Expr x, Expr divisor) {
  // The lowest bit is kept apart, and no sum may pass the divisor.
  const Expr half = shiftRight(x, 1).apply(Binary::FloorMod, divisor);
  return (half - divisor + half + x.apply(Binary::FloorMod, 2)).apply(Binary::FloorMod, divisor);
}

} // namespace lathe::tf
