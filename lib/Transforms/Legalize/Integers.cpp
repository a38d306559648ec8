// Exact integer arithmetic from the few integer kernels that targets have.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

int64_t bitsOf(Value x) { return 8 * static_cast<int64_t>(sizeOf(dtypeOf(x))); }

/// A double cannot hold every int64.
Value integerLike(Builder &b, Value x, int64_t number) {
  return b.constant(Tensor::ofInts(dtypeOf(x), {}, number));
}

/// Whether an int64 value is sure to hold only numbers that int32 holds too.
bool fitsInt32(Value x, int depth = 6) {
  Operation *op = x.getDefiningOp();
  if (isConstant(x) && elementCount(shapeOf(x)) <= 1 << 20)
    return llvm::all_of(constantValue(x).toInts(),
                        [](int64_t number) { return llvm::isInt<32>(number); });
  if (!op || depth == 0)
    return false;
  if (auto cast = dyn_cast<CastOp>(op))
    return DTypeSet{DType::Bool, DType::I8, DType::I16, DType::I32}.has(dtypeOf(cast.getInput()));
  if (const BinaryOp remainder = matchBinary(x, Binary::FloorMod))
    return fitsInt32(remainder->getOperand(1), depth - 1);
  const bool chooses =
      onlyMovesData(op) || matchBinary(x, Binary::Max) || matchBinary(x, Binary::Min);
  return isa<NonzeroOp, ArgReduceOp>(op) ||
         (chooses && llvm::all_of(dataOperandsOf(op), [&](unsigned i) {
            return fitsInt32(op->getOperand(i), depth - 1);
          }));
}

/// Whether rounding x / y toward zero differs from rounding it down.
Value truncatesUpward(Builder &b, Value x, Value y, Value floorMod) {
  return both(b, b.binary(Binary::NotEqual, floorMod, 0.0),
              b.binary(Binary::NotEqual, b.less(x, 0.0), b.less(y, 0.0)));
}

/// Long division, in which each float32 quotient gives 22 more bits.
Value floorDivInt64(Builder &b, Value x, Value y) {
  const Value divisor = b.cast(y, DType::F32);
  auto estimate = [&](Value rest) { return b.div(b.cast(rest, DType::F32), divisor); };
  // Shrunk, so that neither the cast nor the product can overflow.
  Value quotient = b.cast(b.mul(estimate(x), 1 - 0x1p-22), DType::I64);
  quotient = b.add(quotient, b.cast(estimate(b.sub(x, b.mul(quotient, y))), DType::I64));
  // What is left, less the remainder, is a small multiple of y.
  const Value multiple = b.sub(b.sub(x, b.mul(quotient, y)), b.binary(Binary::FloorMod, x, y));
  return b.add(quotient, b.cast(b.unary(Unary::Round, estimate(multiple)), DType::I64));
}

/// Square and multiply.
Value power(Builder &b, Value base, Value exponent) {
  const std::optional<double> known = scalarValue(exponent);
  if (known && *known >= 1 && *known < 0x1p53 && broadcastsInto(exponent, base))
    return wholePower(b, base, static_cast<int64_t>(*known));
  const Value ones = b.fill(broadcastShapeOf(b, {base, exponent}), dtypeOf(base), 1);
  return b.loop(
      {ones, base, exponent},
      [&](ValueRange v) { return b.reduce(Reduction::Any, flatten(b, b.less(0.0, v[2])), 0); },
      [&](ValueRange v) -> Values {
        const Value isOdd = b.equal(b.binary(Binary::FloorMod, v[2], 2), 1);
        return {b.select(isOdd, b.mul(v[0], v[1]), v[0]), b.mul(v[1], v[1]),
                b.binary(Binary::FloorDiv, v[2], 2)};
      })[0];
}

Value shiftCount(Builder &b, Value count) {
  return b.cast(clamp(b, count, 0.0, static_cast<double>(bitsOf(count) - 1)), DType::I32);
}

