// Ops that only move elements. Most become views, and cost nothing.
#include "Dialect/NN/IR/Ops.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Scatter.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

using kernels::Addresses;

Slot reshape(Planner &p, const Slot &x, Dims shape) {
  if (const std::optional<View> view = x.view.reshaped(shape))
    return p.viewOf(x, *view);
  return p.viewOf(p.dense(x), {x.view.dtype, shape});
}

Slot box(Planner &p, const Slot &x, Dims begin, Dims sizes, Dims steps = {}) {
  View view(x.view.dtype, sizes, x.view.strides);
  if (view.size() == 0)
    return Planner::knownSlot(Tensor(view.dtype, sizes));
  for (auto [stride, step, size] : llvm::zip(view.strides, steps, sizes))
    stride *= size > 1 ? step : 1;
  return p.viewOf(x, view, x.view.offsetOf(begin));
}

Slots cut(Planner &p, const Site &site, int64_t axis, bool dropsAxis) {
  const Slot &x = site.in[0];
  axis = resolveAxis(axis, x.view.rank());
  Shape begin(x.view.rank(), 0);
  Shape sizes = x.view.shape;
  Slots parts;
  for (const Spec &part : site.out) {
    sizes[axis] = dropsAxis ? 1 : part.dim(axis);
    parts.push_back(box(p, x, begin, sizes));
    if (dropsAxis)
      parts.back() = reshape(p, parts.back(), part.dims());
    begin[axis] += sizes[axis];
  }
  return parts;
}

Slot join(Planner &p, const Site &site, int64_t axis, bool addsAxis) {
  Slot result = p.allocate(site.out[0]);
  axis = resolveAxis(axis, result.view.rank());
  Shape begin(result.view.rank(), 0);
  Shape sizes = result.view.shape;
  for (const Slot &part : site.in) {
    sizes[axis] = addsAxis ? 1 : part.view.shape[axis];
    if (sizes[axis] > 0)
      p.copy(reshape(p, part, sizes), box(p, result, begin, sizes));
    begin[axis] += sizes[axis];
  }
  return result;
}

Slots slice(Planner &p, const Site &site) {
  const Slot &x = site.in[0];
  const Shape &sizes = site.out[0].dims();
  if (site.in[1].known)
    return {box(p, x, site.in[1].known.toInts(), sizes)};
  auto run = [whole = x.view, sizes,
              copy = kernels::copyTask({x.view.dtype, sizes, x.view.strides},
                                       {x.view.dtype, sizes})](Addresses at) {
    const Shape starts(at.get<int32_t>(1), at.get<int32_t>(1) + sizes.size());
    for (auto [start, size, length] : llvm::zip(starts, sizes, whole.shape))
      LATHE_REQUIRE(start >= 0 && size <= length - start, "the slice of ", show(sizes), " from ",
                    show(starts), " is outside ", Spec{whole.dtype, whole.shape});
    copy({at.get(0) + whole.offsetOf(starts), at.get(2)});
  };
  // A size of -1 reaches to the end, from wherever the start is.
  if (!site.in[2].known || site.in[2].known.toInts() != sizes)
    return {};
  return p.emit({run}, {x, p.dense(site.in[1])}, site.out[0]);
}

Slot stridedSlice(Planner &p, const Site &site) {
  Shape starts = site.in[1].known.toInts();
  const Shape steps = site.in[3].known.toInts();
  for (auto [start, size, step] : llvm::zip(starts, site.in[0].view.shape, steps))
    start = SliceRange(size, start, start, step).first;
  return box(p, site.in[0], starts, site.out[0].dims(), steps);
}

/// The first operand if nothing else needs it, or else a copy.
Slot overwritable(Planner &p, const Site &site) {
  Slot result = site.in[0];
  if (!p.mayOverwrite(site))
    p.copy(site.in[0], result = p.allocate(site.out[0]));
  return result;
}

Slot scatter(Planner &p, const Site &site, ScatterNdOp op) {
  const Slot result = overwritable(p, site);
  auto run = [whole = result.spec(), indices = site.in[1].spec(), updates = site.in[2].spec(),
              combine = op.getCombine(), outOfRange = op.getOutOfRange()](Addresses at) {
    Tensor target = borrowed(whole, at.get(2));
    kernels::scatterInto(target, borrowed(indices, at.get(0)), borrowed(updates, at.get(1)),
                         combine, outOfRange);
  };
  p.emit(Task{run}, {p.placeOf(p.dense(site.in[1])), p.placeOf(p.dense(site.in[2])), result.place});
  return result;
}

