// Constants, casts, and ops that only rearrange.
#include "Dialect/NN/Analysis/Dependence.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Import/Layers/Axes.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

Values lowerConstant(Call &c) {
  for (const StringRef name : {"value", "sparse_value"})
    if (c.has(name))
      return c.b.constant(c.node.attribute<mlir::ElementsAttr>(name));
  if (c.has("value_int"))
    return c.b.constant(Tensor::ofInts(DType::I64, {}, c.integer("value_int")));
  if (c.has("value_float"))
    return c.b.constant(Tensor::ofDoubles(DType::F32, {}, c.real("value_float")));
  if (c.has("value_string"))
    return c.b.constant(Tensor::ofStrings({}, {c.text("value_string").str()}));
  if (const Shape ints = c.ints("value_ints"); c.has("value_ints"))
    return c.b.constant(Tensor::ofInts(DType::I64, std::ssize(ints), ints));
  if (const auto texts = c.texts("value_strings"); c.has("value_strings"))
    return c.b.constant(Tensor::ofStrings(std::ssize(texts), {texts.begin(), texts.end()}));
  const auto reals = llvm::to_vector_of<double>(c.reals("value_floats"));
  return c.b.constant(Tensor::ofDoubles(DType::F32, std::ssize(reals), reals));
}

Value convert(Call &c, DType to) {
  LATHE_REQUIRE((to == DType::String) == (dtypeOf(c[0].value) == DType::String),
                "casts between numbers and strings are not supported");
  return c.b.cast(c[0], to);
}

/// A 0 stands for the input's size.
Values lowerReshape(Call &c) {
  Builder &b = c.b;
  const Value shape = narrowInts(b, c[1]);
  const std::optional<Shape> known = Fact(shape).ints();
  if (c.flag("allowzero") || !known)
    return b.reshape(c[0], shape);
  const bool isData = !isStatic(*known) && dependsOnInput(shape, Through::Elements);
  if (!isData && !llvm::is_contained(*known, 0))
    return b.reshape(c[0], shape);
  SmallVector<Size> parts;
  for (auto [index, size] : llvm::enumerate(*known)) {
    const auto i = static_cast<int64_t>(index);
    Value part = size == 0 ? b.dim(c[0], i) : elementOf(b, shape, i);
    if (size == kDynamic && isData && i < rankOf(c[0]))
      part = b.select(b.equal(part, 0.0), b.dim(c[0], i), part);
    parts.push_back(part);
  }
  return b.reshape(c[0], sizes(b, parts));
}

/// Either side may have the size 1.
Values lowerExpand(Call &c) {
  Builder &b = c.b;
  const Value shape = narrowInts(b, c[1]);
  LATHE_REQUIRE(dimOf(shape, 0) != kDynamic, "the rank of its result must be known");
  const Value x = withRank(b, c[0], dimOf(shape, 0));
  const int64_t added = rankOf(x) - dimOf(shape, 0);
  SizeAnalysis analysis;
  const std::optional<Formulas> asked = analysis.elements(shape);
  SmallVector<Size> parts{sizesOf(b, x, 0, added)};
  for (int64_t axis = added; axis < rankOf(x); ++axis) {
    const Value own = b.dim(x, axis);
    const Value other = elementOf(b, shape, axis - added);
    if (dimOf(x, axis) == 1)
      parts.push_back(other);
    else if (dimOf(x, axis) != kDynamic ||
             (asked && (*asked)[axis - added] == analysis.dim(x, axis)))
      parts.push_back(own);
    else if (const std::optional<double> size = uniformValue(other))
      parts.push_back(*size == 1 ? own : other);
    else
      parts.push_back(b.select(b.equal(other, 1), own, other));
  }
  return b.broadcastTo(x, sizes(b, parts));
}

Values lowerShape(Call &c) {
  const SliceRange range(rankOf(c[0]), c.integer("start", 0), c.integer("end", INT32_MAX), 1);
  return c.b.cast(sizesOf(c.b, c[0], range.first, range.first + range.count), DType::I64);
}

