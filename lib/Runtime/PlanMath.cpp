// Elementwise ops, reductions and norms.
#include "Dialect/NN/IR/MathOps.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Reduce.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

/// Takes a following op of `kind` into the step, if its other operand has one value for each of
/// the `length` elements of a row. Gives that operand, or no operand.
Slot absorbRow(Planner &p, Site &site, Binary kind, int64_t length) {
  auto op = dyn_cast_or_null<BinaryOp>(p.follower(site));
  if (!op || op.getKind() != kind || op.getActivation() != Activation::None)
    return {};
  const std::optional<Slot> row = p.obtain(op->getOperand(op.getLhs() == site.results[0]));
  const Shape &shape = site.out[0].dims();
  if (!row || row->view.size() != length || row->view.rank() > shape.size())
    return {};
  const Dims sizes = Dims(row->view.shape).drop_while([](int64_t size) { return size == 1; });
  if (sizes != Dims(shape).take_back(sizes.size()))
    return {};
  p.absorb(site, op);
  return p.dense(*row);
}

Slots standardize(Planner &p, Site &site, Dims axes) {
  const Shape &shape = site.out[0].dims();
  Task task = kernels::standardizeTask(shape, axes, cast<NormalizeOp>(site.op).getEpsilon());
  if (!task)
    return {};
  const int64_t length = elementCount(permute(shape, axes));
  const Slot x = p.dense(site.in[0]);
  const Slot scales = absorbRow(p, site, Binary::Mul, length);
  const Slot shifts = absorbRow(p, site, Binary::Add, length);
  return p.emit(std::move(task), {x, scales, shifts}, site.out[0]);
}

} // namespace

Slots planMath(Planner &p, Site &site) {
  Operation *op = site.op;
  const Slots &in = site.in;
  const Spec &out = site.out[0];
  const View &x = in[0].view;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return p.emit(kernels::unaryTask(unary.getKind(), x.dtype, x.size()), p.dense(in[0]), out);
  if (auto binary = dyn_cast<BinaryOp>(op))
    return p.emit(kernels::binaryTask(binary.getKind(), x.broadcastTo(out.dims()),
                                      in[1].view.broadcastTo(out.dims()), binary.getActivation()),
                  in, out);
  if (isa<CastOp>(op))
    return p.emit(kernels::castTask(x, out.dtype), in, out);
  if (auto softmax = dyn_cast<SoftmaxOp>(op); softmax && !softmax.getLog() && x.dtype == DType::F32)
    return p.emit(kernels::softmaxTask(x.size() / x.dim(-1), x.dim(-1)), p.dense(in[0]), out);
  if (!isa<ReduceOp, ArgReduceOp, NormalizeOp>(op) || !in[1].known)
    return {};
  const Shape axes = resolveAxes(in[1].known.toInts(), x.rank());
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return p.emit(kernels::reduceTask(reduce.getKind(), x.dense(), axes), p.dense(in[0]), out);
  if (auto reduce = dyn_cast<ArgReduceOp>(op)) {
    const Slots wide = p.emit(kernels::argReduceTask(reduce.getKind(), x.dense(), axes[0]),
                              p.dense(in[0]), {DType::I64, out.shape});
    return out.dtype == DType::I64 ? wide
                                   : p.emit(kernels::castTask(wide[0].view, out.dtype), wide, out);
  }
  return x.dtype == DType::F32 ? standardize(p, site, axes) : Slots();
}

} // namespace lathe::nn