Slot updateSlice(Planner &p, const Site &site) {
  const Slot result = overwritable(p, site);
  const View &update = site.in[1].view;
  auto run = [whole = result.view, sizes = update.shape,
              copy = kernels::copyTask(update, {update.dtype, update.shape, result.view.strides})](
                 Addresses at) {
    Shape starts;
    for (auto [i, room, size] : llvm::enumerate(whole.shape, sizes))
      starts.push_back(std::clamp<int64_t>(at.get<int32_t>(1)[i], 0, room - size));
    copy({at.get(0), at.get(2) + whole.offsetOf(starts)});
  };
  p.emit(Task{run}, {p.placeOf(site.in[1]), p.placeOf(p.dense(site.in[2])), result.place});
  return result;
}

Slot reverse(Planner &p, const Slot &x, Dims axes) {
  Shape begin(x.view.rank(), 0);
  Shape steps(x.view.rank(), 1);
  for (const int64_t axis : resolveAxes(axes, x.view.rank())) {
    begin[axis] = x.view.shape[axis] - 1;
    steps[axis] = -1;
  }
  return box(p, x, begin, x.view.shape, steps);
}

} // namespace

Slots planMovement(Planner &p, Site &site) {
  Operation *op = site.op;
  const Slots &in = site.in;
  const Spec &out = site.out[0];
  auto knowsRest = [&](size_t first = 1) {
    return llvm::all_of(llvm::drop_begin(in, first), [](const Slot &s) { return bool(s.known); });
  };
  if (isa<ShapeOp>(op))
    return {Planner::knownSlot(Tensor::ofInts(DType::I32, in[0].view.rank(), in[0].view.shape))};
  if (auto concat = dyn_cast<ConcatOp>(op))
    return {join(p, site, concat.getAxis(), false)};
  if (auto stack = dyn_cast<StackOp>(op))
    return {join(p, site, stack.getAxis(), true)};
  if (isa<SliceOp>(op))
    return in[1].known && !knowsRest() ? Slots() : slice(p, site);
  if (isa<UpdateSliceOp>(op))
    return {updateSlice(p, site)};
  // A borrowed tensor of bools may be a copy.
  if (auto update = dyn_cast<ScatterNdOp>(op); update && out.dtype != DType::Bool)
    return {scatter(p, site, update)};
  if (auto gather = dyn_cast<GatherOp>(op))
    return p.emit(kernels::gatherTask(in[0].view, in[1].view,
                                      resolveAxis(gather.getAxis(), in[0].view.rank()),
                                      gather.getBatchRank(), gather.getOutOfRange()),
                  {p.dense(in[0]), p.dense(in[1])}, out);
  if (isa<SelectOp>(op))
    return p.emit(kernels::selectTask(in[0].view.broadcastTo(out.dims()),
                                      in[1].view.broadcastTo(out.dims()),
                                      in[2].view.broadcastTo(out.dims())),
                  in, out);
  if (isa<PadOp>(op) && in[1].known && in[2].view.size() == 1)
    return p.emit(kernels::padTask(in[0].view, in[1].known.toInts()), {in[0], in[2]}, out);
  if (!knowsRest())
    return {};
  if (onlyReshapes(op))
    return {reshape(p, in[0], out.dims())};
  if (isa<TransposeOp>(op))
    return {p.viewOf(in[0], in[0].view.transposed(in[1].known.toInts()))};
  if (isa<BroadcastToOp>(op))
    return {p.viewOf(in[0], in[0].view.broadcastTo(out.dims()))};
  if (isa<ReverseOp>(op))
    return {reverse(p, in[0], in[1].known.toInts())};
  if (isa<StridedSliceOp>(op))
    return {stridedSlice(p, site)};
  if (auto split = dyn_cast<SplitOp>(op))
    return cut(p, site, split.getAxis(), false);
  if (auto unstack = dyn_cast<UnstackOp>(op))
    return cut(p, site, unstack.getAxis(), true);
  return {};
}

} // namespace lathe::nn