Values lowerSqueeze(Call &c) {
  Shape axes = c.constantIntsIn("axes", 1);
  if (axes.empty()) {
    axes = llvm::filter_to_vector<6>(iota(0, rankOf(c[0])),
                                     [&](int64_t axis) { return dimOf(c[0], axis) == 1; });
    LATHE_REQUIRE(isStatic(shapeOf(c[0])), "without axes, the sizes of its input must be known");
  }
  return c.b.squeeze(c[0], resolveAxes(axes, rankOf(c[0])));
}

Values lowerUnsqueeze(Call &c) {
  const Shape axes = c.constantIntsIn("axes", 1);
  Expr x = c[0];
  for (const int64_t axis : resolveAxes(axes, rankOf(x) + std::ssize(axes)))
    x = x.expand(axis);
  return x;
}

Values lowerSplit(Call &c) {
  Builder &b = c.b;
  const int64_t axis = resolveAxis(c.integer("axis", 0), rankOf(c[0]));
  Value lengths = c.intsIn("split", 1);
  const int64_t count = c.integer("num_outputs", static_cast<int64_t>(c.outputs()));
  LATHE_REQUIRE(count == c.outputs(), "it has ", c.outputs(), " outputs, not ", count);
  if (const int64_t size = dimOf(c[0], axis);
      !lengths && c.version() >= 18 && (size == kDynamic || size % count != 0)) {
    const auto parts = static_cast<double>(count);
    const Expr whole(b, b.dim(c[0], axis));
    const Expr each = (whole + (parts - 1)) / parts;
    SmallVector<Size> all;
    for (int64_t i = 0; i < count; ++i)
      all.push_back(clamp(whole - each * static_cast<double>(i), 0.0, each).value);
    lengths = sizes(b, all);
  }
  return b.makeSeveral<SplitOp>(count, c[0].value, lengths, axis);
}

/// The axes in an attribute or an input; by default the first `count`.
Shape axesOf(Call &c, size_t index, int64_t count) {
  LATHE_REQUIRE(count != kDynamic, "the number of its axes must be known");
  Shape axes = c.constantIntsIn("axes", index);
  for (int64_t &axis : axes)
    axis = resolveAxis(axis, rankOf(c[0]));
  LATHE_REQUIRE(axes.empty() ? count <= rankOf(c[0]) : axes.size() == count,
                "it has the wrong number of axes");
  return axes.empty() ? iota(0, count) : axes;
}

Values lowerSlice(Call &c) {
  Builder &b = c.b;
  const std::array given{c.intsIn("starts", 1), c.intsIn("ends", 2), c.intsIn("steps", 4)};
  LATHE_REQUIRE(given[0] && given[1], "it has no starts or no ends");
  const Shape axes = axesOf(c, 3, dimOf(given[0], 0));
  Values bounds;
  for (auto [list, usual] : llvm::zip(given, Shape{0, INT32_MAX, 1})) {
    SmallVector<Size> all(rankOf(c[0]), usual);
    for (int64_t i = 0; list && i < std::ssize(axes); ++i)
      all[axes[i]] = b.slice(list, 0, i, 1);
    bounds.push_back(sizes(b, all));
  }
  return b.make<StridedSliceOp>(c[0].value, bounds[0], bounds[1], bounds[2]);
}

