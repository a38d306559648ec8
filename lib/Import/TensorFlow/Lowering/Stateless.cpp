// Random ops that are given their seed or their generator's state, and so give TensorFlow's own
// numbers.
#include "Import/Sampling.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Hashes.h"
#include "Import/TensorFlow/Lowering/Philox.h"

#include <numbers>

namespace lathe::tf {
namespace {

using namespace nn;

/// TensorFlow sets this many blocks aside for each number that a generator is asked for.
constexpr double kReservedBlocks = 256;

void requirePhilox(const Node &n, size_t place) {
  constexpr int64_t kThreefry = 2;
  LATHE_REQUIRE(n.constantInt(place, "the algorithm") != kThreefry,
                "only Philox is supported; export the model with alg='philox'");
}

/// From the operands (key, counter, algorithm) after the first.
Stream keyedStream(Builder &b, const Node &n) {
  requirePhilox(n, 3);
  return {int64At(b, n[1], 0), int64At(b, n[2], 0), int64At(b, n[2], 1)};
}

/// (variable, algorithm). Gives the stream that the variable held, and moves it past `count`.
Stream advanceGenerator(Builder &b, const Node &n, Value count) {
  requirePhilox(n, 1);
  HandleOp variable = variableOf(n[0]);
  const Value state =
      ReadVariableOp::create(b.ops, b.location, variable.getContent(), variable.getVariable());
  LATHE_REQUIRE(specOf(state) == Spec(DType::I64, Shape{3}), "its state is ", specOf(state));
  const Stream stream{int64At(b, state, 2), int64At(b, state, 0), int64At(b, state, 1)};
  const Stream next =
      stream.skip(Expr(b, b.reshape(count, Dims())).as(DType::I64) * kReservedBlocks);
  AssignVariableOp::create(b.ops, b.location, b.stack({next.low, next.high, next.key}, 0),
                           variable.getVariable());
  return stream;
}

Values lowerReadAndSkip(Builder &b, Node &n) {
  const Stream stream = advanceGenerator(b, n, n[2]);
  return b.stack({stream.low, stream.high, stream.key}, 0);
}

/// A request for a tensor of numbers.
struct Draw {
  /// The operands are (shape, seed); in V2 (shape, key, counter, algorithm); and with a generator
  /// (variable, algorithm, shape).
  static Draw of(Builder &b, const Node &n) {
    const StringRef name = n.op->getName().stripDialect();
    const bool hasGenerator = name.starts_with("Stateful");
    const Value shape = b.asInts(n[hasGenerator ? 2 : 0]);
    const Expr count(b, b.reduce(Reduction::Prod, shape, 0));
    if (hasGenerator)
      return {advanceGenerator(b, n, count), shape, count};
    return {name.ends_with("V2") ? keyedStream(b, n) : streamOfSeed(b, n[1]), shape, count};
  }

  /// How many blocks hold `each` words for every number.
  [[nodiscard]] Expr blockCount(double each) const {
    return (count * each + 3).apply(Binary::FloorDiv, 4);
  }
  /// Those blocks, as uint32 [any, width].
  [[nodiscard]] Expr words(double each, int64_t width) const {
    const Value blocks = stream.blocksAt(upTo(*count.b, blockCount(each), DType::I64));
    return count.with(count.b->reshape(blocks, {-1, width}));
  }
  /// The first of `numbers`, in the shape that was asked for.
  [[nodiscard]] Expr shaped(Value numbers) const {
    Builder &b = *count.b;
    return {b, b.reshape(sliceAlong(b, flatten(b, numbers), 0, int64_t{0}, count.value), shape)};
  }

