// A composite means what its decomposition does. Its name may tell of a shorter way to say that.
#include "Import/Layers/Attention.h"
#include "Import/Lowerings.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "Target/StableHLO/Lowering/Raising.h"
#include "Target/StableHLO/StableHLO.h"

#include <random>

namespace lathe::hlo {
namespace {

using namespace nn;

/// With dynamic sizes, JAX passes those as scalars before the real operands.
Values withoutSizes(const Node &n) {
  return ValueRange(ArrayRef<Value>(n.operands).drop_while([](Value operand) {
    return operand && specOf(operand).shape == Shape() && isInteger(dtypeOf(operand));
  }));
}

template <Interpolation Kind>
Values buildResize(Builder &b, Node &n) {
  const int64_t channels = n.flag("is_nchw_op") ? 1 : -1;
  const Shape size = staticShapeOf(n.op->getResult(0));
  LATHE_REQUIRE(size.size() == 4, "it needs images");
  const bool aligns = n.flag("align_corners");
  const Value resized =
      b.make<ResizeOp>(b.moveAxis(n[0], channels, -1),
                       b.ints(Dims(size).slice(channels == 1 ? 2 : 1, 2)), Kind, aligns, !aligns);
  return b.moveAxis(resized, -1, channels);
}

/// (queries, keys, values) as [batch, length, heads, width], and perhaps a mask.
Values buildAttention(Builder &b, Node &n) {
  auto swapped = [&](Value x) { return b.transpose(x, {0, 2, 1, 3}); };
  Attention attention{swapped(n[0]), swapped(n[1]), swapped(n[2])};
  if (n.optional(3))
    attention.addMask(b, n[3]);
  if (n.op->hasAttr("scale"))
    attention.scale = n.real("scale");
  attention.softCap = n.real("logit_cap", 0);
  return swapped(attend(b, attention).output);
}

/// (x, gains)
Values buildRmsNorm(Builder &b, Node &n) {
  const Expr x(b, n[0]);
  const Expr mean(b, b.reduce(Reduction::Mean, x.apply(Unary::Square), -1, true));
  return b.mul(x * (mean + n.real("epsilon")).apply(Unary::Rsqrt), n[1]);
}

Values buildGelu(Builder &b, Node &n) {
  const Attribute how = n.op->getAttr("approximate");
  const bool isExact =
      !how || how == b.ops.getStringAttr("none") || how == b.ops.getBoolAttr(false);
  return b.unary(isExact ? Unary::Gelu : Unary::GeluTanh, n[0]);
}

/// The forms that the names of LiteRT's composites stand for.
Lowering findNamedForm(StringRef name) {
  static const Lowerings forms{
      {"odml.embedding_lookup", [](Builder &b, Node &n) -> Values { return b.gather(n[1], n[0]); }},
      {"odml.rms_norm", buildRmsNorm},
      {"odml.scaled_dot_product_attention", buildAttention},
      {"odml.softmax", [](Builder &b, Node &n) -> Values { return b.make<SoftmaxOp>(n[0]); }},
      {"odml.upsample_bilinear2d", buildResize<Interpolation::Bilinear>},
      {"tfl.resize_nearest_neighbor", buildResize<Interpolation::Nearest>},
      {"aten.hardswish.default", lowerUnary<Unary::HardSwish>},
  };
  return name == "aten.gelu.default" || name.ends_with(".gelu") ? buildGelu : forms.lookup(name);
}

/// Normal numbers times `spread`; for integers, rows of the last operand.
Tensor sampleFor(const Node &n, Value operand, double spread, std::mt19937 &random) {
  constexpr int64_t kTriedSize = 5;
  Shape shape(shapeOf(operand));
  llvm::replace(shape, kDynamic, kTriedSize);
  const DType dtype = dtypeOf(operand);
  if (!llvm::is_contained(withoutSizes(n), operand))
    return Tensor::ofInts(dtype, {}, kTriedSize);
  const int64_t limit = dtype == DType::Bool ? 8 : dimOf(n.operands.back(), 0);
  std::normal_distribution<double> normal(0, spread);
  std::vector<double> numbers(elementCount(shape));
  for (double &number : numbers)
    number = isFloat(dtype) ? normal(random)
                            : static_cast<double>(random() % std::max<int64_t>(limit, 1));
  return Tensor::ofDoubles(dtype, shape, numbers);
}

/// Whether the two agree on small, ordinary and large operands, which show an epsilon and a cap.
bool agree(const Node &n, Value named, Value decomposed) {
  constexpr size_t kMostOps = 1000;
  if (named.getType() != decomposed.getType() || !isFloat(dtypeOf(named)))
    return false;
  std::mt19937 random(n.operands.size());
  return llvm::all_of(std::array{1e-3, 1.0, 4.0}, [&](double spread) {
    Samples known;
    for (const Value operand : n.operands)
      if (!isConstant(operand))
        known[operand] = sampleFor(n, operand, spread, random);
    const Tensor wanted = evaluateOn(decomposed, known, kMostOps);
    const Tensor found = evaluateOn(named, known, 2 * kMostOps);
    if (!wanted || !found)
      return false;
    const std::vector<double> numbers = wanted.toDoubles();
    double largest = 0;
    for (const double number : numbers)
      largest = std::max(largest, std::abs(number));
    return llvm::equal(found.toDoubles(), numbers,
                       [&](double x, double y) { return std::abs(x - y) <= 5e-5 * largest; });
  });
}

/// The named form if it gives the decomposition's values. Anyone can give a composite any name.
Values preferNamedForm(Builder &b, Node &n, Lowering form, const Values &decomposed) try {
  Node data(n.op, withoutSizes(n), n.importer);
  const Values named = form(b, data);
  return decomposed.size() == 1 && agree(n, named[0], decomposed[0]) ? named : decomposed;
} catch (const Error &) {
  return decomposed;
}

Values lowerComposite(Builder &b, Node &n) {
  StringRef name = n.text("word0", "");
  // StableHLO has no generator with a seed and a state, so these decompose into a placeholder.
  if (name == "odml.random_uniform" || name == "odml.random_standard_normal")
    return draw(b, n, n[n.operands.size() - 1],
                name == "odml.random_uniform" ? Distribution::Uniform : Distribution::Normal,
                declared(n).dtype);
  if (const Lowering row =
          name.consume_front("chlo.") && name != "composite" ? rowFor(name) : nullptr)
    return row(b, n);
  const Values decomposed = call(b, n, "decomposition", n.operands);
  const Lowering form = findNamedForm(name);
  return form && n.op->getNumResults() == 1 ? preferNamedForm(b, n, form, decomposed) : decomposed;
}

} // namespace

/// JAX computes these in float64 even for float32, which a target without it would refuse.
Lowering findJaxFunction(mlir::func::CallOp call) {
  const StringRef name = call.getCallee().rtrim("_0123456789");
  if ((name != "lgamma_impl" && name != "digamma_impl") || call.getNumResults() != 1 ||
      call.getNumOperands() == 0 || call->getOperands().back().getType() != call.getType(0))
    return nullptr;
  return [](Builder &b, Node &n) {
    const bool isLgamma = cast<mlir::func::CallOp>(n.op).getCallee().starts_with("lgamma");
    return formula(b, n, isLgamma ? "Lgamma" : "Digamma", n[n.operands.size() - 1]);
  };
}

std::optional<Composite> asComposite(const Node &node) {
  if (node.op->getName().stripDialect() != "composite" ||
      node.text("word0", "").starts_with("chlo."))
    return std::nullopt;
  auto attributes = node.op->getAttrOfType<mlir::DictionaryAttr>("composite_attributes");
  return Composite{node.text("word0"),
                   attributes ? attributes : mlir::DictionaryAttr::get(node.op->getContext()),
                   lowerComposite};
}

void addComposites(Lowerings &rows) { rows["composite"] = lowerComposite; }

} // namespace lathe::hlo
