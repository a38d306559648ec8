// Elementwise ops, CHLO's among them.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Import/Formulas/Formula.h"
#include "Import/Lowerings.h"
#include "Import/OperatorTable.h"
#include "Kernels/UnaryKind.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "Target/StableHLO/Lowering/Raising.h"

#include <numbers>

namespace lathe::hlo {
namespace {

using namespace nn;

Expr operand(Builder &b, const Node &n, size_t i = 0) { return {b, n[i]}; }
Expr realPart(Expr z) { return z.apply(Unary::Real); }
Expr imaginaryPart(Expr z) { return z.apply(Unary::Imag); }
Expr asComplex(Expr real, Expr imaginary) { return real.apply(Binary::Complex, imaginary); }
Expr timesI(Expr z) { return asComplex(-imaginaryPart(z), realPart(z)); }
bool isComplexValue(Value x) { return isComplex(dtypeOf(x)); }
int bitsOf(Value x) { return static_cast<int>(8 * sizeOf(dtypeOf(x))); }

Expr bitsAs(Expr x, DType dtype) { return x.with(bitcast(*x.b, x, dtype)); }
Expr exactly(Expr like, int64_t value) {
  return like.with(like.b->constant(Tensor::ofInts(dtypeOf(like.value), {}, value)));
}

/// Integers that are ordered as IEEE's totalOrder orders the floats.
Expr totalOrderKey(Expr x) {
  const Expr bits = bitsAs(x, integerOf(x, DType::I8));
  return (bits < 0).choose(exactly(bits, llvm::minIntN(bitsOf(x))) - bits - 1, bits);
}

/// Complex numbers are ordered by their real parts, then by their imaginary ones.
Expr compare(Binary kind, Expr x, Expr y) {
  if (!isComplexValue(x) || kind == Binary::Equal || kind == Binary::NotEqual)
    return x.apply(kind, y);
  return equal(realPart(x), realPart(y))
      .choose(imaginaryPart(x).apply(kind, imaginaryPart(y)), realPart(x).apply(kind, realPart(y)));
}

Values lowerCompare(Builder &b, Node &n) {
  constexpr std::array<llvm::StringLiteral, 6> kDirections{"EQ", "NE", "LT", "LE", "GT", "GE"};
  const auto *direction = llvm::find(kDirections, n.text("word0"));
  LATHE_REQUIRE(direction != kDirections.end(), quote(n.text("word0")), " is no comparison");
  const auto kind =
      static_cast<Binary>(static_cast<int>(Binary::Equal) + (direction - kDirections.begin()));
  if (n.text("word1", "") == "TOTALORDER" && isFloat(dtypeOf(n[0])))
    return totalOrderKey(operand(b, n)).apply(kind, totalOrderKey(operand(b, n, 1)));
  return compare(kind, operand(b, n), operand(b, n, 1));
}

Expr extreme(Binary kind, Expr x, Expr y) {
  if (kind == Binary::Max && scalarValue(x) == -kInfinity && broadcastsInto(x, y))
    return y;
  return isComplexValue(x)
             ? compare(kind == Binary::Max ? Binary::Greater : Binary::Less, x, y).choose(x, y)
             : x.apply(kind, y);
}

/// A sum of floats divided by their number is their mean.
Value raiseMean(Builder &b, Value total, Value divisor) {
  auto sum = total.getDefiningOp<ReduceOp>();
  if (!sum || sum.getKind() != Reduction::Sum || !isRealFloat(total) ||
      !isConstant(sum.getAxes()) || !broadcastsInto(divisor, total))
    return {};
  const Shape axes = resolveAxes(constantValue(sum.getAxes()).toInts(), rankOf(sum.getInput()));
  if (uniformValue(divisor) !=
      static_cast<double>(elementCount(permute(shapeOf(sum.getInput()), axes))))
    return {};
  return b.reduce(Reduction::Mean, sum.getInput(), axes, sum.getKeepDims());
}

/// An integer divided by 0 is all ones, and leaves itself as the remainder.
template <Binary Kind>
Values lowerDivision(Builder &b, Node &n) {
  if (const Value mean = Kind == Binary::Div ? raiseMean(b, n[0], n[1]) : Value())
    return mean;
  if (const Value logistic = Kind == Binary::Div ? raiseLogistic(b, n[0], n[1]) : Value())
    return logistic;
  const Expr x = operand(b, n);
  if (!isInteger(dtypeOf(n[0])) || uniformValue(n[1]).value_or(0) != 0)
    return x.apply(Kind, n[1]);
  const Expr byZero = equal(operand(b, n, 1), 0.0);
  return byZero.choose(Kind == Binary::Div ? exactly(x, -1) : x,
                       x.apply(Kind, byZero.choose(1.0, n[1])));
}

/// A count that is negative or too large shifts everything out.
Expr shift(Binary kind, Expr x, Expr count, DType narrowest) {
  const DType dtype = integerOf(x, narrowest);
  const Expr fits = (count >= 0) & (count < bitsOf(x));
  const Expr shifted =
      x.as(dtype).apply(kind, fits.choose(count, bitsOf(x) - 1).as(dtype)).as(dtypeOf(x.value));
  return isSigned(dtype) || uniformValue(fits) == 1 ? shifted : fits.choose(shifted, 0.0);
}

/// The unsigned `x` shifted right by each count below its width, along a new last axis.
Expr everyShift(Expr x) {
  const DType dtype = integerOf(x, DType::U8);
  return x.as(dtype).expand(-1).apply(Binary::ShiftRight, upTo(*x.b, x.b->index(bitsOf(x)), dtype));
}

Values lowerPower(Builder &b, Node &n) {
  const Expr x = operand(b, n);
  const Expr y = operand(b, n, 1);
  if (!isSigned(dtypeOf(n[0])) || uniformValue(y).value_or(-1) >= 0)
    return x.apply(Binary::Pow, y);
  const Expr negative = y < 0;
  const Expr power = x.apply(Binary::Pow, negative.choose(y.apply(Binary::FloorMod, 2.0), y));
  return (negative & abs(x).apply(Binary::NotEqual, 1.0)).choose(0.0, power);
}

/// Rounds to a narrower float format, ties to even, without subnormals.
Values lowerReducePrecision(Builder &b, Node &n) {
  int64_t exponentBits = n.integer("exponent_bits", 0);
  int64_t mantissaBits = n.integer("mantissa_bits", 0);
  if (StringRef format = n.text("format", ""); format.consume_front("e"))
    LATHE_REQUIRE(!format.split('m').first.getAsInteger(10, exponentBits) &&
                      !format.split('m').second.getAsInteger(10, mantissaBits),
                  "its format is malformed");
  LATHE_REQUIRE(isFloat(dtypeOf(n[0])) && exponentBits > 0 && mantissaBits >= 0,
                "its format does not suit ", dtypeOf(n[0]));
  const llvm::fltSemantics &own =
      cast<mlir::FloatType>(typeOf(b.ops.getContext(), dtypeOf(n[0]))).getFloatSemantics();
  const int64_t ownMantissa = llvm::APFloat::semanticsPrecision(own) - 1;
  Expr x = operand(b, n);
  if (mantissaBits < ownMantissa) {
    const Expr bits = bitsAs(x, integerOf(x, DType::I8));
    const int64_t unit = int64_t{1} << (ownMantissa - mantissaBits);
    const Expr odd = bits.apply(Binary::FloorDiv, exactly(bits, unit)).apply(Binary::FloorMod, 2.0);
    x = equal(x, x).choose(
        bitsAs((bits + odd + exactly(bits, unit / 2 - 1)) & exactly(bits, -unit), dtypeOf(n[0])),
        x);
  }
  if (exponentBits >= bitsOf(x) - 1 - ownMantissa)
    return x;
  const int bias = (1 << (exponentBits - 1)) - 1;
  return (abs(x) >= std::ldexp(1, bias + 1))
      .choose(x * kInfinity, (abs(x) < std::ldexp(1, 1 - bias)).choose(x * 0, x));
}

/// The product is rounded before the sum, unless float32 holds it exactly.
Values lowerFma(Builder &b, Node &n) {
  return b.cast(b.add(b.mul(widened(b, n[0]), widened(b, n[1])), widened(b, n[2])), dtypeOf(n[0]));
}

/// The upper half of each product.
Values lowerMulhi(Builder &b, Node &n) {
  LATHE_REQUIRE(isInteger(dtypeOf(n[0])) && bitsOf(n[0]) < 64, "it is not supported for ",
                dtypeOf(n[0]));
  const Expr whole = operand(b, n).as(DType::I64) * operand(b, n, 1).as(DType::I64);
  return whole.apply(Binary::ShiftRight, bitsOf(n[0])).as(dtypeOf(n[0]));
}

Expr complexAsinh(Expr z) {
  const Expr side = (realPart(z) < 0).choose(-1.0, z.with(1.0));
  const Expr w = z * side;
  return log(w + sqrt(w * w + 1)) * side;
}

/// A function that has one formula for real numbers and another for complex ones.
Values byDomain(Builder &b, Node &n, StringRef real, function_ref<Expr(Expr)> complex) {
  return isComplexValue(n[0]) ? Values(complex(operand(b, n)).value)
                              : formula(b, n, real, n.operands);
}

void addFunctions(Lowerings &rows) {
  // clang-format off
  auto &r = rows;
  r["tan"] = [](Builder &b, Node &n) { return byDomain(b, n, "Tan", [](Expr z) { return -timesI(timesI(z).apply(Unary::Tanh)); }); };
  r["sinh"] = [](Builder &b, Node &n) { return byDomain(b, n, "Sinh", [](Expr z) { return -timesI(sin(timesI(z))); }); };
  r["cosh"] = [](Builder &b, Node &n) { return byDomain(b, n, "Cosh", [](Expr z) { return cos(timesI(z)); }); };
  r["asinh"] = [](Builder &b, Node &n) { return byDomain(b, n, "Asinh", complexAsinh); };
  r["asin"] = [](Builder &b, Node &n) { return byDomain(b, n, "Asin", [](Expr z) { return -timesI(complexAsinh(timesI(z))); }); };
  r["acos"] = [](Builder &b, Node &n) { return byDomain(b, n, "Acos", [](Expr z) { return timesI(complexAsinh(timesI(z))) + std::acos(0.0); }); };
  r["acosh"] = [](Builder &b, Node &n) { return byDomain(b, n, "Acosh", [](Expr z) { return log(z + sqrt(z + 1) * sqrt(z - 1)); }); };
  r["atanh"] = [](Builder &b, Node &n) { return byDomain(b, n, "Atanh", [](Expr z) { return (log(1 + z) - log(1 - z)) * 0.5; }); };
  r["atan"] = [](Builder &b, Node &n) { return byDomain(b, n, "Atan", [](Expr z) { return timesI(log(1 - timesI(z)) - log(1 + timesI(z))) * 0.5; }); };
  r["lgamma"] = [](Builder &b, Node &n) { return formula(b, n, "Lgamma", n.operands); };
  r["digamma"] = [](Builder &b, Node &n) { return formula(b, n, "Digamma", n.operands); };
  r["polygamma"] = [](Builder &b, Node &n) { return formula(b, n, "Polygamma", n.operands); };
  r["zeta"] = [](Builder &b, Node &n) { return formula(b, n, "Zeta", n.operands); };
  r["erf_inv"] = [](Builder &b, Node &n) { return formula(b, n, "Erfinv", n.operands); };
  r["bessel_i1e"] = [](Builder &b, Node &n) { return formula(b, n, "BesselI1e", n.operands); };
  // clang-format on
  rows["exponential_minus_one"] = [](Builder &b, Node &n) -> Values {
    return isComplexValue(n[0]) ? exp(operand(b, n)) - 1 : operand(b, n).apply(Unary::Expm1);
  };
  rows["log_plus_one"] = [](Builder &b, Node &n) -> Values {
    return isComplexValue(n[0]) ? log(operand(b, n) + 1) : operand(b, n).apply(Unary::Log1p);
  };
  rows["exp2"] = [](Builder &b, Node &n) -> Values { return b.binary(Binary::Pow, 2.0, n[0]); };
  rows["log2"] = [](Builder &b, Node &n) -> Values {
    return (log(Expr(b, widened(b, n[0]))) / std::numbers::ln2).as(dtypeOf(n[0]));
  };
  rows["conj"] = [](Builder &b, Node &n) -> Values { return conjugate(b, n[0]); };
  rows["is_inf"] = [](Builder &b, Node &n) -> Values {
    return equal(abs(operand(b, n)), kInfinity);
  };
  rows["is_pos_inf"] = [](Builder &b, Node &n) -> Values { return b.equal(n[0], kInfinity); };
  rows["is_neg_inf"] = [](Builder &b, Node &n) -> Values { return b.equal(n[0], -kInfinity); };
  rows["sign"] = [](Builder &b, Node &n) -> Values {
    const Expr x = operand(b, n);
    return isComplexValue(x) ? equal(x, 0.0).choose(x, x / abs(x).as(dtypeOf(n[0]))) : sign(x);
  };
  rows["cbrt"] = [](Builder &b, Node &n) -> Values {
    const Expr x = operand(b, n).as(isNarrowFloat(dtypeOf(n[0])) ? DType::F32 : dtypeOf(n[0]));
    return (sign(x) * abs(x).apply(Binary::Pow, 1.0 / 3)).as(dtypeOf(n[0]));
  };
  rows["round_nearest_afz"] = [](Builder &b, Node &n) -> Values {
    return roundHalfAway(operand(b, n));
  };
  rows["is_finite"] = [](Builder &b, Node &n) -> Values { return abs(operand(b, n)) < kInfinity; };
}

void addBitOps(Lowerings &rows) {
  rows["shift_left"] = [](Builder &b, Node &n) -> Values {
    return shift(Binary::ShiftLeft, operand(b, n), operand(b, n, 1), DType::U8);
  };
  rows["shift_right_logical"] = [](Builder &b, Node &n) -> Values {
    return shift(Binary::ShiftRight, operand(b, n), operand(b, n, 1), DType::U8);
  };
  rows["shift_right_arithmetic"] = [](Builder &b, Node &n) -> Values {
    return shift(Binary::ShiftRight, operand(b, n), operand(b, n, 1), DType::I8);
  };
  rows["popcnt"] = [](Builder &b, Node &n) -> Values {
    return (everyShift(operand(b, n)) & 1).as(DType::I32).sum(-1).as(dtypeOf(n[0]));
  };
  rows["count_leading_zeros"] = [](Builder &b, Node &n) -> Values {
    return equal(everyShift(operand(b, n)), 0.0).as(DType::I32).sum(-1).as(dtypeOf(n[0]));
  };
  rows["bitcast_convert"] = [](Builder &b, Node &n) -> Values {
    declared(n);
    const Value stored = storedOf(b, n[0]);
    const DType dtype =
        isQuantized(n.op->getResult(0)) ? dtypeOf(n.op->getResult(0)) : declared(n).dtype;
    return asDeclared(b, n, dtype == dtypeOf(stored) ? stored : bitcast(b, stored, dtype));
  };
  rows["next_after"] = [](Builder &b, Node &n) { return formula(b, n, "NextAfter", n.operands); };
  rows["reduce_precision"] = lowerReducePrecision;
}

} // namespace

Values formula(Builder &b, const Node &n, StringRef name, const Values &operands) {
  Node node(n.op, operands, n.importer);
  return formulas().rows.at(name).lower(b, node);
}

void addElementwiseOps(Lowerings &rows) {
  rows["abs"] = lowerUnary<Unary::Abs>;
  rows["negate"] = lowerUnary<Unary::Neg>;
  rows["floor"] = lowerUnary<Unary::Floor>;
  rows["ceil"] = lowerUnary<Unary::Ceil>;
  rows["round_nearest_even"] = lowerUnary<Unary::Round>;
  rows["square"] = lowerUnary<Unary::Square>;
  rows["sqrt"] = lowerUnary<Unary::Sqrt>;
  rows["rsqrt"] = lowerUnary<Unary::Rsqrt>;
  rows["exponential"] = lowerUnary<Unary::Exp>;
  rows["log"] = lowerUnary<Unary::Log>;
  rows["sine"] = lowerUnary<Unary::Sin>;
  rows["cosine"] = lowerUnary<Unary::Cos>;
  rows["tanh"] = lowerUnary<Unary::Tanh>;
  rows["logistic"] = lowerUnary<Unary::Logistic>;
  rows["erf"] = lowerUnary<Unary::Erf>;
  rows["erfc"] = lowerUnary<Unary::Erfc>;
  rows["not"] = lowerUnary<Unary::Not>;
  rows["real"] = lowerUnary<Unary::Real>;
  rows["imag"] = lowerUnary<Unary::Imag>;
  rows["add"] = lowerBinary<Binary::Add>;
  rows["subtract"] = lowerBinary<Binary::Sub>;
  rows["multiply"] = [](Builder &b, Node &n) -> Values {
    return n[0] == n[1] && isRealFloat(n[0]) ? b.unary(Unary::Square, n[0]) : b.mul(n[0], n[1]);
  };
  rows["fma"] = lowerFma;
  rows["mulhi"] = lowerMulhi;
  rows["atan2"] = lowerBinary<Binary::Atan2>;
  rows["and"] = lowerBinary<Binary::And>;
  rows["or"] = lowerBinary<Binary::Or>;
  rows["xor"] = lowerBinary<Binary::Xor>;
  rows["complex"] = lowerBinary<Binary::Complex>;
  rows["divide"] = lowerDivision<Binary::Div>;
  rows["remainder"] = lowerDivision<Binary::Rem>;
  rows["power"] = lowerPower;
  rows["compare"] = lowerCompare;
  rows["select"] = [](Builder &b, Node &n) -> Values {
    const Value chosen = lowerSelect(b, n)[0];
    const Value erfc = raiseErfc(b, chosen);
    return erfc ? erfc : chosen;
  };
  rows["convert"] = rows["uniform_quantize"] = rows["uniform_dequantize"] =
      [](Builder &b, Node &n) -> Values { return b.cast(n[0], declared(n).dtype); };
  rows["maximum"] = [](Builder &b, Node &n) -> Values {
    return extreme(Binary::Max, operand(b, n), operand(b, n, 1));
  };
  rows["minimum"] = [](Builder &b, Node &n) -> Values {
    return extreme(Binary::Min, operand(b, n), operand(b, n, 1));
  };
  rows["clamp"] = [](Builder &b, Node &n) -> Values {
    return extreme(Binary::Min, extreme(Binary::Max, operand(b, n, 1), operand(b, n)),
                   operand(b, n, 2));
  };
  addFunctions(rows);
  addBitOps(rows);
}

} // namespace lathe::hlo
