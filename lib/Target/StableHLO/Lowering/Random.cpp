// Random numbers. The bits are XLA's own on the CPU.
#include "Import/Lowerings.h"
#include "Import/RandomBits.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// Enough blocks for `count` numbers, of which a block holds `each`.
Expr blocksFor(Expr count, int each) { return (count + (each - 1)).apply(Binary::FloorDiv, each); }

/// The new state and the bits. The state is the key and a counter; one of 64 bits has the key as
/// its high half.
Values drawPhilox(Builder &b, const Values &state, Value shape, bool isWide) {
  const Expr key(b, state[0]);
  const PhiloxStream stream{key, {b, state[1]}, {b, state.size() > 2 ? state[2] : state[0]}};
  const Expr count(b, b.reduce(Reduction::Prod, shape, 0));
  const Expr blocks = blocksFor(count, isWide ? 2 : 4);
  Value bits = stream.blocksAt(upTo(b, blocks, DType::I64));
  bits = flatten(b, isWide ? bitcast(b, bits, DType::I64) : bits);
  const PhiloxStream next = stream.skip(blocks.as(DType::I64));
  return {b.stack(ArrayRef<Value>({key, next.low, next.high}).take_front(state.size()), 0),
          b.reshape(sliceAlong(b, bits, 0, int64_t{0}, count.value), shape)};
}

/// The two words of a block are neighbours along the first even axis, or else the longest.
Values drawThreefry(Builder &b, const Values &state, Value shape, bool isWide) {
  auto draw = [&](Value count) -> Values {
    return {b.stack({state[0], b.add(state[1], b.cast(count, DType::I64))}, 0),
            threefryBlocks({b, state[0]}, {b, state[1]}, count)};
  };
  if (isWide) {
    const Values drawn = draw(b.reduce(Reduction::Prod, shape, 0));
    return {drawn[0], b.reshape(bitcast(b, drawn[1], DType::I64), shape)};
  }
  const std::optional<Shape> known = constantInts(shape);
  LATHE_REQUIRE(known, "the sizes of its result must be known; fix them with --input-shape");
  const Shape whole = known->empty() ? Shape{1} : *known;
  const auto *even = llvm::find_if(whole, [](int64_t size) { return size % 2 == 0; });
  const int64_t axis = (even == whole.end() ? llvm::max_element(whole) : even) - whole.begin();
  Shape half = whole;
  half[axis] = (whole[axis] + 1) / 2;
  const Values drawn = draw(b.index(elementCount(half)));
  Shape counts(whole.size(), 1);
  counts[axis] = 2;
  const Value pairs = b.moveAxis(b.reshape(drawn[1], concatDims({half, 2})), -1, axis + 1);
  return {drawn[0], b.reshape(b.slice(b.mergeAxes(pairs, counts), axis, 0, whole[axis]), shape)};
}

/// (state) or (state, shape)
Values lowerBitGenerator(Builder &b, Node &n) {
  const bool isThreefry = n.text("algorithm") == "THREE_FRY";
  const Spec result = declared(n, 1);
  const int64_t words = dimOf(n[0], 0);
  LATHE_REQUIRE(dtypeOf(n[0]) == DType::U64 && rankOf(n[0]) == 1 &&
                    (words == 2 || (words == 3 && !isThreefry)),
                "its state cannot be ", specOf(n[0]));
  LATHE_REQUIRE(isInteger(result.dtype), "it can give only integers, not ", result.dtype);
  LATHE_REQUIRE(n.optional(1) || result.isStatic(), "its result's sizes must be known");
  const Value shape = n.optional(1) ? b.asInts(n[1]) : b.ints(result.dims());
  const Values state = b.makeSeveral<UnstackOp>(words, bitcast(b, n[0], DType::I64), 0);
  const bool isWide = sizeOf(result.dtype) == sizeof(int64_t);
  const Values drawn = (isThreefry ? drawThreefry : drawPhilox)(b, state, shape, isWide);
  return {bitcast(b, drawn[0], DType::U64),
          isWide ? bitcast(b, drawn[1], result.dtype) : b.cast(drawn[1], result.dtype)};
}

/// (low, high, shape) or (mean, deviation, shape), from a state that the runtime keeps.
Values lowerRng(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n[0]);
  LATHE_REQUIRE(isFloat(dtype), "it can give only floats, not ", dtype);
  const bool isNormal = n.text("distribution") == "NORMAL";
  const Value drawn = draw(b, n, n[2], isNormal ? Distribution::Normal : Distribution::Uniform);
  return b.add(b.mul(b.cast(drawn, dtype), isNormal ? n[1] : b.sub(n[1], n[0])), n[0]);
}

} // namespace

void addRandomOps(Lowerings &rows) {
  rows["rng_bit_generator"] = rows["dynamic_rng_bit_generator"] = lowerBitGenerator;
  rows["rng"] = lowerRng;
}

} // namespace lathe::hlo
