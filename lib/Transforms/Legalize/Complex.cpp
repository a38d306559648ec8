// Complex arithmetic on real and imaginary parts.
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

struct Parts {
  Value real, imag;
};

/// The pair that `assemble` made a complex number of, if it did.
StackOp pairBehind(Value z) {
  auto bits = z.getDefiningOp<BitcastOp>();
  auto pair = bits ? bits.getInput().getDefiningOp<StackOp>() : nullptr;
  const bool holdsParts =
      pair && pair.getAxis() == -1 && isComplex(dtypeOf(z)) && dtypeOf(pair) == realOf(dtypeOf(z));
  return holdsParts ? pair : nullptr;
}

Values takePart(Builder &, UnaryOp op) {
  const bool isPart = op.getKind() == Unary::Real || op.getKind() == Unary::Imag;
  StackOp pair = isPart ? pairBehind(op.getInput()) : nullptr;
  return pair ? pair.getParts()[op.getKind() == Unary::Imag] : Values();
}

class Arithmetic {
public:
  explicit Arithmetic(Builder &b) : b(b) {}

  Parts split(Value z) { return {b.unary(Unary::Real, z), b.unary(Unary::Imag, z)}; }

  /// The parts must have one shape.
  Value assemble(Parts z) {
    return bitcast(b, b.stack({z.real, z.imag}, -1),
                   dtypeOf(z.real) == DType::F32 ? DType::C64 : DType::C128);
  }

  Parts product(Parts x, Parts y, function_ref<Value(Value, Value)> times) {
    return {b.sub(times(x.real, y.real), times(x.imag, y.imag)),
            b.add(times(x.real, y.imag), times(x.imag, y.real))};
  }

  Parts mul(Parts x, Parts y) {
    return product(x, y, [&](Value p, Value q) { return b.mul(p, q); });
  }

  /// Scaled, so that the divisor's square neither overflows nor vanishes.
  Parts div(Parts x, Parts y) {
    const Value scale = b.max(b.unary(Unary::Abs, y.real), b.unary(Unary::Abs, y.imag));
    const Parts unit{b.div(y.real, scale), b.div(negate(b, y.imag), scale)};
    const Value norm = b.sub(b.mul(unit.real, y.real), b.mul(unit.imag, y.imag));
    const Parts scaled = mul(x, unit);
    return {b.div(scaled.real, norm), b.div(scaled.imag, norm)};
  }

  Parts reciprocal(Parts z) {
    return div({b.scalar(dtypeOf(z.real), 1), b.scalar(dtypeOf(z.real), 0)}, z);
  }

  Parts polar(Value length, Value angle) {
    return {b.mul(length, b.unary(Unary::Cos, angle)), b.mul(length, b.unary(Unary::Sin, angle))};
  }

  Value length(Parts z) { return b.unary(Unary::Abs, assemble(z)); }
  Value angle(Parts z) { return b.binary(Binary::Atan2, z.imag, z.real); }
  Parts exp(Parts z) { return polar(b.unary(Unary::Exp, z.real), z.imag); }
  Parts log(Parts z) { return {b.unary(Unary::Log, length(z)), angle(z)}; }
  Parts sqrt(Parts z) { return polar(b.unary(Unary::Sqrt, length(z)), b.mul(angle(z), 0.5)); }

  Parts pow(Parts x, Parts y) {
    const Parts general = exp(mul(y, log(x)));
    const Value isZero = b.equal(length(x), 0.0);
    return {b.select(isZero, b.cast(b.equal(length(y), 0.0), dtypeOf(x.real)), general.real),
            b.select(isZero, 0.0, general.imag)};
  }

  /// The sine or the cosine.
  Parts wave(Parts z, bool isCosine) {
    const Value cosh = b.add(b.mul(b.unary(Unary::Exp, z.imag), 0.5),
                             b.mul(b.unary(Unary::Exp, negate(b, z.imag)), 0.5));
    const Value sinh = b.mul(cosh, b.unary(Unary::Tanh, z.imag));
    const Value sin = b.unary(Unary::Sin, z.real);
    const Value cos = b.unary(Unary::Cos, z.real);
    return isCosine ? Parts{b.mul(cos, cosh), negate(b, b.mul(sin, sinh))}
                    : Parts{b.mul(sin, cosh), b.mul(cos, sinh)};
  }

  Parts tanh(Parts z) {
    const Value real = b.unary(Unary::Tanh, z.real);
    const Value sin = b.unary(Unary::Sin, z.imag);
    const Value cos = b.unary(Unary::Cos, z.imag);
    return div({b.mul(real, cos), sin}, {cos, b.mul(real, sin)});
  }

  Parts logistic(Parts z) {
    const Parts half = tanh({b.mul(z.real, 0.5), b.mul(z.imag, 0.5)});
    return {b.add(b.mul(half.real, 0.5), 0.5), b.mul(half.imag, 0.5)};
  }

private:
  Builder &b;
};

