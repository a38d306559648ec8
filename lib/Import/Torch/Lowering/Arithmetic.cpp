// Elementwise arithmetic, comparisons and special functions.
#include "Import/Torch/Operators.h"

#include <numbers>

namespace lathe::torch {
namespace {

using namespace nn;

/// In the result's dtype; bools are added and multiplied as integers.
Expr numeric(Call &c, StringRef name, std::optional<double> fallback = {}) {
  return c.operand(name, c.working() == DType::Bool ? DType::I32 : c.working(), fallback);
}

Expr scaledBy(Call &c, Expr x, StringRef factor) {
  return c.has(factor) ? x * numeric(c, factor) : x;
}

Values lowerDivide(Call &c) {
  const StringRef rounding = c.text("rounding_mode");
  if (rounding == "floor")
    return c["self"].apply(Binary::FloorDiv, c["other"]);
  const Expr quotient = c["self"] / c["other"];
  return rounding == "trunc" && isFloat(c.working()) ? truncate(quotient) : quotient;
}

Values lowerPow(Call &c) {
  const std::optional<double> exponent =
      c.isTensor("exponent") ? std::nullopt : uniformValue(c["exponent"]);
  const Expr x = c["self"];
  if (isFloat(c.working()) && (exponent == 0.5 || exponent == -0.5))
    return exponent > 0 ? sqrt(x) : 1 / sqrt(x);
  if (!isSigned(c.working()) || exponent >= 0)
    return x.apply(Binary::Pow, c["exponent"]);
  // Only 1 and -1 have whole inverses.
  const Expr power = x.apply(Binary::Pow, abs(c["exponent"]));
  return ((c["exponent"] >= 0) | equal(abs(x), 1)).choose(power, 0.0);
}

Values lowerClamp(Call &c) {
  const Expr floored = c.has("min") ? max(c.x(), c["min"]) : c.x();
  return c.has("max") ? min(floored, c["max"]) : floored;
}

Values lowerRound(Call &c) {
  const int64_t decimals = c.integer("decimals", 0);
  const double factor = std::pow(10, std::abs(static_cast<double>(decimals)));
  if (decimals == 0)
    return c.x().apply(Unary::Round);
  return decimals > 0 ? (c.x() * factor).apply(Unary::Round) / factor
                      : (c.x() / factor).apply(Unary::Round) * factor;
}

Values lowerNanToNum(Call &c) {
  const Expr x = c.x();
  if (!isFloat(c.working()))
    return x;
  const DType dtype = c.declared().dtype;
  const double usual =
      dtype == DType::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  const double largest = isNarrowFloat(dtype) ? (dtype == DType::F16 ? 65504 : 0x1.FEp127) : usual;
  const Expr finite = equal(x, -kInfinity).choose(c.number("neginf", -largest), x);
  return isNan(x).choose(c.number("nan", 0),
                         equal(x, kInfinity).choose(c.number("posinf", largest), finite));
}

/// The first argument as floats, for a question about them.
Expr asFloats(Call &c) {
  const DType dtype = dtypeOf(c.self().value);
  return dtype == DType::F64 || isComplex(dtype) ? c.self() : c.self().as(DType::F32);
}

/// -0 has its sign too.
Expr hasSign(Expr x) { return (x < 0) | (1 / x < 0); }

Values lowerIsClose(Call &c) {
  const DType dtype = c.promoted("self", "other") == DType::F64 ? DType::F64 : DType::F32;
  const Expr x = c.operand("self", dtype);
  const Expr y = c.operand("other", dtype);
  const Expr gap = abs(x - y);
  const Expr close = equal(x, y) | ((gap < kInfinity) &
                                    (gap <= abs(y) * c.real("rtol", 1e-5) + c.real("atol", 1e-8)));
  return c.flag("equal_nan") ? close | (isNan(x) & isNan(y)) : close;
}

Expr greatestDivisor(Expr x, Expr y) {
  Builder &b = *x.b;
  const Value shape = broadcastShapeOf(b, {x, y});
  return x.with(b.loop(
      {b.broadcastTo(abs(x), shape), b.broadcastTo(abs(y), shape)},
      [&](ValueRange now) { return b.reduce(Reduction::Any, flatten(b, x.with(now[1]) > 0), 0); },
      [&](ValueRange now) -> Values {
        const Expr rest = x.with(now[1]);
        return {(rest > 0).choose(rest, now[0]), b.binary(Binary::FloorMod, now[0], max(rest, 1))};
      })[0]);
}

/// x * factor, but 0 where x is 0 and `y` is a number.
Expr zeroWith(Expr x, Expr y, Expr factor) {
  return (equal(x, 0.0) & equal(y, y)).choose(0.0, x * factor);
}

Values lowerLerp(Call &c) {
  const Expr gap = c["end"] - c.x();
  return (abs(c["weight"]) < 0.5)
      .choose(c.x() + c["weight"] * gap, c["end"] - gap * (1 - c["weight"]));
}

void addUnaryOps(Operators &rows) {
  using enum Unary;
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Unary>>{{"neg negative", Neg},
                                                          {"floor", Floor},
                                                          {"ceil", Ceil},
                                                          {"square", Square},
                                                          {"sqrt", Sqrt},
                                                          {"rsqrt", Rsqrt},
                                                          {"exp", Exp},
                                                          {"expm1 special_expm1", Expm1},
                                                          {"log", Log},
                                                          {"log1p special_log1p", Log1p},
                                                          {"sin", Sin},
                                                          {"cos", Cos},
                                                          {"tanh", Tanh},
                                                          {"sigmoid special_expit", Logistic},
                                                          {"erf special_erf", Erf},
                                                          {"erfc special_erfc", Erfc},
                                                          {"bitwise_not", Not},
                                                          {"logical_not", Not}})
    rows.add(name, [kind](Call &c) -> Values { return c.x().apply(kind); });
  for (const auto &[name, formula] : std::initializer_list<std::pair<StringRef, StringRef>>{
           {"tan", "Tan"},
           {"atan arctan", "Atan"},
           {"asin arcsin", "Asin"},
           {"acos arccos", "Acos"},
           {"sinh", "Sinh"},
           {"cosh", "Cosh"},
           {"asinh arcsinh", "Asinh"},
           {"acosh arccosh", "Acosh"},
           {"atanh arctanh", "Atanh"},
           {"erfinv special_erfinv", "Erfinv"},
           {"special_ndtri", "Ndtri"},
           {"lgamma special_gammaln", "Lgamma"},
           {"digamma special_digamma special_psi", "Digamma"},
           {"i0 special_i0", "BesselI0"},
           {"special_i0e", "BesselI0e"},
           {"special_i1", "BesselI1"},
           {"special_i1e", "BesselI1e"}})
    rows.add(name, [formula](Call &c) { return applyFormula(c.b, c.node, formula, c.x().value); });
  auto add = [&](StringRef names, Expr (*formula)(Expr)) {
    rows.add(names, [formula](Call &c) -> Values { return formula(c.x()); });
  };
  add("reciprocal", [](Expr x) { return 1 / x; });
  add("exp2 special_exp2", [](Expr x) { return x.with(2).apply(Binary::Pow, x); });
  add("log2", [](Expr x) { return log(x) / std::numbers::ln2; });
  add("log10", [](Expr x) { return log(x) / std::numbers::ln10; });
  add("deg2rad", [](Expr x) { return x * (std::numbers::pi / 180); });
  add("rad2deg", [](Expr x) { return x * (180 / std::numbers::pi); });
  add("trunc fix", [](Expr x) { return isFloat(dtypeOf(x.value)) ? truncate(x) : x; });
  add("frac", [](Expr x) { return x - truncate(x); });
  add("sinc special_sinc", [](Expr x) {
    return equal(x, 0.0).choose(1, sin(x * std::numbers::pi) / (x * std::numbers::pi));
  });
  add("special_ndtr", [](Expr x) { return (x * (-1 / std::numbers::sqrt2)).apply(Erfc) / 2; });
  add("conj _conj conj_physical _conj_physical", [](Expr x) { return x.with(conjugate(*x.b, x)); });
  add("sign sgn", [](Expr x) {
    const DType dtype = dtypeOf(x.value);
    return dtype == DType::Bool ? x : (x > 0).as(dtype) - (x < 0).as(dtype);
  });
  rows.add("abs absolute", [](Call &c) -> Values { return abs(c.self()); });
  rows.add("real", [](Call &c) -> Values { return c.self().apply(Real); });
  rows.add("imag", [](Call &c) -> Values { return c.self().apply(Imag); });
  rows.add("angle", [](Call &c) -> Values {
    const Expr x = asFloats(c);
    if (isComplex(dtypeOf(x.value)))
      return x.apply(Imag).apply(Binary::Atan2, x.apply(Real));
    return isNan(x).choose(x, (x < 0).choose(x.with(std::numbers::pi), 0.0));
  });
  rows.add("logit special_logit", [](Call &c) -> Values {
    const double edge = c.real("eps", -1);
    const Expr x = edge < 0 ? c.x() : (c.x() < edge).choose(edge, min(c.x(), 1 - edge));
    return log(x / (1 - x));
  });
  rows.add("round special_round", lowerRound);
  rows.add("nan_to_num", lowerNanToNum);
  rows.add("isnan", [](Call &c) -> Values { return isNan(asFloats(c)); });
  rows.add("isinf", [](Call &c) -> Values { return equal(abs(asFloats(c)), kInfinity); });
  rows.add("isposinf", [](Call &c) -> Values { return equal(asFloats(c), kInfinity); });
  rows.add("isneginf", [](Call &c) -> Values { return equal(asFloats(c), -kInfinity); });
  rows.add("isfinite", [](Call &c) -> Values { return isFinite(c.b, asFloats(c)); });
  rows.add("isreal", [](Call &c) -> Values { return equal(asFloats(c).apply(Imag), 0.0); });
  rows.add("signbit", [](Call &c) -> Values { return hasSign(asFloats(c)); });
}

void addBinaryOps(Operators &rows) {
  using enum Binary;
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Binary>>{{"mul multiply", Mul},
                                                           {"floor_divide", FloorDiv},
                                                           {"remainder", FloorMod},
                                                           {"fmod", Rem},
                                                           {"maximum", Max},
                                                           {"minimum", Min},
                                                           {"atan2 arctan2", Atan2}})
    rows.add(name, [kind](Call &c) -> Values {
      return numeric(c, "self").apply(kind, numeric(c, "other"));
    });
  for (const auto &[name, kind] : std::initializer_list<std::pair<StringRef, Binary>>{
           {"bitwise_and __and__ logical_and", And},
           {"bitwise_or __or__ logical_or", Or},
           {"bitwise_xor __xor__ logical_xor", Xor}})
    rows.add(name, [kind](Call &c) -> Values {
      const DType dtype =
          c.node.op->getName().stripDialect().starts_with("logical") ? DType::Bool : c.working();
      return c.operand("self", dtype).apply(kind, c.operand("other", dtype));
    });
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Binary>>{{"eq", Equal},
                                                           {"ne not_equal", NotEqual},
                                                           {"lt less", Less},
                                                           {"le less_equal", LessEqual},
                                                           {"gt greater", Greater},
                                                           {"ge greater_equal", GreaterEqual}})
    rows.add(name, [kind](Call &c) -> Values {
      const DType common = c.promoted("self", "other");
      const DType dtype = common == DType::Bool && isOrdering(kind) ? DType::I32 : common;
      return c.operand("self", dtype).apply(kind, c.operand("other", dtype));
    });
  auto add = [&](StringRef names, Expr (*formula)(Expr, Expr)) {
    rows.add(names, [formula](Call &c) -> Values {
      return formula(numeric(c, "self"), numeric(c, "other"));
    });
  };
  add("bitwise_left_shift __lshift__", [](Expr x, Expr y) { return shiftBits(x, y, true); });
  add("bitwise_right_shift __rshift__", [](Expr x, Expr y) { return shiftBits(x, y, false); });
  add("fmax", [](Expr x, Expr y) { return (isNan(y) | (x > y)).choose(x, y); });
  add("fmin", [](Expr x, Expr y) { return (isNan(y) | (x < y)).choose(x, y); });
  add("copysign", [](Expr x, Expr y) { return hasSign(y).choose(-abs(x), abs(x)); });
  add("ldexp", [](Expr x, Expr y) { return x * x.with(2).apply(Pow, y); });
  add("logaddexp", logAddExp);
  add("logaddexp2", [](Expr x, Expr y) {
    return logAddExp(x * std::numbers::ln2, y * std::numbers::ln2) / std::numbers::ln2;
  });
  add("xlogy special_xlogy", [](Expr x, Expr y) { return zeroWith(x, y, log(y)); });
  add("special_xlog1py", [](Expr x, Expr y) { return zeroWith(x, y, y.apply(Unary::Log1p)); });
  add("hypot", [](Expr x, Expr y) {
    const Expr larger = max(abs(x), abs(y));
    const Expr ratio = min(abs(x), abs(y)) / larger;
    return ((larger > 0) & (larger < kInfinity)).choose(larger * sqrt(ratio * ratio + 1), larger);
  });
  add("gcd", greatestDivisor);
  add("lcm", [](Expr x, Expr y) { return abs(x / max(greatestDivisor(x, y), 1) * y); });
  for (const auto &[name, formula] : std::initializer_list<std::pair<StringRef, StringRef>>{
           {"igamma special_gammainc", "Igamma"},
           {"igammac special_gammaincc", "Igammac"},
           {"special_zeta", "Zeta"},
           {"nextafter", "NextAfter"}})
    rows.add(name, [formula](Call &c) {
      const DType dtype = c.declared().dtype;
      return applyFormula(c.b, c.node, formula,
                          {c.operand("self", dtype), c.operand("other", dtype)});
    });
}

} // namespace

