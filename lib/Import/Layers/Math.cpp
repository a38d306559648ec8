#include "Import/Layers/Math.h"

#include "Import/Einsum.h"
#include "Import/Formulas/Formula.h"
#include "Import/Layers/Axes.h"
#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace lathe::nn {

Values applyFormula(Builder &b, const Node &node, StringRef name, ValueRange operands) {
  Node other(node.op, operands, node.importer);
  return formulas().rows.at(name).lower(b, other);
}

Expr isNan(Expr x) { return x.apply(Binary::NotEqual, x); }

Expr truncate(Expr x) { return (x < 0).choose(x.apply(Unary::Ceil), floor(x)); }

Expr logAddExp(Expr x, Expr y) {
  // Two equal infinities have no difference.
  const Expr gap = equal(x, y).choose(0.0, abs(x - y));
  return max(x, y) + exp(-gap).apply(Unary::Log1p);
}

Expr scaledElu(Expr x, double alpha, double scale, double inputScale) {
  if (inputScale != 1)
    return (x > 0).choose(x, (x * inputScale).apply(Unary::Expm1) * alpha) * scale;
  const Expr plain = x.apply(Unary::Elu);
  return (alpha == 1 ? plain : plain.apply(Binary::Prelu, alpha)) * scale;
}

Expr mish(Expr x) { return x * x.apply(Unary::Softplus).apply(Unary::Tanh); }

Expr shiftBits(Expr x, Expr count, bool toLeft) {
  const DType dtype = dtypeOf(x.value);
  const Expr shifted = x.apply(toLeft ? Binary::ShiftLeft : Binary::ShiftRight, count);
  const Expr emptied = toLeft || isUnsigned(dtype) ? x.with(0.0) : -(x < 0).as(dtype);
  return ((count >= 0) & (count < 8.0 * static_cast<double>(sizeOf(dtype))))
      .choose(shifted, emptied);
}

Expr cosineWindow(Builder &b, Value length, bool isPeriodic, ArrayRef<double> terms) {
  const DType dtype = isConstant(length) ? DType::F64 : DType::F32;
  const Expr period = max(Expr(b, length).as(dtype) - (isPeriodic ? 0 : 1), 1);
  const Expr angles = upTo(b, length, dtype) * (2 * std::numbers::pi) / period;
  Expr sum = angles.with(0.0);
  for (auto [i, term] : llvm::enumerate(terms))
    sum = sum + cos(angles * static_cast<double>(i)) * (i % 2 == 0 ? term : -term);
  return sum.as(DType::F32);
}

Value multiplyMatrices(Builder &b, Value x, Value y) {
  Value product =
      b.matmul(rankOf(x) == 1 ? b.expandDims(x, 0) : x, rankOf(y) == 1 ? b.expandDims(y, 1) : y);
  if (rankOf(x) == 1)
    product = b.squeeze(product, -2);
  return rankOf(y) == 1 ? b.squeeze(product, -1) : product;
}

Value einsumOfMany(Builder &b, StringRef equation, ValueRange operands) {
  std::string text = equation.str();
  llvm::erase(text, ' ');
  auto [left, right] = StringRef(text).split("->");
  auto terms = llvm::to_vector_of<std::string>(llvm::split(left, ','));
  LATHE_REQUIRE(terms.size() == operands.size(), "the equation ", quote(equation),
                " does not suit ", counted(operands.size(), "operand"));
  std::string result = right.str();
  if (!equation.contains("->")) {
    llvm::copy_if(left, std::back_inserter(result),
                  [&](char label) { return llvm::isAlpha(label) && left.count(label) == 1; });
    llvm::sort(result);
    result.insert(0, left.contains("...") ? "..." : "");
  }
  Values pending(operands);
  while (terms.size() > 2) {
    const std::string pair = cat(terms[0], ",", terms[1]);
    const std::string later = llvm::join(ArrayRef(terms).drop_front(2), "") + result;
    std::string kept = StringRef(pair).contains("...") ? "..." : "";
    for (const char label : pair)
      if (llvm::isAlpha(label) && llvm::is_contained(later, label) &&
          !llvm::is_contained(kept, label))
        kept += label;
    pending[1] = einsum(b, cat(pair, "->", kept), {pending[0], pending[1]});
    terms[1] = kept;
    pending.erase(pending.begin());
    terms.erase(terms.begin());
  }
  return einsum(b, cat(llvm::join(terms, ","), "->", result), pending);
}

Expr softmaxAlong(Expr x, int64_t axis, bool isLog) {
  Builder &b = *x.b;
  return x.with(b.moveAxis(b.make<SoftmaxOp>(b.moveAxis(x, axis, -1), isLog), -1, axis));
}