/// Whether the op treats real and imaginary parts apart.
bool isLinear(Operation *op) {
  if (auto binary = dyn_cast<BinaryOp>(op))
    return binary.getKind() == Binary::Add || binary.getKind() == Binary::Sub;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return unary.getKind() == Unary::Neg;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Sum || reduce.getKind() == Reduction::Mean;
  if (auto segments = dyn_cast<SegmentReduceOp>(op))
    return segments.getKind() == Reduction::Sum;
  if (auto scatter = dyn_cast<ScatterNdOp>(op))
    return isAdditive(scatter.getCombine().value_or(Binary::Add));
  return onlyMovesData(op) || isa<CumulativeSumOp>(op);
}

Values onEachPart(Builder &b, Operation *op) {
  if (!isComplex(dataDTypeOf(op).value_or(DType::F32)) || !isLinear(op))
    return decline("it is not linear on complex numbers");
  Values results = remakeOn(b, op, [&](Value z) { return b.unary(Unary::Real, z); });
  const Values imags = remakeOn(b, op, [&](Value z) { return b.unary(Unary::Imag, z); });
  for (auto [result, imag] : llvm::zip(results, imags))
    result = Arithmetic(b).assemble({result, imag});
  return results;
}

Values decomposeUnary(Builder &b, UnaryOp op) {
  if (!isComplex(dtypeOf(op)) || isLinear(op))
    return decline("it is real, or linear");
  Arithmetic math(b);
  const Parts z = math.split(op.getInput());
  // clang-format off
  switch (op.getKind()) {
  case Unary::Square: return math.assemble(math.mul(z, z));
  case Unary::Exp: return math.assemble(math.exp(z));
  case Unary::Log: return math.assemble(math.log(z));
  case Unary::Sqrt: return math.assemble(math.sqrt(z));
  case Unary::Rsqrt: return math.assemble(math.reciprocal(math.sqrt(z)));
  case Unary::Sin: return math.assemble(math.wave(z, false));
  case Unary::Cos: return math.assemble(math.wave(z, true));
  case Unary::Tanh: return math.assemble(math.tanh(z));
  case Unary::Logistic: return math.assemble(math.logistic(z));
  default: fail("it has no form for complex numbers");
  }
  // clang-format on
}

Values decomposeBinary(Builder &b, BinaryOp op) {
  Arithmetic math(b);
  if (op.getKind() == Binary::Complex) {
    const Value shape = broadcastShapeOf(b, op->getOperands());
    return math.assemble({b.broadcastTo(op.getLhs(), shape), b.broadcastTo(op.getRhs(), shape)});
  }
  if (!isComplex(dtypeOf(op.getLhs())) || isLinear(op))
    return decline("it is real, or linear");
  const Parts x = math.split(op.getLhs());
  const Parts y = math.split(op.getRhs());
  const Binary kind = op.getKind();
  if (isComparison(kind))
    return b.binary(kind == Binary::Equal ? Binary::And : Binary::Or,
                    b.binary(kind, x.real, y.real), b.binary(kind, x.imag, y.imag));
  if (kind == Binary::Pow)
    return math.assemble(math.pow(x, y));
  return math.assemble(kind == Binary::Mul ? math.mul(x, y) : math.div(x, y));
}

Values decomposeMatmul(Builder &b, MatmulOp op) {
  if (!isComplex(dtypeOf(op)) || op.getBias())
    return decline("it is real, or has a bias");
  Arithmetic math(b);
  return math.assemble(math.product(math.split(op.getInput()), math.split(op.getWeights()),
                                    [&](Value x, Value y) { return b.remake(op, {x, y})[0]; }));
}

/// Lengths multiply and angles add.
Values decomposeProduct(Builder &b, ReduceOp op) {
  if (!isComplex(dtypeOf(op)) || op.getKind() != Reduction::Prod)
    return decline("it is no product of complex numbers");
  Arithmetic math(b);
  const Value length = b.remake(op, {b.unary(Unary::Abs, op.getInput()), op.getAxes()})[0];
  return math.assemble(
      math.polar(length, b.make<ReduceOp>(math.angle(math.split(op.getInput())), op.getAxes(),
                                          Reduction::Sum, op.getKeepDims())));
}

Values decomposeCast(Builder &b, CastOp op) {
  const Value x = op.getInput();
  if (!isComplex(op.getTo()))
    return isComplex(dtypeOf(x)) ? b.cast(b.unary(Unary::Real, x), op.getTo()) : Values();
  const DType part = realOf(op.getTo());
  if (!isComplex(dtypeOf(x)))
    return Arithmetic(b).assemble({b.cast(x, part), b.fill(b.shape(x), part, 0)});
  const Parts z = Arithmetic(b).split(x);
  return Arithmetic(b).assemble({b.cast(z.real, part), b.cast(z.imag, part)});
}

} // namespace

void addComplexDecompositions(Rules &rules) {
  rules.add<decomposeUnary>();
  rules.add<decomposeBinary>();
  rules.add<decomposeMatmul>();
  rules.add<decomposeProduct>();
  rules.add<decomposeCast>();
  // These two have decompositions for real numbers, which would otherwise come first.
  rules.addFor<onEachPart, UnaryOp, BinaryOp>();
  rules.addFallback<onEachPart>();
}

void addComplexCleanups(Rules &rules) { rules.add<takePart>(); }

} // namespace lathe::nn
