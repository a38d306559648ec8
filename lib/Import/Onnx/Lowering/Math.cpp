// Elementwise functions, reductions and products.
#include "Import/Layers/Math.h"

#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Import/Layers/Axes.h"
#include "Import/Lowerings.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

/// Exporters ask which sizes are -1, which none that comes from a shape is.
Values lowerEqual(Call &c) {
  const std::optional<Shape> wanted = constantInts(c[1]);
  SizeAnalysis analysis;
  const std::optional<Formulas> found =
      wanted && isShortIntegers(c[0]) && rankOf(c[1]) <= rankOf(c[0]) ? analysis.elements(c[0])
                                                                      : std::nullopt;
  Shape answers;
  for (size_t i = 0; found && rankOf(c[0]) <= 1 && i < found->size(); ++i) {
    if (wanted->size() != 1 && wanted->size() != found->size())
      break;
    const Formula &size = (*found)[i];
    const int64_t number = (*wanted)[i % wanted->size()];
    if (size.constant() || (number < 0 && analysis.isNonNegative(size)))
      answers.push_back(size.constant() == number);
  }
  if (!found || answers.empty() || answers.size() != found->size())
    return equal(c[0], c[1]);
  return c.b.constant(Tensor::ofInts(DType::I64, shapeOf(c[0]), answers).cast(DType::Bool));
}

/// Sizes that a constant chooses among stay known.
Values lowerWhere(Call &c) {
  if (!isConstant(c[0].value) || !isShortIntegers(c[1]) || !isShortIntegers(c[2]) ||
      rankOf(c[0]) != 1 || dimOf(c[0], 0) == 0 || shapeOf(c[0]) != shapeOf(c[1]) ||
      shapeOf(c[0]) != shapeOf(c[2]))
    return c[0].choose(c[1], c[2]);
  Values picked;
  for (const int64_t holds : constantValue(c[0]).toInts())
    picked.push_back(c.b.slice(c[holds ? 1 : 2], 0, std::ssize(picked), 1));
  return c.b.concat(picked, 0);
}

Values lowerPow(Call &c) {
  const DType dtype = dtypeOf(c[0].value);
  const DType working = isInteger(dtype) && isFloat(dtypeOf(c[1].value)) ? DType::F64 : dtype;
  return c[0].as(working).apply(Binary::Pow, c[1].as(working)).as(dtype);
}

Values lowerMod(Call &c) {
  if (c.flag("fmod"))
    return c[0].apply(Binary::Rem, c[1]);
  return c[0].apply(Binary::FloorMod, c[1]);
}

Values lowerClip(Call &c) {
  Expr x = c[0];
  for (auto [i, name, kind] : {std::tuple(1, "min", Binary::Max), {2, "max", Binary::Min}}) {
    if (c.optional(i))
      x = x.apply(kind, c.b.reshape(c[i], Dims()));
    else if (c.has(name))
      x = x.apply(kind, c.real(name));
  }
  return x;
}

Expr combineAll(Call &c, Binary kind) {
  Expr total = c[0];
  for (const Value next : c.inputsFrom(1))
    total = total.apply(kind, next);
  return total;
}

void addReduction(Operators &rows, StringRef name, std::function<Expr(Expr, Dims, bool)> reduce,
                  bool needsFloats = false) {
  rows.addWidened(name, [=](Call &c) -> Values {
    Shape axes = c.constantIntsIn("axes", 1);
    if (!c.flag("noop_with_empty_axes") && axes.empty())
      axes = iota(0, rankOf(c[0]));
    const DType dtype = dtypeOf(c[0].value);
    const Expr x = needsFloats && isInteger(dtype) ? c[0].as(DType::F64) : c[0];
    return reduce(x, resolveAxes(axes, rankOf(x)), c.flag("keepdims", true)).as(dtype);
  });
}

template <Reduction Kind>
Expr reduced(Expr x, Dims axes, bool keeps) {
  const bool isBool = dtypeOf(x.value) == DType::Bool;
  const Reduction ofBools = Kind == Reduction::Max ? Reduction::Any : Reduction::All;
  return x.with(x.b->reduce(isBool ? ofBools : Kind, x, axes, keeps));
}

template <Reduction Kind>
Values lowerArgReduction(Call &c) {
  Builder &b = c.b;
  const int64_t axis = resolveAxis(c.integer("axis", 0), rankOf(c[0]));
  const bool takesLast = c.flag("select_last_index");
  const Value x = takesLast ? b.make<ReverseOp>(c[0].value, b.ints(axis)) : c[0].value;
  Value found = b.make<ArgReduceOp>(x, b.index(axis), Kind, takesLast ? DType::I32 : DType::I64);
  if (takesLast)
    found = b.cast(b.sub(b.sub(b.dim(x, axis), 1), found), DType::I64);
  return c.flag("keepdims", true) ? b.expandDims(found, axis) : found;
}