Value powerOfTwo(Builder &b, Value like, Value exponent) {
  Shape powers;
  for (int64_t i = 0; i < bitsOf(like); ++i)
    powers.push_back(static_cast<int64_t>(uint64_t{1} << i));
  return b.gather(b.constant(Tensor::ofInts(dtypeOf(like), bitsOf(like), powers)), exponent);
}

/// A known shift of 64 bits, from shifts of the two halves.
Value shiftHalves(Builder &b, Value x, double count) {
  const Value halves = bitcast(b, x, DType::I32);
  auto shifted = [&](int64_t half, DType dtype, double bits) {
    const Value word = bitcast(b, b.squeeze(b.slice(halves, -1, half, 1), -1), dtype);
    return b.cast(bits > 0 ? b.binary(Binary::ShiftRight, word, bits) : word, DType::I64);
  };
  Value result = shifted(1, isUnsigned(dtypeOf(x)) ? DType::U32 : DType::I32, count - 32);
  if (count < 32)
    result = b.add(b.mul(result, std::exp2(32 - count)), shifted(0, DType::U32, count));
  return bitcast(b, result, dtypeOf(x));
}

Value shiftRight(Builder &b, Value x, Value count) {
  if (const std::optional<double> known = scalarValue(count);
      known && bitsOf(x) == 64 && hasRank(x) && broadcastsInto(count, x))
    return shiftHalves(b, x, std::clamp(*known, 0.0, 63.0));
  if (dtypeOf(x) == DType::U64) {
    // An arithmetic shift, less the copies of the sign.
    const Value bits = bitcast(b, x, DType::I64);
    const Value by = b.cast(shiftCount(b, count), DType::I64);
    const Value carry = b.mul(powerOfTwo(b, bits, b.sub(63, b.cast(by, DType::I32))), 2);
    return bitcast(b, b.add(shiftRight(b, bits, by), b.select(b.less(bits, 0.0), carry, 0.0)),
                   DType::U64);
  }
  auto divide = [&](Value value, Value bits) {
    return b.binary(Binary::FloorDiv, value, powerOfTwo(b, x, bits));
  };
  // The highest power of two is negative in a signed dtype, so that shift takes two steps.
  const Value bits = shiftCount(b, count);
  const Value first = b.min(bits, static_cast<double>(bitsOf(x) - 2));
  const Value second = b.sub(bits, first);
  return uniformValue(second) == 0 ? divide(x, first) : divide(divide(x, first), second);
}

/// Half of the dividend fits an int64, and doubling that quotient leaves at most one more.
Value floorDivUnsigned64(Builder &b, Value x, Value y) {
  const Value divisor = bitcast(b, y, DType::I64);
  const Value half = bitcast(b, b.binary(Binary::ShiftRight, x, 1), DType::I64);
  const Value signedQuotient =
      b.select(b.less(divisor, 0.0), 0.0, b.binary(Binary::FloorDiv, half, divisor));
  const Value even = bitcast(b, b.mul(signedQuotient, 2), DType::U64);
  const Value hasMore = b.binary(Binary::GreaterEqual, b.sub(x, b.mul(even, y)), y);
  return b.add(even, bitcast(b, b.cast(hasMore, DType::I64), DType::U64));
}

/// x + y = (x ^ y) + 2 * (x & y). The lowest bit is kept apart, so that the highest is not lost.
Value bitwiseAnd(Builder &b, Value x, Value y) {
  auto half = [&](Value value) { return b.binary(Binary::ShiftRight, value, 1); };
  auto lowest = [&](Value value) { return b.binary(Binary::FloorMod, value, 2); };
  const Value upper = b.sub(b.add(half(x), half(y)), half(b.binary(Binary::Xor, x, y)));
  return b.add(upper, b.mul(lowest(x), lowest(y)));
}

