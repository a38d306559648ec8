// Products with what follows them, attention, pooling and resizing.
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/ProductTask.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Sampling.h"
#include "Runtime/Planner.h"

namespace lathe::nn {
namespace {

using kernels::Product;

Activation activationOf(Operation *op) {
  return parseKind<Activation>(op->getAttrOfType<mlir::StringAttr>("activation"));
}

bool broadcastsTo(const View &view, Dims shape) {
  return view.shape.size() <= shape.size() &&
         llvm::equal(view.shape, shape.take_back(view.shape.size()),
                     [](int64_t size, int64_t whole) { return size == 1 || size == whole; });
}

/// Follows the ops after a site, before it is known whether they will share its step.
class Chain {
public:
  Chain(Planner &p, const Site &site) : p(p), end{.last = site.last} {}

  template <typename Op>
  Op next() {
    return dyn_cast_or_null<Op>(p.follower(end));
  }
  /// The other operand of the next op, if that is of `kind`.
  std::optional<Slot> operandOf(Binary kind) {
    auto op = next<BinaryOp>();
    if (!op || op.getKind() != kind)
      return std::nullopt;
    return p.obtain(op->getOperand(op.getLhs().getDefiningOp() == end.last));
  }
  [[nodiscard]] bool leadsTo(Value value) const { return value.getDefiningOp() == end.last; }
  void take() { ops.push_back(end.last = p.follower(end)); }
  /// Takes the next op if it only regroups the rows of `shape`, and gives the shape after that.
  Shape takeRegrouping(const Shape &shape) {
    auto op = next<ReshapeOp>();
    const Spec spec = op ? specOf(op) : Spec();
    if (!op || !spec.isStatic() || spec.dims().empty() || spec.dim(-1) != shape.back() ||
        elementCount(spec.dims()) != elementCount(shape))
      return shape;
    take();
    return spec.dims();
  }
  /// Takes the next op if it is a unary one with a vector form, and gives that.
  kernels::vector::UnaryRun takeUnary() {
    auto op = next<UnaryOp>();
    const kernels::vector::UnaryRun run = op ? kernels::vector::unaryRun(op.getKind()) : nullptr;
    if (run)
      take();
    return run;
  }
  void absorbInto(Site &site) {
    for (Operation *op : ops)
      p.absorb(site, op);
  }

private:
  Planner &p;
  Site end;
  SmallVector<Operation *> ops;
};

bool isBare(MatmulOp op) {
  return op && !op.getBias() && op.getActivation() == Activation::None && !op.getTransposeInput();
}

/// matmul(softmax(matmul(q, k) * scale + mask), v), where the scale and the mask may be absent.
/// Heads that share their keys are rows of the products, and are regrouped in between.
Slots attention(Planner &p, Site &site) {
  if (!isBare(dyn_cast<MatmulOp>(site.op)) || site.in[1].fixed || site.in[0].view.size() == 0)
    return {};
  const Shape &scores = site.out[0].dims();
  Chain chain(p, site);
  auto isPlain = [&] { return chain.next<BinaryOp>().getActivation() == Activation::None; };
  kernels::Attention whole;
  Shape masked = chain.takeRegrouping(scores);
  if (const std::optional<Slot> scale = chain.operandOf(Binary::Mul);
      scale && scale->known && scale->view.size() == 1 && broadcastsTo(scale->view, masked) &&
      isPlain()) {
    whole.scale = *scale->known.data<float>();
    chain.take();
  }
  masked = chain.takeRegrouping(masked);
  std::optional<Slot> mask = chain.operandOf(Binary::Add);
  if (mask && (!broadcastsTo(mask->view, masked) || !isPlain()))
    return {};
  if (mask)
    chain.take();
  const Shape weighed = chain.takeRegrouping(masked);
  auto softmax = chain.next<SoftmaxOp>();
  if (!softmax || softmax.getLog())
    return {};
  chain.take();
  if (chain.takeRegrouping(weighed) != scores)
    return {};
  auto mix = chain.next<MatmulOp>();
  const std::optional<Slot> values =
      isBare(mix) && chain.leadsTo(mix.getInput()) ? p.obtain(mix.getWeights()) : std::nullopt;
  if (!values || values->view.rank() < 2 || values->view.size() == 0)
    return {};
  chain.take();

  auto rightSide = [](MatmulOp op, const View &view) {
    return op.getTransposeWeights() ? view.withLastAxesSwapped() : view;
  };
  auto batched = [&](const View &view) {
    return concatDims({Dims(scores).drop_back(2), Dims(view.shape).take_back(2)});
  };
  whole.values = rightSide(mix, values->view);
  if (whole.values.dim(-2) != scores.back() || !broadcastsTo(whole.values, batched(whole.values)))
    return {};
  const Slot queries = site.in[0].view.strides.back() == 1 ? site.in[0] : p.dense(site.in[0]);
  whole.queries = queries.view;
  whole.keys = rightSide(cast<MatmulOp>(site.op), site.in[1].view);
  for (View *view : {&whole.queries, &whole.keys, &whole.values})
    *view = view->broadcastTo(batched(*view));
  if (mask)
    whole.mask = (mask = p.dense(*mask))->view.broadcastTo(masked);
  Shape shape = scores;
  shape.back() = whole.values.dim(-1);
  Task task = kernels::attentionTask(whole);
  chain.absorbInto(site);
  return p.emit(std::move(task), {queries, site.in[1], *values, mask.value_or(Slot())},
                {DType::F32, shape});
}

/// The convolution `first`, at the end of `chain`, with a depthwise one after it.
Slots withDepthwise(Planner &p, Site &site, Chain chain, const Product &first, const Slot &input) {
  auto op = chain.next<DepthwiseConvOp>();
  if (!op || first.input.size() == 0 || !isConstant(op.getWeights()) ||
      (op.getBias() && !isConstant(op.getBias())))
    return {};
  chain.take();
  const Product second{.input = {DType::F32, site.out[0].dims()},
                       .weights = {DType::F32, shapeOf(op.getWeights())},
                       .clamp = clampOf(op.getActivation()),
                       .then = chain.takeUnary(),
                       .store = &p.program.weightsOf(op, op.getWeights(), op.getBias(), true)};
  const kernels::Window window = windowOf(op, second.input.shape, second.weights.shape);
  Task task =
      window.outputCount() == 0
          ? Task()
          : kernels::convDepthwiseTask(
                first, windowOf(site.op, first.input.shape, first.weights.shape), second, window);
  if (!task)
    return {};
  chain.absorbInto(site);
  return p.emit(std::move(task), {input, Slot(), Slot(), Slot()},
                {DType::F32, window.resultShape(input.view.dim(0), second.weights.dim(-1))});
}

Slots pool(Planner &p, const Site &site, PoolOp op) {
  const View &x = site.in[0].view;
  const kernels::Window window(kernels::spatial(x.shape), op.getWindow(), op.getStrides(), {},
                               op.getPadding());
  const Slots pooled =
      p.emit(kernels::poolTask(op.getKind(), x, window), p.dense(site.in[0]), site.out[0]);
  const std::optional<Unary> activation = asUnary(op.getActivation());
  if (pooled.empty() || !activation)
    return pooled;
  return p.emit(kernels::unaryTask(*activation, x.dtype, pooled[0].view.size()), pooled,
                site.out[0]);
}

} // namespace

Slots planProduct(Planner &p, Site &site, Product product) {
  Operation *op = site.op;
  const Spec &out = site.out[0];
  const bool isMatmul = isa<MatmulOp>(op);
  const std::optional<unsigned> biasPlace = biasOperandOf(op);
  if (isa<TransposeConvOp>(op) && !site.in[2].known)
    return {};
  const Slot input = isMatmul ? site.in[0] : p.dense(site.in[0]);
  const Slot weights = isMatmul ? site.in[1] : p.dense(site.in[1]);
  const Slot bias = biasPlace ? p.dense(site.in[*biasPlace]) : Slot();
  product.input = input.view;
  product.weights = weights.view;
  if (weights.fixed && (!biasPlace || bias.fixed))
    product.store = &p.program.weightsOf(op, weights.fixed, bias.fixed, !product.multipliesBytes());
  else if (!product.multipliesBytes() && weights.view.dtype != DType::F32)
    return {};
  if (!product.multipliesBytes())
    product.weights.dtype = DType::F32;

  Chain chain(p, product.integers ? Site() : site);
  Slot addend;
  bool hasAddend = false;
  if ((isMatmul || isa<ConvOp>(op)) && product.clamp == Interval()) {
    if (const std::optional<Slot> other = chain.operandOf(Binary::Add);
        other && other->view.size() == elementCount(out.dims()) && other->view.isDense() &&
        broadcastsTo(other->view, out.dims())) {
      addend = *other;
      hasAddend = true;
      product.clamp = clampOf(chain.next<BinaryOp>().getActivation());
      chain.take();
    }
  }
  product.then = chain.takeUnary();
  if (isa<ConvOp>(op) && product.store && !product.multipliesBytes() && !hasAddend)
    if (Slots fused = withDepthwise(p, site, chain, product, input); !fused.empty())
      return fused;

  Task task = productTask(op, product, out.dims());
  if (!task)
    return {};
  chain.absorbInto(site);
  return p.emit(std::move(task), {input, product.store ? Slot() : weights, bias, addend}, out);
}

Slots planLayer(Planner &p, Site &site) {
  const Slots &in = site.in;
  if (auto op = dyn_cast<PoolOp>(site.op))
    return pool(p, site, op);
  if (auto op = dyn_cast<ResizeOp>(site.op); op && in[1].known)
    return p.emit(kernels::resizeTask(op.getKind(), in[0].view, in[1].known.toInts(),
                                      op.getAlignCorners(), op.getHalfPixelCenters()),
                  p.dense(in[0]), site.out[0]);
  if (!isContraction(site.op) || site.out[0].dtype != DType::F32)
    return {};
  if (Slots fused = attention(p, site); !fused.empty())
    return fused;
  return planProduct(p, site, {.clamp = clampOf(activationOf(site.op))});
}

} // namespace lathe::nn
