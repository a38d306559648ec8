#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/ProductTask.h"
#include "Dialect/NN/IR/QuantizedKernel.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/Elementwise.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

using kernels::Quantization;
using Way = QuantizedKernel::Way;

Slots quantize(Planner &p, const Slot &x, const Quantization &to) {
  if (x.view.dtype != DType::F32)
    return {};
  return p.emit(kernels::quantizeTask(x.view.size(), to), p.dense(x), {to.storage, x.view.shape});
}

Slots dequantize(Planner &p, const Slot &x, const Quantization &from) {
  if (x.known || x.fixed)
    return {Planner::knownSlot(
        kernels::dequantize(x.known ? x.known : p.program.valueOf(x.fixed), from))};
  return p.emit(kernels::dequantizeTask(x.view.size(), from), p.dense(x),
                {DType::F32, x.view.shape});
}

/// The op after `site`, if it too is a function of nothing but `input`, as in x * logistic(x).
Operation *nextInTable(Planner &p, const Site &site, Value input) {
  Operation *next = p.follower(site);
  if (!next || !ResultTable::of(next, Tensors(next->getNumOperands())))
    return nullptr;
  return llvm::all_of(next->getOperands(),
                      [&](Value v) { return v == input || v == site.results[0]; })
             ? next
             : nullptr;
}

Slots lookUp(Planner &p, Site &site) {
  const std::optional<ResultTable> table =
      ResultTable::of(site.op, llvm::map_to_vector(site.in, [](const Slot &slot) {
                        return slot.fixed && slot.view.size() == 1 ? slot.known : Tensor();
                      }));
  if (!table)
    return {};
  const bool isLone = table->indices.size() == 1;
  Slots operands;
  SmallVector<View, 2> views;
  for (const unsigned i : table->indices) {
    operands.push_back(isLone ? p.dense(site.in[i]) : site.in[i]);
    views.push_back(operands.back().view.broadcastTo(site.out[0].dims()));
  }
  // A table of 256 is cheap to make; only a larger one is worth sharing.
  Tensor results = isLone ? table->compute()
                          : p.program.storeOf(site.op).form(kernels::WeightStore::Form::Table,
                                                            [&] { return table->compute(); });
  const Value input = site.op->getOperand(table->indices[0]);
  while (Operation *next = isLone ? nextInTable(p, site, input) : nullptr) {
    results = evaluate(next, llvm::map_to_vector(next->getOperands(), [&](Value v) {
                         return v == input ? kernels::allBytes(dtypeOf(input)) : results;
                       }))[0];
    p.absorb(site, next);
  }
  return p.emit(table->task(results, views), operands, {results.dtype(), site.out[0].shape});
}

/// dequantize -> a float function -> quantize, as one table.
Slots lookUpThroughFloats(Planner &p, Site &site) {
  auto isBytes = [](Value x) {
    return isQuantized(x) && sizeOf(dtypeOf(x)) == 1 &&
           quantizationOf(x.getType()).scales.size() == 1;
  };
  const Value input = site.op->getOperand(0);
  Operation *function = isa<DequantizeOp>(site.op) && isBytes(input) ? p.follower(site) : nullptr;
  Operation *last = isa_and_nonnull<UnaryOp>(function) ? p.follower({.last = function}) : nullptr;
  if (!isa_and_nonnull<QuantizeOp>(last) || !isBytes(last->getResult(0)))
    return {};
  Tensor table = kernels::allBytes(dtypeOf(input));
  for (Operation *op : {site.op, function, last})
    table = evaluate(op, table)[0];
  p.absorb(site, function);
  p.absorb(site, last);
  return p.emit(kernels::lookUpTask(table, site.in[0].view.size()), p.dense(site.in[0]),
                {table.dtype(), site.out[0].shape});
}