/// Before opset 13, the axes from `axis` on count as one.
Expr alongSoftmaxAxis(Call &c, Expr x, int64_t version, function_ref<Expr(Expr, int64_t)> apply) {
  const int64_t axis = resolveAxis(c.integer("axis", version < 13 ? 1 : -1), rankOf(x));
  if (version >= 13 || axis == rankOf(x) - 1)
    return apply(x, axis);
  const Value rows = c.b.mergeAxes(x, {axis, rankOf(x) - axis});
  return x.with(c.b.reshape(apply(x.with(rows), 1), c.b.shape(x)));
}

Values lowerHardmax(Call &c) {
  return alongSoftmaxAxis(c, c[0], c.version(), [&](Expr x, int64_t axis) {
    const Expr best =
        x.with(c.b.make<ArgReduceOp>(x.value, c.b.index(axis), Reduction::Max, DType::I32));
    return equal(best.expand(axis), positionsAlong(c.b, x, axis)).as(dtypeOf(x.value));
  });
}

Scan scanOf(Call &c, double identity) {
  const Shape axis = c.constantIntsIn("axis", 1);
  LATHE_REQUIRE(axis.size() == 1, "its axis must be one number");
  return {resolveAxis(axis[0], rankOf(c[0])), identity, c.flag("exclusive"), c.flag("reverse")};
}

Values lowerLoss(Call &c, Expr logs) {
  constexpr std::array kKinds{LossReduction::Mean, LossReduction::Sum, LossReduction::None};
  const auto ignored =
      c.has("ignore_index") ? std::optional(c.integer("ignore_index")) : std::nullopt;
  return {negativeLogLikelihood(logs, c[1], c.optional(2), ignored,
                                kKinds[c.choice("reduction", {"mean", "sum", "none"})]),
          logs};
}

Value randomNumbers(Call &c, Distribution kind, Value like) {
  const auto seed =
      static_cast<int64_t>(std::bit_cast<uint32_t>(static_cast<float>(c.real("seed", 0))));
  const Value shape = like ? c.b.shape(like) : c.b.ints(c.ints("shape"));
  return RandomOp::create(c.b.ops, c.b.location, c.b.type({DType::F32, Fact(shape).ints()}), shape,
                          kind, seed, c.has("seed") ? 1 : 0);
}

template <Distribution Kind>
Values lowerRandom(Call &c) {
  const Value like = c.optional(0);
  const Expr x(c.b, randomNumbers(c, Kind, like));
  const Expr scaled = Kind == Distribution::Normal
                          ? x * c.real("scale", 1) + c.real("mean", 0)
                          : x * (c.real("high", 1) - c.real("low", 0)) + c.real("low", 0);
  return scaled.as(c.dtype("dtype", like ? dtypeOf(like) : DType::F32));
}

Expr gelu(Call &c, Expr x) {
  return x.apply(c.choice("approximate", {"none", "tanh"}) == 0 ? Unary::Gelu : Unary::GeluTanh);
}

Expr swish(Expr x, double alpha) {
  return alpha == 1 ? x.apply(Unary::Swish) : x * (x * alpha).apply(Unary::Logistic);
}

