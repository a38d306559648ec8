// Ops that rearrange elements.
#include "Target/StableHLO/Export/OpEmitter.h"

namespace lathe::hlo {

using namespace nn;
using S = HloAttribute;

HloValue OpEmitter::reversed(const HloValue &x, Dims axes) const {
  return axes.empty() ? x : e.one("reverse", x, x, {S::integers("dimensions", axes)});
}

HloValues OpEmitter::withScalars(ArrayRef<HloValue> first, const HloValue &vector) const {
  HloValues all(first);
  for (const HloValue &element : e.elements(vector))
    all.push_back(e.reshape(element, {}));
  return all;
}

bool OpEmitter::worksOnSizes() const {
  return in[0].spec.dtype == DType::I32 && in[0].spec.isStatic() &&
         llvm::is_contained(iota(1, 17), elementCount(in[0].dims()));
}

HloValue OpEmitter::operator()(BroadcastToOp) const {
  return stretch(0, out.dims(), [&] { return e.elements(in[1]); });
}

HloValue OpEmitter::operator()(ReshapeOp op) const {
  return e.reshape(in[0], out.dims(), [&] {
    const bool isOnlyOne = llvm::count(out.dims(), kDynamic) == 1;
    HloValue count = e.ints(1);
    for (const HloValue &size : e.sizes(in[0]))
      count = e.apply("multiply", {count, size});
    HloValues sizes = e.elements(in[1]);
    HloValue others = e.ints(1);
    for (auto [size, known] : llvm::zip(sizes, out.dims())) {
      size = known != kDynamic ? e.ints(known) : isOnlyOne ? e.ints(-1) : size;
      others = e.apply("multiply", {others, size});
    }
    const HloValue rest =
        e.apply("divide",
                {count, e.apply("maximum", {e.apply("subtract", {e.ints(0), others}), e.ints(1)})});
    for (auto [size, known] : llvm::zip(sizes, out.dims()))
      if (known == kDynamic)
        size = isOnlyOne ? rest
                         : e.one("select", {e.compare("LT", size, e.ints(0)), rest, size}, size);
    return sizes;
  });
}

HloValue OpEmitter::operator()(ExpandDimsOp op) const {
  return e.reshape(in[0], out.dims(), [&] {
    HloValues sizes = e.sizes(in[0]);
    sizes.insert(sizes.begin() + resolveAxis(knownInts(op.getAxis())[0], out.rank()), e.ints(1));
    return sizes;
  });
}

HloValue OpEmitter::operator()(SqueezeOp op) const {
  return e.reshape(in[0], out.dims(), [&] {
    HloValues sizes = e.sizes(in[0]);
    const Shape axes = resolveAxes(op.getAxes(), in[0].rank());
    for (const int64_t axis : llvm::reverse(axes))
      sizes.erase(sizes.begin() + axis);
    return sizes;
  });
}

HloValue OpEmitter::operator()(TransposeOp op) const {
  return e.one("transpose", in[0], out, {S::integers("permutation", knownInts(op.getOrder()))});
}

HloValue OpEmitter::operator()(ReverseOp op) const {
  return reversed(in[0], resolveAxes(knownInts(op.getAxes()), out.rank()));
}

HloValue OpEmitter::operator()(ConcatOp op) const {
  return e.one("concatenate", in, out,
               {S::integer("dimension", resolveAxis(op.getAxis(), out.rank()))});
}

HloValue OpEmitter::operator()(PadOp op) const {
  const Shape none(out.rank(), 0);
  const HloValue value = e.reshape(in[2], {});
  if (!isConstant(op.getAmounts())) {
    std::array<HloValues, 2> sides;
    for (size_t i = 0; const HloValue &amount : e.elements(in[1]))
      sides[i++ % 2].push_back(amount);
    return e.one("dynamic_pad",
                 {in[0], value, e.vector(sides[0]), e.vector(sides[1]), e.ints(none)}, out);
  }
  std::array<Shape, 2> sides;
  for (size_t i = 0; const int64_t amount : knownInts(op.getAmounts()))
    sides[i++ % 2].push_back(amount);
  return e.one("pad", {in[0], value}, out,
               {S::integers("edge_padding_low", sides[0]),
                S::integers("edge_padding_high", sides[1]), S::integers("interior_padding", none)});
}

HloValue OpEmitter::operator()(SliceOp op) const {
  if (out.spec.isStatic() && isConstant(op.getStarts()))
    return e.slice(in[0], knownInts(op.getStarts()), out.dims());
  if (out.spec.isStatic())
    return e.one("dynamic_slice", withScalars(in[0], in[1]), out,
                 {S::integers("slice_sizes", out.dims())});
  const Shape starts = Fact(op.getStarts()).ints(out.rank(), "the starts");
  HloValues sizes = e.elements(in[2]);
  for (auto [axis, size, start] : llvm::enumerate(sizes, e.elements(in[1]))) {
    const HloValue rest =
        e.apply("subtract", {e.size(in[0], static_cast<int64_t>(axis)),
                             starts[axis] == kDynamic ? start : e.ints(starts[axis])});
    size = out.dims()[axis] != kDynamic
               ? e.ints(out.dims()[axis])
               : e.one("select", {e.compare("LT", size, e.ints(0)), rest, size}, size);
  }
  return e.slice(in[0], in[1], e.apply("add", {in[1], e.vector(sizes)}), {}, out.dims());
}

HloValue OpEmitter::operator()(UpdateSliceOp) const {
  return e.one("dynamic_update_slice", withScalars({in[0], in[1]}, in[2]), out);
}

HloValue OpEmitter::operator()(StridedSliceOp op) const {
  const Shape given = knownInts(op.getSteps());
  const Shape steps = llvm::map_to_vector<6>(given, [](int64_t step) { return std::abs(step); });
  const Shape backward =
      llvm::filter_to_vector<6>(iota(0, out.rank()), [&](int64_t axis) { return given[axis] < 0; });
  const HloValue x = reversed(in[0], backward);
  if (x.spec.isStatic() && out.spec.isStatic() && isConstant(op.getStarts())) {
    Shape starts = knownInts(op.getStarts());
    for (auto [start, step, size] : llvm::zip(starts, given, x.dims())) {
      start = SliceRange(size, start, start, step).first;
      start = step > 0 ? start : size - 1 - start;
    }
    return e.slice(x, starts, out.dims(), steps);
  }
  const HloValue sizes = e.vector(e.sizes(x));
  const HloValue zeros = e.ints(Shape(out.rank(), 0));
  auto place = [&](const HloValue &bound) {
    const HloValue own = e.apply(
        "add", {bound, e.one("select", {e.compare("LT", bound, zeros), sizes, zeros}, sizes)});
    const HloValue mirrored =
        e.apply("subtract", {e.apply("subtract", {sizes, e.ints(Shape(out.rank(), 1))}),
                             e.apply("maximum", {own, e.ints(Shape(out.rank(), -1))})});
    const HloValue chosen =
        backward.empty() ? own
                         : e.one("select", {e.compare("LT", in[3], zeros), mirrored, own}, own);
    return e.apply("minimum", {e.apply("maximum", {chosen, zeros}), sizes});
  };
  const HloValue first = place(in[1]);
  return e.slice(x, first, e.apply("maximum", {first, place(in[2])}), steps, out.dims());
}

/// Takes the input's `axes` at the tuples on the indices' `vectorAxis`; the result's `offsets` are
/// whole axes.
HloValue OpEmitter::gather(Dims axes, Dims offsets, int64_t vectorAxis, int64_t batchRank) const {
  Shape window = in[0].dims();
  HloValues sizes = e.sizes(in[0]);
  for (const int64_t axis : concatDims({iota(0, batchRank), axes}))
    sizes[axis] = e.ints(window[axis] = 1);
  HloAttributes numbers{S::integers("offset_dims", offsets),
                        S::integers("collapsed_slice_dims", axes),
                        S::integers("operand_batching_dims", iota(0, batchRank)),
                        S::integers("start_indices_batching_dims", iota(0, batchRank)),
                        S::integers("start_index_map", axes),
                        S::integer("index_vector_dim", vectorAxis),
                        S::flag("indices_are_sorted", false)};
  if (!isStatic(window))
    return e.one("dynamic_gather", {in[0], in[1], e.vector(sizes)}, out, numbers);
  numbers.push_back(S::integers("slice_sizes", window));
  return e.one("gather", in, out, numbers);
}

HloValue OpEmitter::operator()(GatherOp op) const {
  const int64_t axis = resolveAxis(op.getAxis(), in[0].rank());
  const int64_t batchRank = op.getBatchRank();
  return gather(
      axis, concatDims({iota(batchRank, axis), iota(axis + in[1].rank() - batchRank, out.rank())}),
      in[1].rank(), batchRank);
}

HloValue OpEmitter::operator()(GatherNdOp) const {
  const int64_t vectorAxis = in[1].rank() - 1;
  return gather(iota(0, in[1].spec.dim(-1)), iota(vectorAxis, out.rank()), vectorAxis, 0);
}

HloValue OpEmitter::operator()(ScatterNdOp op) const {
  const int64_t vectorAxis = in[1].rank() - 1;
  const Shape axes = iota(0, in[1].spec.dim(-1));
  const DType dtype = out.spec.dtype;
  Emitter::Region region = e.combiner(nameOf(op.getCombine().value_or(Binary::Add), dtype), dtype);
  if (!op.getCombine())
    region.build = [](const HloValues &pair) { return HloValues{pair[1]}; };
  return e.one("scatter", in, out,
               {S::integers("update_window_dims", iota(vectorAxis, in[2].rank())),
                S::integers("inserted_window_dims", axes), S::integers("input_batching_dims", {}),
                S::integers("scatter_indices_batching_dims", {}),
                S::integers("scatter_dims_to_operand_dims", axes),
                S::integer("index_vector_dim", vectorAxis), S::flag("indices_are_sorted", false),
                S::flag("unique_indices", false)},
               region);
}

HloValue OpEmitter::operator()(RangeOp) const {
  const HloAttributes axis{S::integer("iota_dimension", 0)};
  return out.spec.isStatic() ? e.one("iota", {}, out, axis)
                             : e.one("dynamic_iota", e.reshape(in[1], 1), out, axis);
}

} // namespace lathe::hlo