/// The float op between dequantizing and quantizing.
Slots inFloats(Planner &p, const Site &site, const QuantizedKernel &kernel) {
  auto adjusted = [&](const Quantization &q) {
    return kernel.way == Way::Pool ? asPlainNumbers(q) : q;
  };
  if (site.out.size() != 1 || (kernel.way != Way::Pool && kernel.range != Interval()))
    return {};
  Site twin{kernel.op, site.in, site.out};
  for (auto [i, slot] : llvm::enumerate(twin.in)) {
    if (!isQuantized(site.op->getOperand(i)))
      continue;
    const Slots real = dequantize(p, slot, adjusted(kernel.from(i)));
    if (real.empty())
      return {};
    slot = real[0];
  }
  if (!isQuantized(site.op->getResult(0)))
    return p.planTasks(twin);
  twin.out[0].dtype = DType::F32;
  const Slots real = p.planTasks(twin);
  return real.empty() ? real : quantize(p, real[0], adjusted(kernel.to()));
}

Slots hybrid(Planner &p, Site &site, const QuantizedKernel &kernel) {
  const std::optional<unsigned> bias = biasOperandOf(kernel.op);
  if (site.in[0].view.dtype != DType::F32 || site.in[1].view.dtype != DType::I8 ||
      (bias && site.in[*bias].view.dtype != DType::F32) || isQuantized(site.op->getResult(0)))
    return {};
  std::optional<kernels::HybridScheme> scheme = kernel.hybridScheme();
  if (const int64_t length = scheme ? 0 : kernel.roundedRun())
    site.in[0] = p.emit(kernels::roundRunsTask(site.in[0].view.size(), length,
                                               cast<QuantizedOp>(site.op).getAsymmetricInput()),
                        p.dense(site.in[0]), site.in[0].spec())[0];
  site.op = kernel.op;
  return planProduct(p, site, {.clamp = kernel.range, .hybrid = std::move(scheme)});
}

Slots move(Planner &p, const Site &site, const QuantizedKernel &kernel) {
  Site twin{kernel.op, site.in, site.out};
  if (isa<PadOp>(kernel.op) && isFloat(site.in[2].view.dtype)) {
    if (!site.in[2].known)
      return {};
    twin.in[2] = Planner::knownSlot(kernels::quantize(site.in[2].known, kernel.to()));
  }
  const DType dtype = site.in[isa<SelectOp>(kernel.op) ? 1 : 0].view.dtype;
  const bool keepsDType = isa<ShapeOp, ArgReduceOp>(kernel.op) || dtype == site.out[0].dtype;
  return keepsDType ? p.planTasks(twin) : Slots();
}

} // namespace

Slots planQuantized(Planner &p, Site &site) {
  Operation *op = site.op;
  if (!isQuantizedFamily(op))
    return {};
  for (const auto plan : {lookUp, lookUpThroughFloats})
    if (Slots found = plan(p, site); !found.empty())
      return found;
  const Slot x = site.in[0];
  const Value input = op->getOperand(0);
  if (isa<QuantizeOp>(op))
    return quantize(p, x, quantizationOf(op->getResult(0).getType()));
  if (isa<DequantizeOp>(op))
    return isQuantized(input) ? dequantize(p, x, quantizationOf(input.getType()))
                              : p.emit(kernels::castTask(x.view, DType::F32), x, site.out[0]);

  const QuantizedKernel kernel(op,
                               llvm::map_to_vector(site.in, [](const Slot &s) { return s.view; }));
  switch (kernel.way) {
  case Way::Moves:
    return move(p, site, kernel);
  case Way::Hybrid:
    return hybrid(p, site, kernel);
  case Way::Product: {
    kernels::Product product{.integers = kernel.scheme()};
    site.op = kernel.op;
    return product.integers ? planProduct(p, site, product) : Slots();
  }
  case Way::Sum:
    if (!site.in[1].known)
      return {};
    return p.emit(kernel.sumTask(resolveAxes(site.in[1].known.toInts(), x.view.rank())), p.dense(x),
                  site.out[0]);
  case Way::Arithmetic:
  case Way::Resize:
  case Way::Root:
    return {};
  default:
    return inFloats(p, site, kernel);
  }
}

} // namespace lathe::nn
