#include "Import/Patches.h"

#include "Dialect/NN/Build/Windows.h"
#include "Import/Einsum.h"
#include "Kernels/Window.h"

namespace lathe::nn {

Patches::Patches(Builder &b, Value shape, const SlidingWindow &window) : b(b), shape(shape) {
  const auto &[kernelSize, strides, dilations, padding] = window;
  LATHE_REQUIRE(kernelSize.size() == strides.size() && kernelSize.size() == dilations.size() &&
                    dimOf(shape, 0) == kernelSize.size() + 2,
                "its window does not suit its input");
  for (auto [i, kernelElements, stride, dilation] :
       llvm::enumerate(kernelSize, strides, dilations)) {
    const kernels::WindowAxis checked(kDynamic, kernelElements, stride, dilation, padding);
    const Expr size = sizeOf(static_cast<int64_t>(i) + 1);
    const auto step = static_cast<double>(checked.stride);
    const auto reach = static_cast<double>((kernelElements - 1) * dilation + 1);
    const Expr count = max(size + (step - (padding == Padding::Same ? 1 : reach)), 0.0) / step;
    const Expr before = size.with(padding == Padding::Same
                                      ? samePadding(b, size, static_cast<int64_t>(reach), stride)
                                      : b.index(0)) /
                        2;
    sources.push_back((upTo(b, count) * step - before).expand(-1) +
                      upTo(b, b.index(kernelElements)) * static_cast<double>(dilation));
    most.push_back(padding == Padding::Same ? static_cast<int64_t>(reach) : 0);
  }
}

Value Patches::of(Value image, double outside) const {
  Shape amounts{0, 0};
  for (const int64_t amount : most)
    amounts.append({amount / 2, amount / 2});
  Value x = b.pad(image, concatDims({amounts, {0, 0}}), outside);
  for (int64_t i = rank(); i-- > 0;)
    x = b.gather(x, sources[i] + static_cast<double>(amounts[2 * i + 2]), i + 1);
  return b.transpose(x, placesFirst());
}

Value Patches::filterGradient(Value image, Value gradient, int64_t width) const {
  LATHE_REQUIRE(width > 0 && dimOf(image, -1) > 0, "the number of channels must be known");
  const int64_t groups = dimOf(image, -1) / width;
  const int64_t group = 2 * rank() + 1;
  return contract(b,
                  {{grouped(of(image), groups), iota(0, group + 2)},
                   {grouped(gradient, groups), concatDims({iota(0, rank() + 1), {group, -1}})}},
                  concatDims({kernelAxes(), {group + 1, group, -1}}));
}

Value Patches::imageGradient(Value filter, Value gradient) const {
  const int64_t group = 2 * rank() + 1;
  const Value patches = contract(
      b,
      {{grouped(gradient, dimOf(filter, -2)), concatDims({iota(0, rank() + 1), {group, -1}})},
       {filter, concatDims({kernelAxes(), {group + 1, group, -1}})}},
      iota(0, group + 2));
  return spread(b.mergeAxes(patches, concatDims({Shape(group, 1), 2})));
}

Value Patches::meanGradient(Value gradient) const {
  const Value onePlane = b.concat({b.ints(1), b.slice(shape, 0, 1, rank()), b.ints(1)}, 0);
  const Expr inside(b, of(b.fill(onePlane, dtypeOf(gradient), 1)));
  return spread(perWindow(gradient) * (inside / inside.sum(kernelAxes(), true)));
}

Value Patches::maxGradient(Value image, Value gradient) const {
  const Value windows = of(image, -kInfinity);
  const Value flat = b.mergeAxes(windows, concatDims({Shape(rank() + 1, 1), {rank(), 1}}));
  const Value best = b.make<ArgReduceOp>(flat, b.index(-2), Reduction::Max, DType::I32);
  const Value kernelSize =
      b.reshape(upTo(b, b.dim(flat, -2)), b.concat({b.dims(windows, kernelAxes()), b.ints(1)}, 0));
  return spread(equal(perWindow(best), kernelSize).choose(perWindow(gradient), 0.0));
}

Value Patches::spread(Value patches) const {
  Value x = b.transpose(patches, inversePermutation(placesFirst()));
  for (int64_t i = 0; i < rank(); ++i) {
    const Value copies = equal(sources[i].expand(-1), upTo(b, sizeOf(i + 1))).as(dtypeOf(x));
    const Shape labels = iota(0, rankOf(x));
    x = contract(b, {{x, labels}, {copies, {i + 1, i + 2, -1}}},
                 concatDims({iota(0, i + 1), {-1}, iota(i + 3, rankOf(x))}));
  }
  return x;
}

Expr Patches::perWindow(Value x) const {
  for (int64_t i = 0; i < rank(); ++i)
    x = b.expandDims(x, -2);
  return {b, x};
}

Value Patches::grouped(Value x, int64_t groups) const {
  LATHE_REQUIRE(groups > 0, "the number of channels must be known");
  return b.reshape(
      x, sizes(b, {sizesOf(b, x, 0, rankOf(x) - 1), groups, b.div(b.dim(x, -1), b.index(groups))}));
}

Shape Patches::placesFirst() const {
  Shape order{0};
  for (const int64_t offset : {1, 2})
    for (int64_t i = 0; i < rank(); ++i)
      order.push_back(2 * i + offset);
  order.push_back(2 * rank() + 1);
  return order;
}

} // namespace lathe::nn