Values decomposeBitwise(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const Value y = op.getRhs();
  const std::optional<double> mask = op.getKind() == Binary::And ? uniformValue(y) : std::nullopt;
  if (mask && *mask > 0 && *mask < std::ldexp(1, std::min<int>(bitsOf(x) - 2, 52)) &&
      llvm::isMask_64(static_cast<uint64_t>(*mask)) && dtypeOf(x) != DType::U64)
    return b.binary(Binary::FloorMod, x, b.add(y, 1));
  if (bitsOf(x) < 32)
    return computeIn(b, op, DType::I32);
  if (dtypeOf(x) != DType::I32)
    return bitcast(b, remakeOn(b, op, [&](Value v) { return bitcast(b, v, DType::I32); })[0],
                   dtypeOf(x));
  if (op.getKind() == Binary::Xor)
    return {};
  const Value common = bitwiseAnd(b, x, y);
  return op.getKind() == Binary::And ? common : b.add(b.binary(Binary::Xor, x, y), common);
}

Values decomposeBinary(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const Value y = op.getRhs();
  const DType dtype = dtypeOf(x);
  if (dtype == DType::Bool && op.getKind() == Binary::Xor)
    return b.binary(Binary::NotEqual, x, y);
  if (!isInteger(dtype))
    return decline("it is not on integers");
  switch (op.getKind()) {
  case Binary::Rem: {
    const Value floorMod = b.binary(Binary::FloorMod, x, y);
    return isUnsigned(dtype)
               ? floorMod
               : b.select(truncatesUpward(b, x, y, floorMod), b.sub(floorMod, y), floorMod);
  }
  case Binary::Div: {
    const Value floorDiv = b.binary(Binary::FloorDiv, x, y);
    if (isUnsigned(dtype))
      return floorDiv;
    return b.add(floorDiv,
                 b.cast(truncatesUpward(b, x, y, b.binary(Binary::FloorMod, x, y)), dtype));
  }
  case Binary::FloorDiv:
    if (dtype == DType::U32)
      return computeIn(b, op, DType::I64);
    if (dtype == DType::U64)
      return floorDivUnsigned64(b, x, y);
    return dtype == DType::I64 ? floorDivInt64(b, x, y) : Values();
  case Binary::FloorMod:
    return dtype == DType::U64 ? b.sub(x, b.mul(b.binary(Binary::FloorDiv, x, y), y)) : Values();
  case Binary::Pow:
    return power(b, x, y);
  case Binary::ShiftLeft:
    return b.mul(x, powerOfTwo(b, x, shiftCount(b, y)));
  case Binary::ShiftRight:
    return shiftRight(b, x, y);
  case Binary::And:
  case Binary::Or:
  case Binary::Xor:
    return decomposeBitwise(b, op);
  default:
    return decline("it has no simpler form");
  }
}

/// With its highest bit flipped, a uint64 has the same order as an int64.
Values orderUnsigned64(Builder &b, BinaryOp op) {
  const bool chooses = op.getKind() == Binary::Max || op.getKind() == Binary::Min;
  if (dtypeOf(op.getLhs()) != DType::U64 || (!chooses && !isComparison(op.getKind())))
    return decline("it does not order uint64");
  auto flip = [&](Value x) { return b.add(x, integerLike(b, x, INT64_MIN)); };
  const Value result = remakeOn(b, op, [&](Value x) { return flip(bitcast(b, x, DType::I64)); })[0];
  return chooses ? bitcast(b, flip(result), DType::U64) : result;
}

/// The extreme of the upper halves, and then that of the lower halves of those who have it.
Values extremeOfSegments(Builder &b, SegmentReduceOp op) {
  const Reduction kind = op.getKind();
  if (kind != Reduction::Max && kind != Reduction::Min)
    return decline("it is no max or min");
  if (dtypeOf(op) != DType::I64)
    return dtypeOf(op) == DType::U32 ? computeIn(b, op, DType::I64) : Values();
  const Values halves = b.makeSeveral<UnstackOp>(2, bitcast(b, op.getInput(), DType::I32), -1);
  auto extreme = [&](Value x) { return b.remake(op, {x, op.getIds(), op.getCount()})[0]; };
  // The lower half has no sign.
  auto flip = [&](Value x) { return b.binary(Binary::Xor, x, INT32_MIN); };
  const Value upper = extreme(halves[1]);
  const Value leads = b.equal(
      halves[1], b.gather(padAlong(b, upper, 0, 1, int64_t{0}), b.add(b.max(op.getIds(), -1), 1)));
  const Value lower =
      extreme(b.select(leads, flip(halves[0]), kind == Reduction::Max ? INT32_MIN : INT32_MAX));
  return bitcast(b, b.stack({flip(lower), upper}, -1), DType::I64);
}

