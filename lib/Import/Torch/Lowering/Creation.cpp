// Ops that make tensors, and conversions.
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Lowerings.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values filled(Call &c, Value shape, Value value) {
  return c.b.broadcastTo(c.b.cast(value, c.declared().dtype), shape);
}

/// The shape is an argument, or that of one.
Value shapeFor(Call &c) {
  c.ignore({"self", "stride", "physical_layout"});
  return c.has("size") ? c.shape("size") : c.b.shape(c.self());
}

Values lowerArange(Call &c) {
  Builder &b = c.b;
  const Spec result = c.declared();
  const std::array<StringRef, 3> names{"start", "end", "step"};
  auto isSize = [&](StringRef name) {
    return !c.has(name) || dtypeOf(c.tensor(name).value) == DType::I32 ||
           (isInteger(dtypeOf(c.tensor(name).value)) &&
            std::abs(uniformValue(c.tensor(name)).value_or(kInfinity)) < 1 << 30);
  };
  if (llvm::all_of(names, isSize))
    return rangeOf(b, c.size("start", 0), c.size("end"), c.size("step", 1));
  const bool isKnown = llvm::all_of(
      names, [&](StringRef name) { return !c.has(name) || isConstant(c.tensor(name).value); });
  const DType dtype = isKnown && !isInteger(result.dtype) ? DType::F64 : c.working();
  const Expr start = c.operand("start", dtype, 0);
  const Expr step = c.operand("step", dtype, 1);
  if (result.isStatic())
    return start + upTo(b, b.index(result.dim(0)), dtype) * step;
  return rangeOf(b, start, c.operand("end", dtype), step);
}

Expr evenlySpaced(Call &c) {
  const Value count = c.size("steps");
  const bool isKnown =
      isConstant(count) && isConstant(c.tensor("start").value) && isConstant(c.tensor("end").value);
  const DType dtype = isKnown || c.working() == DType::F64 ? DType::F64 : DType::F32;
  const Expr start = c.operand("start", dtype);
  const Expr end = c.operand("end", dtype);
  const Expr last = Expr(c.b, count).as(dtype) - 1;
  const Expr step = (end - start) / max(last, 1);
  const Expr places = upTo(c.b, count, dtype);
  // Each half counts from its own end, which so comes out exact.
  return (places * 2 <= last).choose(start + places * step, end - (last - places) * step);
}

template <Distribution Kind>
Expr random(Call &c) {
  return {c.b, draw(c.b, c.node, shapeFor(c), Kind)};
}

template <bool IsUpper>
Values lowerTriangleIndices(Call &c) {
  const Value ones =
      c.b.fill(sizes(c.b, {c.size("row").value, c.size("col").value}), DType::I32, 1);
  return c.b.transpose(c.b.make<NonzeroOp>(triangle(c.b, ones, c.size("offset", 0), IsUpper)),
                       {1, 0});
}

Values lowerWindow(Call &c, ArrayRef<double> terms) {
  const Expr length = c.size("window_length");
  return equal(length, 1).choose(1, cosineWindow(c.b, length, c.flag("periodic", true), terms));
}

} // namespace

void addCreationOps(Operators &rows) {
  rows.add("zeros zeros_like new_zeros zero empty empty_like new_empty empty_strided "
           "empty_permuted new_empty_strided",
           [](Call &c) { return filled(c, shapeFor(c), c.b.index(0)); });
  rows.add("ones ones_like new_ones", [](Call &c) { return filled(c, shapeFor(c), c.b.index(1)); });
  rows.add("full full_like new_full",
           [](Call &c) { return filled(c, shapeFor(c), c["fill_value"]); });
  rows.add("fill", [](Call &c) { return filled(c, shapeFor(c), c["value"]); });
  rows.add("copy", [](Call &c) {
    Value source = c.tensor("src");
    while (rankOf(source) > rankOf(c.self()))
      source = c.b.squeeze(source, 0);
    return filled(c, shapeFor(c), source);
  });
  rows.add("scalar_tensor", [](Call &c) -> Values { return c["s"]; });
  rows.add("to _to_copy type_as clone contiguous alias detach lift_fresh positive resolve_conj "
           "resolve_neg "
           "prims::convert_element_type",
           [](Call &c) -> Values {
             c.ignore({"other"});
             return c.self();
           });
  rows.add("arange", lowerArange);
  rows.add("linspace", [](Call &c) -> Values { return evenlySpaced(c); });
  rows.add("logspace", [](Call &c) -> Values {
    const Expr exponents = evenlySpaced(c);
    return exponents.with(c.real("base", 10)).apply(Binary::Pow, exponents);
  });
  rows.add("eye", [](Call &c) -> Values {
    return equal(upTo(c.b, c.size("n")).expand(1), upTo(c.b, c.size(c.has("m") ? "m" : "n")));
  });
  rows.add("one_hot", [](Call &c) -> Values {
    const Value count = c.integer("num_classes", -1) < 0 ? segmentCount(c.b, c.self())
                                                         : c.size("num_classes").value;
    return equal(c.self().as(DType::I32).expand(-1), upTo(c.b, count));
  });
  rows.add("tril_indices", lowerTriangleIndices<false>);
  rows.add("triu_indices", lowerTriangleIndices<true>);
  rows.add("hann_window", [](Call &c) { return lowerWindow(c, {0.5, 0.5}); });
  rows.add("hamming_window",
           [](Call &c) { return lowerWindow(c, {c.real("alpha", 0.54), c.real("beta", 0.46)}); });
  rows.add("blackman_window", [](Call &c) { return lowerWindow(c, {0.42, 0.5, 0.08}); });
  rows.add("rand rand_like", [](Call &c) -> Values { return random<Distribution::Uniform>(c); });
  rows.add("randn randn_like", [](Call &c) -> Values { return random<Distribution::Normal>(c); });
}

} // namespace lathe::torch
