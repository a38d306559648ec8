// Matrix products and linear algebra.
#include "Import/Einsum.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

/// beta * self + alpha * product. With a beta of 0, not even a NaN in self counts.
Values accumulate(Call &c, Value product) {
  const Expr scaled = Expr(c.b, product) * c.number("alpha", 1);
  const Expr own = c.x() * c.number("beta", 1);
  return uniformValue(c.number("beta", 1)) == 0 ? scaled : scaled + own;
}

Values lowerLinear(Call &c) {
  Builder &b = c.b;
  const Expr weights = c["weight"];
  Value product = b.matmul(withRank(b, c.x(), 2), withRank(b, weights, 2), false, true);
  if (rankOf(c.self()) == 1)
    product = b.squeeze(product, 0);
  return scaleAndShift({b, rankOf(weights) == 1 ? b.squeeze(product, -1) : product}, {},
                       c.optional("bias"));
}

Value tensorDot(Builder &b, Value x, Value y, Dims first, Dims second) {
  const Shape left = iota(0, rankOf(x));
  Shape right = iota(rankOf(x), rankOf(x) + rankOf(y));
  Shape kept = concatDims({left, right});
  for (const auto [i, j] : llvm::zip(first, second)) {
    const int64_t shared = resolveAxis(i, rankOf(x));
    // An axis of size 1 broadcasts.
    y = dimOf(x, i) == 1 && dimOf(y, j) != 1 ? b.reduce(Reduction::Sum, y, j, true) : y;
    x = dimOf(y, j) == 1 && dimOf(x, i) != 1 ? b.reduce(Reduction::Sum, x, i, true) : x;
    llvm::erase(kept, std::exchange(right[resolveAxis(j, rankOf(y))], shared));
    llvm::erase(kept, shared);
  }
  return contract(b, {{x, left}, {y, right}}, kept);
}

Values lowerKronecker(Call &c) {
  Builder &b = c.b;
  const int64_t rank = std::max(rankOf(c.self()), rankOf(c["other"]));
  Expr x(b, withRank(b, c.x(), rank));
  Expr y(b, withRank(b, c["other"], rank));
  for (int64_t axis = 0; axis < rank; ++axis) {
    x = x.expand(2 * axis + 1);
    y = y.expand(2 * axis);
  }
  return b.mergeAxes(x * y, Shape(rank, 2));
}

Values lowerCross(Call &c, int64_t usual) {
  const int64_t axis = c.integer("dim", usual);
  auto turned = [&](Expr x, Dims order) {
    return x.with(c.b.gather(x, c.b.ints(order), resolveAxis(axis, rankOf(x))));
  };
  return turned(c.x(), {1, 2, 0}) * turned(c["other"], {2, 0, 1}) -
         turned(c.x(), {2, 0, 1}) * turned(c["other"], {1, 2, 0});
}

Values lowerTrilinear(Call &c) {
  c.ignore({"unroll_dim"});
  auto spread = [&](StringRef name, StringRef axes) {
    Expr x = c[name];
    const Shape added = c.ints(axes);
    for (const int64_t axis : resolveAxes(added, rankOf(x) + std::ssize(added)))
      x = x.expand(axis);
    return x;
  };
  return (spread("i1", "expand1") * spread("i2", "expand2") * spread("i3", "expand3"))
      .sum(c.ints("sumdim"));
}

/// The signs of the singular vectors are free, so they could not be PyTorch's.
Values lowerSvd(Call &c) {
  c.ignore({"full_matrices", "compute_uv", "driver"});
  return {Value(), applyFormula(c.b, c.node, "Svd", c.x().value)[0]};
}

} // namespace

void addProductOps(Operators &rows) {
  for (const auto &[name, second] : std::initializer_list<std::pair<StringRef, StringRef>>{
           {"matmul linalg_matmul", "other"}, {"mm bmm", "mat2"}, {"mv", "vec"}, {"dot", "tensor"}})
    rows.add(name, [second](Call &c) -> Values { return multiplyMatrices(c.b, c.x(), c[second]); });
  rows.add("vdot", [](Call &c) -> Values {
    return multiplyMatrices(c.b, conjugate(c.b, c.x()), c["other"]);
  });
  rows.add("linear", lowerLinear);
  rows.add("addmm", [](Call &c) { return accumulate(c, c.b.matmul(c["mat1"], c["mat2"])); });
  rows.add("addmv",
           [](Call &c) { return accumulate(c, multiplyMatrices(c.b, c["mat"], c["vec"])); });
  rows.add("addr", [](Call &c) { return accumulate(c, c["vec1"].expand(1) * c["vec2"]); });
  rows.add("baddbmm", [](Call &c) { return accumulate(c, c.b.matmul(c["batch1"], c["batch2"])); });
  rows.add("addbmm", [](Call &c) {
    return accumulate(c, tensorDot(c.b, c["batch1"], c["batch2"], {0, 2}, {0, 1}));
  });
  rows.add("outer ger", [](Call &c) -> Values { return c.x().expand(1) * c["vec2"]; });
  rows.add("inner", [](Call &c) -> Values {
    const bool scales = rankOf(c.self()) == 0 || rankOf(c["other"]) == 0;
    return scales ? (c.x() * c["other"]).value : tensorDot(c.b, c.x(), c["other"], -1, -1);
  });
  rows.add("tensordot", [](Call &c) -> Values {
    return tensorDot(c.b, c.x(), c["other"], c.ints("dims_self"), c.ints("dims_other"));
  });
  rows.add("einsum", [](Call &c) -> Values {
    c.ignore({"path"});
    Values operands = c.tensors("tensors");
    for (Value &operand : operands)
      operand = c.b.cast(operand, c.working());
    return einsumOfMany(c.b, c.text("equation"), operands);
  });
  rows.add("bilinear", [](Call &c) -> Values {
    const Value product =
        einsumOfMany(c.b, "...i,oij,...j->...o", {c["input1"], c["weight"], c["input2"]});
    return scaleAndShift({c.b, product}, {}, c.optional("bias"));
  });
  rows.add("_trilinear", lowerTrilinear);
  rows.add("kron", lowerKronecker);
  rows.add("linalg_cross", [](Call &c) { return lowerCross(c, -1); });
  rows.add("cross", [](Call &c) {
    const Shape shape = shapeOf(c.self());
    return lowerCross(c, llvm::find(shape, 3) - shape.begin());
  });
  rows.add("inverse linalg_inv",
           [](Call &c) { return applyFormula(c.b, c.node, "MatrixInverse", c.x().value); });
  rows.add("linalg_inv_ex", [](Call &c) -> Values {
    c.ignore({"check_errors"});
    return applyFormula(c.b, c.node, "MatrixInverse", c.x().value)[0];
  });
  rows.add("det linalg_det _linalg_det",
           [](Call &c) { return applyFormula(c.b, c.node, "MatrixDeterminant", c.x().value); });
  rows.add("_linalg_svd linalg_svd", lowerSvd);
  rows.add("linalg_svdvals", [](Call &c) -> Values { return lowerSvd(c)[1]; });
}

} // namespace lathe::torch