  Stream stream;
  Value shape;
  Expr count;
};

/// The lowest bits of each word, as a float32 in [0, 1).
Expr fractionOf(Expr words, int bits) {
  return words.as(DType::I64).apply(Binary::FloorMod, std::ldexp(1, bits)).as(DType::F32) *
         std::ldexp(1, -bits);
}

DType floatTypeOf(const Node &n) {
  const DType dtype = n.dtype("dtype", DType::F32);
  LATHE_REQUIRE(dtype != DType::F64, "it is not supported for float64; draw float32 and cast");
  return dtype;
}

Values lowerUniform(Builder &b, Node &n) {
  const DType dtype = floatTypeOf(n);
  const int bits = dtype == DType::F16 ? 10 : dtype == DType::BF16 ? 7 : 23;
  const Draw draw = Draw::of(b, n);
  return draw.shaped(fractionOf(draw.words(1, 1), bits).as(dtype));
}

/// Box and Muller's transform of each pair of words.
Expr normalsOf(Expr pairs) {
  const Expr uniform = fractionOf(pairs, 23);
  const Expr radius = sqrt(-2 * log(max(uniform.at(0), 1e-7)));
  const Expr angle = uniform.at(1) * (2 * std::numbers::pi);
  return pairs.with(pairs.b->concat({sin(angle), cos(angle)}, 1)) * radius;
}

Values lowerNormal(Builder &b, Node &n) {
  const DType dtype = floatTypeOf(n);
  const Draw draw = Draw::of(b, n);
  return draw.shaped(normalsOf(draw.words(1, 2)).as(dtype));
}

/// Each four numbers are the first that lie within two deviations, from a place of their own in the
/// stream. That 16 hold too few has a chance of 2e-15.
Values lowerTruncatedNormal(Builder &b, Node &n) {
  const DType dtype = floatTypeOf(n);
  const Draw draw = Draw::of(b, n);
  const Expr places = (upTo(b, draw.blockCount(1), DType::I64) * kReservedBlocks).expand(1) +
                      upTo(b, b.index(4), DType::I64);
  const Value pairs = b.reshape(draw.stream.blocksAt({b, flatten(b, places)}), {-1, 2});
  const Expr tried(b, b.reshape(normalsOf({b, pairs}), {-1, 16}));
  const Value first =
      b.makeSeveral<TopKOp>(2, (abs(tried) < 2).as(DType::I32).value, b.index(4))[1];
  return draw.shaped(b.cast(b.gather(tried, first, 1, 1), dtype));
}

/// One word for each integer of 32 bits, and two for one of 64, the lower first.
Expr bitsOf(Builder &b, const Node &n, DType dtype) {
  const Draw draw = Draw::of(b, n);
  const auto each = static_cast<int64_t>(sizeOf(dtype) / 4);
  LATHE_REQUIRE(isInteger(dtype) && each > 0, "it cannot draw ", dtype);
  return draw.shaped(bitcast(b, draw.words(static_cast<double>(each), each), dtype));
}

/// The last two operands are the bounds.
Values lowerUniformInt(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n.range(0).back());
  const Expr low = Expr(b, n.operands.end()[-2]).as(DType::I64);
  const Expr range = Expr(b, n.operands.back()).as(DType::I64) - low;
  if (dtype == DType::I64)
    return unsignedRemainder(bitsOf(b, n, dtype), range) + low;
  return (bitsOf(b, n, DType::U32).as(DType::I64).apply(Binary::FloorMod, range) + low).as(dtype);
}

/// (logits, count, seed). Two words make a float64, of which the leading bits are enough.
Values lowerCategorical(Builder &b, Node &n) {
  const Value shape = sizes(b, {b.dim(n[0], 0), n[1]});
  const Draw draw{streamOfSeed(b, n[2]), shape, {b, b.reduce(Reduction::Prod, shape, 0)}};
  const Expr words = draw.words(2, 2).as(DType::I64);
  const Expr uniform = fractionOf(words.at(0), 20) +
                       words.at(1).apply(Binary::FloorDiv, 0x1p29).as(DType::F32) * 0x1p-23;
  return sampleClasses(b, n[0], draw.shaped(uniform).expand(2),
                       n.dtype("output_dtype", DType::I64));
}

/// Fisher and Yates's shuffle of the first axis.
Values lowerShuffle(Builder &b, Node &n) {
  if (rankOf(n[0]) == 0)
    return n[0];
  const Expr count(b, b.dim(n[0], 0));
  const Draw draw{keyedStream(b, n), b.dims(n[0], 0), count};
  const Expr place = upTo(b, count);
  const Expr distance = draw.shaped(draw.words(1, 1).as(DType::I64))
                            .apply(Binary::FloorMod, (count - place).as(DType::I64));
  const Value partners = place + distance.as(DType::I32);
  auto swap = [&](Value i, ValueRange order) -> Values {
    const Value partner = b.gather(partners, i);
    auto put = [&](Value into, Value to, Value from) {
      return b.make<UpdateSliceOp>(into, b.gather(order[0], sizes(b, {from})), sizes(b, {to}));
    };
    return put(put(order[0], i, partner), partner, i);
  };
  return b.gather(n[0], forEachIndex(b, count, place.value, swap)[0]);
}

Values lowerKeyAndCounter(Builder &b, Node &n) {
  const Stream stream = streamOfSeed(b, n[0]);
  return {bitcast(b, stream.key.expand(0), DType::U64),
          bitcast(b, b.stack({stream.low, stream.high}, 0), DType::U64), b.index(1)};
}

} // namespace

void addStatelessOps(Operators &rows) {
  rows.add("StatelessRandomGetKeyCounter", lowerKeyAndCounter, "key counter");
  rows.add("StatelessRandomGetKeyCounterAlg", lowerKeyAndCounter, "key counter alg");
  rows.add("StatelessRandomGetAlg", [](Builder &b, Node &) -> Values { return b.index(1); });
  rows.add("RngReadAndSkip", lowerReadAndSkip);
  rows.add("RngSkip", lowerReadAndSkip, "");
  rows.add("StatelessRandomUniform StatelessRandomUniformV2 StatefulUniform", lowerUniform);
  rows.add("StatelessRandomNormal StatelessRandomNormalV2 StatefulStandardNormalV2", lowerNormal);
  rows.addPartial("StatelessTruncatedNormal StatelessTruncatedNormalV2 StatefulTruncatedNormal",
                  lowerTruncatedNormal);
  rows.add("StatelessRandomUniformInt StatelessRandomUniformIntV2 StatefulUniformInt",
           lowerUniformInt);
  rows.add(
      "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 StatefulUniformFullInt",
      [](Builder &b, Node &n) -> Values { return bitsOf(b, n, n.dtype("dtype", DType::U64)); });
  rows.add("StatelessMultinomial", lowerCategorical);
  rows.add("StatelessShuffle", lowerShuffle);
}

} // namespace lathe::tf