Values decomposeNot(Builder &b, UnaryOp op) {
  if (op.getKind() != Unary::Not || !isInteger(dtypeOf(op)))
    return decline("it is no bitwise not");
  return b.sub(integerLike(b, op, -1), op.getInput());
}

/// Casts from and to uint64 go through the bits of an int64.
Values castUnsigned64(Builder &b, CastOp op) {
  const Value x = op.getInput();
  if (dtypeOf(x) == DType::U64) {
    const Value bits = bitcast(b, x, DType::I64);
    if (!isFloat(op.getTo()))
      return b.cast(bits, op.getTo());
    const DType wide = op.getTo() == DType::F64 ? DType::F64 : DType::F32;
    // From 2^63 on, half is cast, with a last bit that keeps its rounding, and doubled in its
    // exponent.
    const Value half =
        b.binary(Binary::Or, b.binary(Binary::ShiftRight, x, 1), b.binary(Binary::And, x, 1));
    const bool isDouble = wide == DType::F64;
    const Value halved =
        bitcast(b, b.cast(bitcast(b, half, DType::I64), wide), isDouble ? DType::I64 : DType::I32);
    const Value doubled = bitcast(b, b.add(halved, isDouble ? 0x1p52 : 0x1p23), wide);
    return b.cast(b.select(b.less(bits, 0.0), doubled, b.cast(bits, wide)), op.getTo());
  }
  if (op.getTo() != DType::U64)
    return decline("it is no cast to uint64");
  if (!isFloat(dtypeOf(x)))
    return bitcast(b, b.cast(x, DType::I64), DType::U64);
  const Value number = isNarrowFloat(dtypeOf(x)) ? b.cast(x, DType::F32) : x;
  const Value low = b.select(b.less(number, 0x1p63), number, b.sub(number, 0x1p64));
  return bitcast(b, b.cast(low, DType::I64), DType::U64);
}

} // namespace

Values narrowSmallNumbers(Builder &b, Operation *op) {
  if (auto binary = dyn_cast<BinaryOp>(op);
      binary &&
      !llvm::is_contained({Binary::Div, Binary::FloorDiv, Binary::Rem, Binary::FloorMod,
                           Binary::And, Binary::Or, Binary::Xor, Binary::Max, Binary::Min},
                          binary.getKind()) &&
      !isComparison(binary.getKind()))
    return decline("its result may be larger than its operands");
  if (dataDTypeOf(op) != DType::I64 ||
      !llvm::all_of(dataOperandsOf(op), [&](unsigned i) { return fitsInt32(op->getOperand(i)); }))
    return decline("its operands are not known to fit int32");
  return computeIn(b, op, DType::I32);
}

Value wholePower(Builder &b, Value base, int64_t exponent) {
  if (exponent == 1)
    return base;
  const Value even = wholePower(b, b.mul(base, base), exponent / 2);
  return exponent % 2 == 0 ? even : b.mul(even, base);
}

void addIntegerDecompositions(Rules &rules) {
  rules.addFor<narrowSmallNumbers, BinaryOp, ArgReduceOp, UnstackOp>();
  rules.add<decomposeBinary>();
  rules.add<orderUnsigned64>();
  rules.add<extremeOfSegments>();
  rules.add<decomposeNot>();
  rules.add<castUnsigned64>();
}

} // namespace lathe::nn