void addElementwiseOps(Operators &rows) {
  using enum Unary;
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Unary>>{{"Abs", Abs},
                                                          {"Neg", Neg},
                                                          {"Sign", Sign},
                                                          {"Floor", Floor},
                                                          {"Ceil", Ceil},
                                                          {"Round", Round},
                                                          {"Sqrt", Sqrt},
                                                          {"Exp", Exp},
                                                          {"Expm1", Expm1},
                                                          {"Log", Log},
                                                          {"Log1p", Log1p},
                                                          {"Sin", Sin},
                                                          {"Cos", Cos},
                                                          {"Tanh", Tanh},
                                                          {"Sigmoid", Logistic},
                                                          {"Erf", Erf},
                                                          {"Softplus", Softplus},
                                                          {"Softsign", Softsign},
                                                          {"Relu", Relu},
                                                          {"HardSwish", HardSwish},
                                                          {"Not BitwiseNot", Not},
                                                          {"com.microsoft.Gelu", Gelu}})
    rows.add(name, [kind](Call &c) -> Values { return c[0].apply(kind); });
  using enum Binary;
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, Binary>>{{"Add Sum", Add},
                                                           {"Sub", Sub},
                                                           {"Mul", Mul},
                                                           {"Div", Div},
                                                           {"Max", Max},
                                                           {"Min", Min},
                                                           {"And BitwiseAnd", And},
                                                           {"Or BitwiseOr", Or},
                                                           {"Xor BitwiseXor", Xor},
                                                           {"Less", Less},
                                                           {"LessOrEqual", LessEqual},
                                                           {"Greater", Greater},
                                                           {"GreaterOrEqual", GreaterEqual}})
    rows.add(name, [kind](Call &c) -> Values { return combineAll(c, kind); });
  for (const StringRef name :
       {"Tan", "Atan", "Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"})
    rows.add(name, [name](Call &c) { return applyFormula(c.b, c.node, name, c[0].value); });
  for (const StringRef name : {"LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"})
    rows.addWidened(name, [name](Call &c) -> Values {
      StringRef next = "alpha";
      return activate(c[0], name,
                      [&](double usual) { return c.real(std::exchange(next, "beta"), usual); });
    });
  rows.add("PRelu", [](Call &c) -> Values {
    // Before opset 7, a vector of slopes ran over the channels.
    const bool isPerChannel = c.version() < 7 && rankOf(c[1]) == 1 && rankOf(c[0]) > 1;
    return c[0].apply(Prelu, isPerChannel ? alongAxis(c.b, c[1], 1, rankOf(c[0])) : c[1].value);
  });
  rows.add("Equal", lowerEqual);
  rows.add("Where", lowerWhere);
  rows.addWidened("Pow", lowerPow);
  rows.add("Mod", lowerMod);
  rows.add("Clip", lowerClip);
  rows.addWidened("Mean", [](Call &c) -> Values {
    return combineAll(c, Add) / static_cast<double>(c.node.operands.size());
  });
  rows.add("Reciprocal", [](Call &c) -> Values { return 1 / c[0]; });
  rows.add("IsNaN", [](Call &c) -> Values { return isNan(c[0]); });
  rows.addWidened("IsInf", [](Call &c) -> Values {
    auto is = [&](StringRef name, double value) {
      return equal(c[0], c.flag(name, true) ? value : NAN);
    };
    return is("detect_positive", kInfinity) | is("detect_negative", -kInfinity);
  });
  rows.add("BitShift", [](Call &c) -> Values {
    return shiftBits(c[0], c[1], c.choice("direction", {"LEFT", "RIGHT"}) == 0);
  });
  rows.addWidened("Selu", [](Call &c) -> Values {
    return scaledElu(c[0], c.real("alpha", kSeluAlpha), c.real("gamma", kSeluScale));
  });
  rows.addWidened("Celu", [](Call &c) -> Values {
    return scaledElu(c[0], c.real("alpha", 1), 1, 1 / c.real("alpha", 1));
  });
  rows.addWidened("Mish", [](Call &c) -> Values { return mish(c[0]); });
  rows.add("Gelu", [](Call &c) -> Values { return gelu(c, c[0]); });
  rows.addWidened("GeGLU", [](Call &c) -> Values { return gelu(c, c[0]) * c[1]; });
  rows.addWidened("Swish", [](Call &c) -> Values { return swish(c[0], c.real("alpha", 1)); });
  rows.addWidened("SwiGLU",
                  [](Call &c) -> Values { return swish(c[0], c.real("alpha", 1)) * c[1]; });
  rows.addWidened("com.microsoft.QuickGelu",
                  [](Call &c) -> Values { return swish(c[0], c.real("alpha", 1.702F)); });
  rows.add("Shrink", [](Call &c) -> Values {
    const DType dtype = dtypeOf(c[0].value);
    const Expr x = isInteger(dtype) ? c[0].as(DType::F64) : c[0];
    const double bound = c.real("lambd", 0.5);
    const double bias = c.real("bias", 0);
    return (x < -bound).choose(x + bias, (x > bound).choose(x - bias, 0.0)).as(dtype);
  });
}

} // namespace

Expr activate(Expr x, StringRef name, function_ref<double(double)> next) {
  const std::string known = name.lower();
  if (const std::optional<Unary> kind = findKind<Unary>(known == "sigmoid" ? "logistic" : known);
      kind && kind != Unary::Elu)
    return x.apply(*kind);
  if (known == "elu")
    return scaledElu(x, next(1));
  if (known == "leakyrelu")
    return x.apply(Binary::Prelu, next(0.01F));
  if (known == "thresholdedrelu")
    return (x > next(1)).choose(x, 0.0);
  const double alpha = next(known == "hardsigmoid" ? 0.2F : 1);
  if (known == "hardsigmoid")
    // XNNPACK has no clamp to [0, 1], and the last factor often folds into a layer.
    return (x * (6 * alpha) + 6 * next(0.5)).apply(Unary::Relu6) * (1.0 / 6);
  if (known == "affine")
    return x * alpha + next(0);
  if (known == "clip")
    return clamp(x, alpha, next(kInfinity));
  LATHE_REQUIRE(known == "scaledtanh", "the activation ", quote(name), " is not supported");
  return (x * next(1)).apply(Unary::Tanh) * alpha;
}