void addArithmeticOps(Operators &rows) {
  addUnaryOps(rows);
  addBinaryOps(rows);
  rows.add("add", [](Call &c) -> Values {
    return numeric(c, "self") + scaledBy(c, numeric(c, "other"), "alpha");
  });
  rows.add("sub subtract",
           [](Call &c) -> Values { return c["self"] - scaledBy(c, c["other"], "alpha"); });
  rows.add("rsub", [](Call &c) -> Values { return c["other"] - scaledBy(c, c["self"], "alpha"); });
  rows.add("div divide true_divide", lowerDivide);
  rows.add("pow float_power", lowerPow);
  rows.add("addcmul", [](Call &c) -> Values {
    return c.x() + scaledBy(c, c["tensor1"], "value") * c["tensor2"];
  });
  rows.add("addcdiv", [](Call &c) -> Values {
    return c.x() + scaledBy(c, c["tensor1"], "value") / c["tensor2"];
  });
  rows.add("lerp", lowerLerp);
  rows.add("clamp clip clamp_min clamp_max", lowerClamp);
  rows.add("isclose", lowerIsClose);
  rows.add("heaviside", [](Call &c) -> Values {
    return equal(c.x(), 0.0).choose(c["values"], (c.x() > 0).as(c.working()));
  });
  rows.add("polygamma special_polygamma",
           [](Call &c) { return applyFormula(c.b, c.node, "Polygamma", {c["n"], c.x()}); });
  rows.add("where", [](Call &c) -> Values {
    return c.operand("condition", DType::Bool).choose(c["self"], c["other"]);
  });
  rows.add("masked_fill", [](Call &c) -> Values {
    return c.operand("mask", DType::Bool).choose(c["value"], c.x());
  });
  rows.add("complex", [](Call &c) -> Values {
    return c.tensor("real").apply(Binary::Complex, c.tensor("imag"));
  });
  rows.add("polar", [](Call &c) -> Values {
    const Expr angle = c.tensor("angle");
    return (c.tensor("abs") * cos(angle)).apply(Binary::Complex, c.tensor("abs") * sin(angle));
  });
}

} // namespace lathe::torch
