// Reductions, products and sliding windows.
#include "Kernels/Reduce.h"
#include "Kernels/Window.h"
#include "Target/StableHLO/Export/OpEmitter.h"

namespace lathe::hlo {
namespace {

using namespace nn;
using S = HloAttribute;

const HloAttribute kDefaultPrecision{"precision_config", S::Kind::NoList};

Shape amountsOf(const kernels::Window &window) {
  Shape amounts;
  for (const kernels::WindowAxis &axis : window.realAxes())
    amounts.append({axis.padBefore, axis.padAfter});
  return amounts;
}

template <typename Op>
kernels::Window windowOver(Op op, const HloType &image) {
  return {kernels::spatial(image.dims()), kernels::spatial(shapeOf(op.getWeights())),
          op.getStrides(), op.getDilations(), op.getPadding()};
}

} // namespace

HloValue OpEmitter::identity(Reduction kind) const {
  return e.constant(kernels::identityOf(kind, in[0].spec.dtype));
}

HloValue OpEmitter::slide(const HloValue &x, Reduction kind, Dims kernelSize, Dims strides,
                          Dims amounts) const {
  const Shape ones(kernelSize.size(), 1);
  return e.one("reduce_window", {x, identity(kind)}, out,
               {S::integers("window_dimensions", kernelSize),
                S::integers("window_strides", strides), S::pairs("padding", amounts),
                S::integers("base_dilations", ones), S::integers("window_dilations", ones)},
               e.combiner(nameOf(kind), out.spec.dtype));
}

HloValue OpEmitter::operator()(ReduceOp op) const {
  const Shape axes = resolveAxes(knownInts(op.getAxes()), in[0].rank());
  if (worksOnSizes()) {
    HloValues totals(elementCount(out.dims()));
    const Shape units = stridesOf(in[0].dims());
    for (int64_t i = 0; const HloValue &element : e.elements(in[0])) {
      int64_t place = 0;
      for (auto [axis, size, unit] : llvm::enumerate(in[0].dims(), units))
        place = llvm::is_contained(axes, axis) ? place : place * size + i / unit % size;
      HloValue &total = totals[place];
      total = total.id < 0 ? element : e.apply(nameOf(op.getKind()), {total, element});
      ++i;
    }
    return e.reshape(e.vector(totals), out.dims());
  }
  const Shape others = llvm::filter_to_vector<6>(
      iota(0, in[0].rank()), [&](int64_t axis) { return !llvm::is_contained(axes, axis); });
  const HloValue reduced =
      e.one("reduce", {in[0], identity(op.getKind())}, out.with(permute(in[0].dims(), others)),
            {S::integers("dimensions", axes)}, e.combiner(nameOf(op.getKind()), out.spec.dtype));
  return !op.getKeepDims() ? reduced : e.reshape(reduced, out.dims(), [&] {
    HloValues sizes = e.sizes(in[0]);
    for (const int64_t axis : axes)
      sizes[axis] = e.ints(1);
    return sizes;
  });
}

HloValue OpEmitter::operator()(ArgReduceOp op) const {
  const int64_t axis = resolveAxis(knownInts(op.getAxis())[0], in[0].rank());
  const HloType value = in[0].with({});
  const HloType place = out.with({});
  auto choose = [&](const HloValues &v) {
    const HloValue better = e.compare(op.getKind() == Reduction::Max ? "GT" : "LT", v[0], v[2]);
    const HloValue earlier =
        e.apply("and", {e.compare("EQ", v[0], v[2]), e.compare("LT", v[1], v[3])});
    const HloValue keeps =
        e.apply("or", {e.apply("or", {better, e.compare("NE", v[0], v[0])}), earlier});
    return HloValues{e.one("select", {keeps, v[0], v[2]}, value),
                     e.one("select", {keeps, v[1], v[3]}, place)};
  };
  return e.op("reduce",
              {in[0], e.positions(in[0], axis, out.spec.dtype), identity(op.getKind()),
               e.scalar(out.spec.dtype, 0)},
              {in[0].with(out.dims()), out}, {S::integers("dimensions", axis)},
              Emitter::Region{{value, place, value, place}, choose})[1];
}

HloValue OpEmitter::operator()(CumulativeSumOp op) const {
  const int64_t axis = resolveAxis(knownInts(op.getAxis())[0], out.rank());
  Shape kernelSize(out.rank(), 1);
  Shape amounts(2 * out.rank(), 0);
  kernelSize[axis] = out.dims()[axis];
  amounts[2 * axis + op.getBackward()] = kernelSize[axis] - 1 + op.getExclusive();
  amounts[2 * axis + !op.getBackward()] = op.getExclusive() ? -1 : 0;
  return slide(in[0], Reduction::Sum, kernelSize, Shape(out.rank(), 1), amounts);
}

HloValues OpEmitter::topK() const {
  const HloValue &x = in[0];
  const HloType value = x.with({});
  const HloType place{DType::I32, {}};
  // In the total order, which places NaN, but with the two zeros equal.
  auto precedes = [&](const HloValues &v) {
    return HloValues{e.apply(
        "and", {e.compare("GT", v[0], v[1], isFloat(x.spec.dtype)), e.compare("NE", v[0], v[1])})};
  };
  HloValues sorted =
      e.op("sort", {x, e.positions(x, x.rank() - 1, DType::I32)}, {x, place.with(x.dims())},
           {S::integer("dimension", x.rank() - 1), S::flag("is_stable", true)},
           Emitter::Region{{value, value, place, place}, precedes});
  const Shape zeros(x.rank(), 0);
  HloValues limits = e.sizes(x);
  limits.back() = e.reshape(in[1], 1);
  for (HloValue &part : sorted)
    part = out.spec.isStatic() ? e.slice(part, zeros, out.dims())
                               : e.slice(part, e.ints(zeros), e.vector(limits), {}, out.dims());
  return sorted;
}

HloValue OpEmitter::operator()(MatmulOp op) const {
  const bool isDense = in[1].rank() == 2 && (in[0].rank() == 2 || !op.getTransposeInput());
  HloValues operands(in);
  for (size_t i = 0; i < 2 && !isDense; ++i) {
    auto sizes = [&] {
      HloValues all = commonSizes(2);
      all.append({e.size(in[i], -2), e.size(in[i], -1)});
      return all;
    };
    operands[i] = stretch(
        i, concatDims({Dims(out.dims()).drop_back(2), Dims(in[i].dims()).take_back(2)}), sizes, 2);
  }
  const Shape batching = iota(0, isDense ? 0 : out.rank() - 2);
  return e.one(
      "dot_general", operands, out,
      {S::integers("lhs_batching_dimensions", batching),
       S::integers("rhs_batching_dimensions", batching),
       S::integers("lhs_contracting_dimensions", operands[0].rank() - 1 - op.getTransposeInput()),
       S::integers("rhs_contracting_dimensions", operands[1].rank() - 2 + op.getTransposeWeights()),
       kDefaultPrecision});
}

HloValue OpEmitter::convolve(const HloValue &weights, const HloType &result, int64_t groups,
                             Dims strides, Dims amounts, Dims spacing, Dims dilations,
                             bool outputsFirst) const {
  const int64_t last = out.rank() - 1;
  const Shape middle = iota(1, last);
  return e.one(
      "convolution", {in[0], weights}, result,
      {S::integer("input_batch_dimension", 0), S::integer("input_feature_dimension", last),
       S::integers("input_spatial_dimensions", middle),
       S::integer("kernel_output_feature_dimension", outputsFirst && !tapsFirst ? 0 : last),
       S::integer("kernel_input_feature_dimension", tapsFirst      ? last - 1
                                                    : outputsFirst ? last
                                                                   : 0),
       S::integers("kernel_spatial_dimensions", tapsFirst ? iota(0, last - 1) : middle),
       S::integer("output_batch_dimension", 0), S::integer("output_feature_dimension", last),
       S::integers("output_spatial_dimensions", middle), S::integers("window_strides", strides),
       S::pairs("padding", amounts), S::integers("lhs_dilation", spacing),
       S::integers("rhs_dilation", dilations),
       HloAttribute{"window_reversal", S::Kind::NoFlags, {last - 1}},
       S::integer("feature_group_count", groups), S::integer("batch_group_count", 1),
       kDefaultPrecision});
}

HloValue OpEmitter::operator()(ConvOp op) const {
  const int64_t inputs = in[0].spec.dim(-1);
  return convolve(in[1], out, inputs == kDynamic ? 1 : inputs / dimOf(op.getWeights(), -1),
                  op.getStrides(), amountsOf(windowOver(op, in[0])), Shape(out.rank() - 2, 1),
                  op.getDilations());
}

HloValue OpEmitter::operator()(DepthwiseConvOp op) const {
  return convolve(in[1], out, in[0].spec.dim(-1), op.getStrides(), amountsOf(windowOver(op, in[0])),
                  Shape(out.rank() - 2, 1), op.getDilations(), false);
}

/// The mirrored weights slide over the input, spread out by the strides.
HloValue OpEmitter::operator()(TransposeConvOp op) const {
  const kernels::Window window = windowOver(op, out);
  const HloValue weights = reversed(in[1], iota(1, out.rank() - 1));
  const Shape ones(out.rank() - 2, 1);
  const bool isFixed = isStatic(kernels::spatial(out.dims()));
  Shape amounts;
  for (const kernels::WindowAxis &axis : window.realAxes()) {
    const int64_t reach = (axis.kernelSize - 1) * axis.dilation;
    amounts.append({isFixed ? reach - axis.padBefore : reach,
                    isFixed ? axis.input + axis.padBefore - (axis.output - 1) * axis.stride - 1
                            : reach + axis.stride - 1});
  }
  if (isFixed)
    return convolve(weights, out, 1, ones, amounts, op.getStrides(), op.getDilations());
  // All places that any tap reaches, of which the wanted ones are then cut out.
  const HloValue all = convolve(
      weights,
      out.with(concatDims({out.dims()[0], Shape(ones.size(), kDynamic), out.dims().back()})), 1,
      ones, amounts, op.getStrides(), op.getDilations());
  const HloValues wanted = e.elements(in[2]);
  HloValues starts(out.rank(), e.ints(0));
  for (int64_t i = 1; i < out.rank() - 1 && op.getPadding() == Padding::Same; ++i) {
    const HloValue extra =
        e.apply("subtract",
                {e.size(all, i), e.apply("add", {wanted[i], e.ints(op.getStrides()[i - 1] - 1)})});
    starts[i] = e.apply("divide", {e.apply("maximum", {extra, e.ints(0)}), e.ints(2)});
  }
  return e.slice(all, e.vector(starts), e.apply("add", {e.vector(starts), in[2]}), {}, out.dims());
}

HloValue OpEmitter::operator()(PoolOp op) const {
  const kernels::Window window(kernels::spatial(in[0].dims()), op.getWindow(), op.getStrides(), {},
                               op.getPadding());
  auto pooled = [&](const HloValue &x) {
    return slide(x, op.getKind(), concatDims({{1}, op.getWindow(), {1}}),
                 concatDims({{1}, op.getStrides(), {1}}),
                 concatDims({{0, 0}, amountsOf(window), {0, 0}}));
  };
  HloValue totals = pooled(in[0]);
  if (op.getKind() == Reduction::Max)
    return totals;
  return e.apply("divide",
                 {totals, op.getPadding() == Padding::Valid
                              ? e.filled(totals, static_cast<double>(window.kernelElements()))
                              : pooled(e.filled(in[0], 1))});
}

} // namespace lathe::hlo