Expr gemm(Call &c, Value x, Value y, Value bias) {
  const bool isVector = rankOf(x) == 1;
  const Value rows =
      c.b.matmul(withRank(c.b, x, 2), y, c.flag("transA") && !isVector, c.flag("transB"));
  const Expr product = Expr(c.b, isVector ? c.b.squeeze(rows, 0) : rows) * c.real("alpha", 1);
  const double beta = c.real("beta", 1);
  return bias && beta != 0 ? product + product.with(bias) * beta : product;
}

Expr softmax(Call &c, Expr x, int64_t version, bool isLog) {
  return alongSoftmaxAxis(c, x, version,
                          [&](Expr y, int64_t axis) { return softmaxAlong(y, axis, isLog); });
}

void addMathOps(Operators &rows) {
  addElementwiseOps(rows);
  addReduction(rows, "ReduceSum", reduced<Reduction::Sum>);
  addReduction(rows, "ReduceMean", reduced<Reduction::Mean>);
  addReduction(rows, "ReduceProd", reduced<Reduction::Prod>);
  addReduction(rows, "ReduceMax", reduced<Reduction::Max>);
  addReduction(rows, "ReduceMin", reduced<Reduction::Min>);
  addReduction(rows, "ReduceL1",
               [](Expr x, Dims axes, bool keeps) { return vectorNorm(x, 1, axes, keeps); });
  addReduction(
      rows, "ReduceL2", [](Expr x, Dims axes, bool keeps) { return vectorNorm(x, 2, axes, keeps); },
      true);
  addReduction(rows, "ReduceSumSquare",
               [](Expr x, Dims axes, bool keeps) { return (x * x).sum(axes, keeps); });
  addReduction(
      rows, "ReduceLogSum", [](Expr x, Dims axes, bool keeps) { return log(x.sum(axes, keeps)); },
      true);
  addReduction(rows, "ReduceLogSumExp", logSumExp, true);
  rows.add("ArgMax", lowerArgReduction<Reduction::Max>);
  rows.add("ArgMin", lowerArgReduction<Reduction::Min>);
  rows.addWidened("Softmax",
                  [](Call &c) -> Values { return softmax(c, c[0], c.version(), false); });
  rows.addWidened("LogSoftmax",
                  [](Call &c) -> Values { return softmax(c, c[0], c.version(), true); });
  rows.add("Hardmax", lowerHardmax);
  rows.addWidened("CumSum", [](Call &c) -> Values {
    const Scan how = scanOf(c, 0);
    return c.b.make<CumulativeSumOp>(c[0].value, c.b.index(how.axis), how.isExclusive,
                                     how.isBackward);
  });
  rows.addWidened("CumProd", [](Call &c) -> Values {
    return scan(c.b, c[0], scanOf(c, 1), [&](Value x, Value y) { return c.b.mul(x, y); });
  });
  rows.addWidened("LogCumSumExp", [](Call &c) -> Values {
    return scan(c.b, c[0], {c.integer("axis", 0), -kInfinity},
                [&](Value x, Value y) { return logAddExp({c.b, x}, {c.b, y}); });
  });
  rows.addWidened("NegativeLogLikelihoodLoss", [](Call &c) { return lowerLoss(c, c[0]); });
  rows.addWidened("SoftmaxCrossEntropyLoss",
                  [](Call &c) { return lowerLoss(c, softmaxAlong(c[0], 1, true)); });

  rows.addWidened("MatMul", [](Call &c) -> Values { return multiplyMatrices(c.b, c[0], c[1]); });
  rows.addWidened("Gemm", [](Call &c) -> Values { return gemm(c, c[0], c[1], c.optional(2)); });
  rows.addWidened("GroupedMatMul", [](Call &c) -> Values {
    Builder &b = c.b;
    const Value products =
        b.matmul(c[0].expand(1).expand(1), b.gather(c[1], c[2]), false, c.flag("transB"));
    return scaleAndShift({b, b.squeeze(products, 2)}, {},
                         c.optional(3) ? b.gather(c[3], c[2]) : Value());
  });
  rows.addWidened("Einsum", [](Call &c) -> Values {
    return einsumOfMany(c.b, c.text("equation"), c.inputsFrom(0));
  });
  rows.addWidened(
      "Det", [](Call &c) { return applyFormula(c.b, c.node, "MatrixDeterminant", c[0].value); });

  rows.add("RandomUniform RandomUniformLike", lowerRandom<Distribution::Uniform>);
  rows.add("RandomNormal RandomNormalLike", lowerRandom<Distribution::Normal>);
  rows.add("Bernoulli", [](Call &c) -> Values {
    const Expr drawn(c.b, randomNumbers(c, Distribution::Uniform, c[0]));
    return (drawn < c[0].as(DType::F32)).as(c.dtype("dtype", dtypeOf(c[0].value)));
  });
}

} // namespace lathe::onnx
