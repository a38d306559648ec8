#include "Import/Einsum.h"

#include "Dialect/NN/IR/ShapeOps.h"

namespace lathe::nn {
namespace {

using llvm::is_contained;

int64_t axisOf(const Labelled &x, int64_t label) {
  const auto *found = llvm::find(x.labels, label);
  LATHE_REQUIRE(found != x.labels.end(), "the result has a label that no operand has");
  return found - x.labels.begin();
}

Shape axesOf(const Labelled &x, Dims labels) {
  return llvm::map_to_vector<6>(labels, [&](int64_t label) { return axisOf(x, label); });
}

template <typename Predicate>
Shape labelsWhere(Dims labels, Predicate predicate) {
  return llvm::filter_to_vector<6>(labels, predicate);
}

/// Keeps the diagonal of each repeated label.
void takeDiagonals(Builder &b, Labelled &x) {
  for (auto axis = static_cast<int64_t>(x.labels.size()); axis-- > 0;) {
    const int64_t first = axisOf(x, x.labels[axis]);
    if (first == axis)
      continue;
    const Value places = b.make<RangeOp>(b.index(0), b.dim(x.value, axis), b.index(1));
    const Value paired = b.moveAxis(b.moveAxis(x.value, axis, 0), first + 1, 0);
    x.value = b.moveAxis(b.gather(paired, places, 1, 1), 0, first);
    x.labels.erase(x.labels.begin() + axis);
  }
}

void sumOutOthers(Builder &b, Labelled &x, Dims needed) {
  const Shape dropped = labelsWhere(x.labels, [&](int64_t l) { return !is_contained(needed, l); });
  x.value = b.reduce(Reduction::Sum, x.value, axesOf(x, dropped));
  llvm::erase_if(x.labels, [&](int64_t label) { return is_contained(dropped, label); });
}

/// `x` as [batch..., rows, columns], or with the last two swapped (and true) if that needs no
/// change of its innermost axis.
std::pair<Value, bool> asMatrices(Builder &b, const Labelled &x, Dims batch, Dims rows,
                                  Dims columns) {
  const bool swapped = !rows.empty() && !columns.empty() && x.labels.back() == rows.back();
  if (swapped)
    std::swap(rows, columns);
  Shape counts(batch.size(), 1);
  counts.append({static_cast<int64_t>(rows.size()), static_cast<int64_t>(columns.size())});
  const Value ordered = b.transpose(x.value, axesOf(x, concatDims({batch, rows, columns})));
  return {b.mergeAxes(ordered, counts), swapped};
}

Labelled multiply(Builder &b, const Labelled &x, const Labelled &y, Dims result) {
  auto inX = [&](int64_t label) { return is_contained(x.labels, label); };
  auto inY = [&](int64_t label) { return is_contained(y.labels, label); };
  const Shape batch = labelsWhere(result, [&](int64_t l) { return inX(l) && inY(l); });
  const Shape rows = labelsWhere(x.labels, std::not_fn(inY));
  const Shape columns = labelsWhere(y.labels, std::not_fn(inX));
  const Shape summed = labelsWhere(y.labels, [&](int64_t l) { return !is_contained(result, l); });

  const auto [left, flipsLeft] = asMatrices(b, x, batch, rows, summed);
  const auto [right, flipsRight] = asMatrices(b, y, batch, summed, columns);
  Value product = b.matmul(left, right, flipsLeft, flipsRight);
  if (rows.size() != 1 || columns.size() != 1)
    product = b.reshape(
        product, b.concat({b.dims(product, iota(0, static_cast<int64_t>(batch.size()))),
                           b.dims(x.value, axesOf(x, rows)), b.dims(y.value, axesOf(y, columns))},
                          0));
  return {product, concatDims({batch, rows, columns})};
}

/// Letters label themselves. The axes under "..." get -n to -1, so that they align at the right.
Shape parseLabels(StringRef term, int64_t ellipsisRank) {
  const auto [before, after] = term.split("...");
  Shape labels(before.bytes_begin(), before.bytes_end());
  if (term.contains("..."))
    llvm::append_range(labels, iota(-ellipsisRank, 0));
  labels.append(after.bytes_begin(), after.bytes_end());
  return labels;
}

} // namespace

Value contract(Builder &b, ArrayRef<Labelled> operands, Dims result) {
  LATHE_REQUIRE(operands.size() == 1 || operands.size() == 2, "expected one or two operands");
  SmallVector<Labelled, 2> terms(operands);
  for (Labelled &term : terms)
    takeDiagonals(b, term);
  if (terms.size() == 2) {
    sumOutOthers(b, terms[0], concatDims({result, terms[1].labels}));
    sumOutOthers(b, terms[1], concatDims({result, terms[0].labels}));
    terms[0] = multiply(b, terms[0], terms[1], result);
  }
  sumOutOthers(b, terms[0], result);
  LATHE_REQUIRE(terms[0].labels.size() == result.size(), "the result's labels ",
                "repeat, or are missing from the operands");
  return b.transpose(terms[0].value, axesOf(terms[0], result));
}

Value einsum(Builder &b, StringRef equation, ValueRange operands) {
  std::string compact = equation.str();
  std::erase(compact, ' ');
  const auto [inputs, output] = StringRef(compact).split("->");
  SmallVector<StringRef, 2> terms;
  inputs.split(terms, ',');
  LATHE_REQUIRE(equation.contains("->") && terms.size() == operands.size(), "the equation ",
                quote(equation), " does not suit ", counted(operands.size(), "operand"));
  SmallVector<Labelled, 2> labelled;
  int64_t widestEllipsis = 0;
  for (auto [term, operand] : llvm::zip(terms, operands)) {
    const int64_t spare = rankOf(operand) - static_cast<int64_t>(parseLabels(term, 0).size());
    labelled.push_back({operand, parseLabels(term, spare)});
    LATHE_REQUIRE(labelled.back().labels.size() == rankOf(operand), "the labels ", quote(term),
                  " do not suit ", specOf(operand));
    widestEllipsis = std::max(widestEllipsis, spare);
  }
  return contract(b, labelled, parseLabels(output, widestEllipsis));
}

} // namespace lathe::nn