Values lowerPad(Call &c) {
  Builder &b = c.b;
  const Value pads = c.intsIn("pads", 1);
  LATHE_REQUIRE(pads && dimOf(pads, 0) != kDynamic, "the number of its pads must be known");
  const Shape axes = axesOf(c, 3, dimOf(pads, 0) / 2);
  SmallVector<Size> amounts(2 * rankOf(c[0]), 0);
  for (int64_t i = 0; i < 2 * std::ssize(axes); ++i)
    amounts[2 * axes[i % axes.size()] + i / axes.size()] = b.slice(pads, 0, i, 1);
  const auto mode = static_cast<PadMode>(c.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const double usual = c.real("value", 0);
  const Value value =
      c.optional(2) && elementCount(shapeOf(c[2])) != 0 ? b.reshape(c[2], Dims()) : Value();
  return padOrCrop(b, c[0], sizes(b, amounts), mode, value ? Term(value) : Term(usual));
}

Values lowerCenterCropPad(Call &c) {
  Builder &b = c.b;
  const Value shape = narrowInts(b, c[1]);
  SmallVector<Size> amounts(2 * rankOf(c[0]), 0);
  for (int64_t i = 0; const int64_t axis : axesOf(c, 2, dimOf(shape, 0))) {
    const Expr change(b, b.sub(elementOf(b, shape, i++), b.dim(c[0], axis)));
    amounts[2 * axis] = (change / 2).value;
    amounts[2 * axis + 1] = (change - change / 2).value;
  }
  return padOrCrop(b, c[0], sizes(b, amounts));
}

Values lowerDropout(Call &c) {
  const bool dropsNothing = c.optional(1) && uniformValue(c[1]) == 0;
  c.has("ratio");
  c.has("seed");
  LATHE_REQUIRE(!c.optional(2) || uniformValue(c[2]) == 0 || dropsNothing,
                "it drops at random, as in training; export the model for inference");
  return {c[0], c.b.fill(c.b.shape(c[0]), c.version() < 10 ? dtypeOf(c[0].value) : DType::Bool, 1)};
}

} // namespace

void addShapeOps(Operators &rows) {
  rows.add("Constant", lowerConstant);
  rows.add("ConstantOfShape", [](Call &c) -> Values {
    const Value value = c.has("value") ? c.b.constant(c.node.attribute<mlir::ElementsAttr>("value"))
                                       : c.b.scalar(DType::F32, 0);
    return c.b.broadcastTo(c.b.reshape(value, Dims()), narrowInts(c.b, c[0]));
  });
  rows.add("Identity", [](Call &c) -> Values { return c.optional(0); });
  rows.add("Dropout", lowerDropout);
  rows.add("Cast", [](Call &c) -> Values { return convert(c, c.dtype("to")); });
  rows.add("CastLike", [](Call &c) -> Values { return convert(c, dtypeOf(c[1].value)); });
  rows.add("BitCast", [](Call &c) -> Values { return bitcast(c.b, c[0], c.dtype("to")); });
  rows.add("Shape", lowerShape);
  rows.add("Size", [](Call &c) -> Values { return c.b.cast(countOf(c.b, c[0]), DType::I64); });
  rows.add("Reshape", lowerReshape);
  rows.add("Expand", lowerExpand);
  rows.add("Squeeze", lowerSqueeze);
  rows.add("Unsqueeze", lowerUnsqueeze);
  rows.add("Flatten", [](Call &c) -> Values {
    const int64_t rank = rankOf(c[0]);
    const int64_t axis =
        c.integer("axis", 1) == rank ? rank : resolveAxis(c.integer("axis", 1), rank);
    return c.b.mergeAxes(c[0], {axis, rank - axis});
  });
  rows.add("Transpose", [](Call &c) -> Values {
    const Shape order = c.ints("perm");
    return c.b.transpose(c[0], order.empty() ? Shape(llvm::reverse(iota(0, rankOf(c[0])))) : order);
  });
  rows.add("Concat", [](Call &c) -> Values {
    return c.b.concat(c.inputsFrom(0), resolveAxis(c.integer("axis"), rankOf(c[0])));
  });
  rows.add("Split", lowerSplit);
  rows.add("Slice", lowerSlice);
  rows.add("Pad", lowerPad);
  rows.add("CenterCropPad", lowerCenterCropPad);
  rows.add("Tile",
           [](Call &c) -> Values { return c.b.make<TileOp>(c[0].value, narrowInts(c.b, c[1])); });
  rows.addWidened("Range", [](Call &c) -> Values {
    auto scalar = [&](size_t i) { return c.b.reshape(c[i], Dims()); };
    return rangeOf(c.b, scalar(0), scalar(1), scalar(2));
  });
}

} // namespace lathe::onnx