Expr logSumExp(Expr x, Dims axes, bool keepDims) {
  Builder &b = *x.b;
  const Expr peak = x.with(b.reduce(Reduction::Max, x, axes, true));
  const Expr shift = x.with(b.select(isFinite(b, peak), peak, 0.0));
  const Expr total = log(exp(x - shift).sum(axes, true)) + shift;
  return keepDims ? total : x.with(b.squeeze(total, axes));
}

Expr meanOf(Expr x, Dims axes, bool keepDims) {
  return x.with(x.b->reduce(Reduction::Mean, x, axes, keepDims));
}

Expr varianceOf(Expr x, Dims axes, bool keepDims) {
  return meanOf(x.apply(Binary::SquaredDifference, meanOf(x, axes)), axes, keepDims);
}

Expr vectorNorm(Expr x, double order, Dims axes, bool keepDims) {
  if (order == 2 && !isComplex(dtypeOf(x.value)))
    return sqrt(x.apply(Unary::Square).sum(axes, keepDims));
  const Expr size = abs(x);
  if (order == 0)
    return size.apply(Binary::NotEqual, 0.0).as(dtypeOf(size.value)).sum(axes, keepDims);
  if (std::isinf(order))
    return x.with(x.b->reduce(order > 0 ? Reduction::Max : Reduction::Min, size, axes, keepDims));
  if (order == 1)
    return size.sum(axes, keepDims);
  return size.apply(Binary::Pow, order).sum(axes, keepDims).apply(Binary::Pow, 1 / order);
}

Expr scaleAndShift(Expr x, Value scale, Value shift) {
  const DType dtype = dtypeOf(x.value);
  const Expr scaled = scale ? x * x.with(scale).as(dtype) : x;
  return shift ? scaled + x.with(shift).as(dtype) : scaled;
}

Expr scaleChannels(Expr x, Value scale, Value shift) {
  auto spread = [&](Value vector) {
    return vector ? alongAxis(*x.b, vector, 1, rankOf(x)) : vector;
  };
  return scaleAndShift(x, spread(scale), spread(shift));
}

Expr normalize(Expr x, Dims axes, double epsilon) {
  return x.with(x.b->make<NormalizeOp>(x.value, x.b->ints(axes), epsilon));
}

Expr rmsNormalize(Expr x, Dims axes, double epsilon) {
  return x * (meanOf(x.apply(Unary::Square), axes) + epsilon).apply(Unary::Rsqrt);
}

Expr batchNorm(Expr x, Value mean, Value variance, double epsilon, Value scale, Value shift) {
  const DType dtype = dtypeOf(x.value);
  const Expr factor =
      scaleAndShift((x.with(variance).as(dtype) + epsilon).apply(Unary::Rsqrt), scale, {});
  return scaleChannels(x, factor, scaleAndShift(-x.with(mean).as(dtype), factor, shift));
}

Expr groupNormalize(Expr x, int64_t groups, double epsilon) {
  Builder &b = *x.b;
  LATHE_REQUIRE(groups > 0, "the number of groups must be positive");
  if (groups == dimOf(x, 1) && rankOf(x) > 2)
    return normalize(x, iota(2, rankOf(x)), epsilon);
  const Expr grouped =
      x.with(reshapeAxes(b, x, 1, 2, {groups, b.div(b.dim(x, 1), b.index(groups))}));
  return x.with(b.reshape(normalize(grouped, iota(2, rankOf(grouped)), epsilon), b.shape(x)));
}

Expr negativeLogLikelihood(Expr logs, Value target, Value weights, std::optional<int64_t> ignored,
                           LossReduction reduction) {
  Builder &b = *logs.b;
  const Expr classes(b, narrowInts(b, target));
  const Expr counts = ignored ? classes.apply(Binary::NotEqual, static_cast<double>(*ignored))
                              : equal(classes, classes);
  const Expr safe = counts.choose(classes, 0.0);
  const int64_t axis = rankOf(logs) == 1 ? 0 : 1;
  const Expr picked = logs.with(b.squeeze(takeAlong(b, logs, safe.expand(axis), axis), axis));
  const Expr weight = counts.choose(weights ? b.gather(weights, safe) : logs.with(1).value, 0.0);
  const Expr losses = counts.choose(-picked * weight, 0.0);
  if (reduction == LossReduction::None)
    return losses;
  const Shape all = iota(0, rankOf(losses));
  return reduction == LossReduction::Sum ? losses.sum(all) : losses.sum(all) / weight.sum(all);
}

} // namespace lathe::nn
