// A file may meet any back end, so each of these holds by default. docs/targets.md lists them.
#include "Target/LiteRT/Export/Workarounds.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Epilogue.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// The GPU takes the first axis of a tensor for its batch, and confuses the two below rank 4.
bool hasMisplacedBatch(Value x) { return maySuitGpu(x) && rankOf(x) < kGpuRank && dimOf(x, 0) > 1; }

Value constantBehind(Value x) {
  auto expanded = x.getDefiningOp<DequantizeOp>();
  return expanded ? expanded.getInput() : x;
}

Value withoutLeadingAxes(Builder &b, Value x, int64_t count) {
  return b.squeeze(x, iota(0, count));
}

/// XNNPACK's mean is wrong where a strided window is much larger than the image.
Values averageByConvolving(Builder &b, PoolOp op) {
  const Value x = op.getInput();
  auto mayOverhang = [&](int64_t axis) {
    return op.getWindow()[axis] > 3 && op.getStrides()[axis] > 1 &&
           dimOf(x, axis + 1) < op.getWindow()[axis];
  };
  if (op.getKind() != Reduction::Mean || op.getPadding() != Padding::Same || rankOf(x) != 4 ||
      !(mayOverhang(0) || mayOverhang(1)))
    return decline("its window cannot overhang the image");
  auto sums = [&](Value image) {
    const Value ones = b.fill(sizes(b, {1, op.getWindow()[0], op.getWindow()[1], b.dims(image, 3)}),
                              DType::F32, 1);
    return b.make<DepthwiseConvOp>(image, ones, Value(), op.getStrides(), Shape{1, 1},
                                   Padding::Same);
  };
  const Value counts = sums(b.fill(sizes(b, {1, b.dims(x, {1, 2}), 1}), DType::F32, 1));
  return b.binary(Binary::Div, sums(x), counts, op.getActivation());
}

/// The GPU lays a constant out in other ways than a computed tensor. They agree if both have the
/// same rank, and for floats, if the constant's first axis is then not taken for a batch.
Values alignWithConstant(Builder &b, BinaryOp op) {
  const unsigned side = isConstant(constantBehind(op.getRhs())) ? 1 : 0;
  Values operands(op->getOperands());
  Value &fixed = operands[side];
  Value &computed = operands[1 - side];
  const bool isInteger = dtypeOf(fixed) == DType::I32;
  if (!isConstant(constantBehind(fixed)) || !maySuitGpu(op) || rankOf(fixed) == 0 ||
      op.getKind() == Binary::Prelu ||
      (isInteger ? rankOf(computed) == 0 : dtypeOf(fixed) != DType::F32))
    return decline("it has no constant that the GPU would misplace");
  if (!isInteger && rankOf(fixed) == rankOf(op) && hasMisplacedBatch(fixed)) {
    computed = withRank(b, computed, rankOf(op) + 1);
    return withoutLeadingAxes(b, b.remake(op, operands)[0], 1);
  }
  Value &lower = isInteger && rankOf(fixed) < rankOf(op) ? fixed : computed;
  if (rankOf(lower) == rankOf(op) || rankOf(lower) == 0)
    return decline("the ranks agree");
  lower = withRank(b, lower, rankOf(op));
  return b.remake(op, operands);
}

Values compareSmallNumbers(Builder &b, BinaryOp op) {
  return isComparison(op.getKind()) ? narrowSmallNumbers(b, op) : Values();
}

/// The GPU misreads a condition with fewer axes.
Values liftCondition(Builder &b, SelectOp op) {
  const Value condition = op.getCondition();
  if (!maySuitGpu(op) || rankOf(condition) == 0 || rankOf(condition) == rankOf(op))
    return decline("the GPU reads its condition rightly");
  return b.remake(op, {withRank(b, condition, rankOf(op)), op.getOnTrue(), op.getOnFalse()});
}

Values liftVector(Builder &b, SoftmaxOp op) {
  return !op.getLog() && hasMisplacedBatch(op) && rankOf(op) == 1 ? liftRank(b, op, 1) : Values();
}

/// The GPU ignores both options, and misreads a negative axis.
Values sumPlainly(Builder &b, CumulativeSumOp op) {
  const std::optional<Shape> given = constantInts(op.getAxis());
  if (!given || dtypeOf(op) != DType::F32 || !maySuitGpu(op))
    return decline("the GPU does not take it");
  const int64_t axis = resolveAxis((*given)[0], rankOf(op));
  if (axis != (*given)[0])
    return b.remake(op, {op.getInput(), b.index(axis)});
  if (!op.getExclusive() && !op.getBackward())
    return axis == 0 && hasMisplacedBatch(op) ? liftRank(b, op, 1) : Values();
  if (dimOf(op, axis) == kDynamic)
    return decline("the axis has a dynamic size");
  auto oriented = [&](Value x) {
    return op.getBackward() ? b.make<ReverseOp>(x, b.ints(axis)) : x;
  };
  Value x = oriented(op.getInput());
  if (op.getExclusive())
    x = b.slice(padAlong(b, x, axis, 1, int64_t{0}), axis, 0, dimOf(op, axis));
  return oriented(b.make<CumulativeSumOp>(x, op.getAxis(), false, false));
}

/// The GPU then writes nothing, unless it can make the pad a part of a max pool.
bool padsWithInfinity(Operation *op, Dims amounts) {
  auto pad = dyn_cast<PadOp>(op);
  const double value = pad ? uniformValue(pad.getValue()).value_or(0) : 0;
  if (std::isfinite(value))
    return false;
  auto pool = op->hasOneUse() ? dyn_cast<PoolOp>(*op->user_begin()) : nullptr;
  return !pool || pool.getKind() != Reduction::Max || pool.getPadding() != Padding::Valid ||
         value != -kInfinity ||
         llvm::count(amounts.take_front(2), 0) + llvm::count(amounts.take_back(2), 0) != 4;
}

/// Where it has no right form, a fifth axis keeps the GPU away.
Values liftPad(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  const std::optional<Shape> amounts = constantInts(op->getOperand(1));
  if (!amounts || !maySuitGpu(x) || rankOf(x) < 3)
    return decline("the GPU pads it rightly, or not at all");
  const bool padsFirst = (*amounts)[0] != 0 || (*amounts)[1] != 0;
  if (dtypeOf(x) != DType::F32)
    return isa<PadOp>(op) && dtypeOf(x) == DType::I32 ? liftRank(b, op, kGpuRank + 1 - rankOf(x))
                                                      : Values();
  if (padsWithInfinity(op, *amounts))
    return liftRank(b, op, kGpuRank + 1 - rankOf(x));
  const bool isWrong =
      rankOf(x) == 3 ? padsFirst || dimOf(x, 0) > 1 : padsFirst && dimOf(x, 0) <= 1;
  return isWrong ? liftRank(b, op, 1) : Values();
}

/// The GPU takes any gather by a vector, and ignores its batch axes.
Values gatherByColumn(Builder &b, GatherOp op) {
  if (op.getBatchRank() != 1 || !hasRank(op.getIndices()) || rankOf(op.getIndices()) != 1 ||
      !maySuitGpu(op.getInput()))
    return decline("it takes no single index for each row");
  return b.squeeze(b.remake(op, {op.getInput(), b.expandDims(op.getIndices(), 1)})[0],
                   resolveAxis(op.getAxis(), rankOf(op.getInput())));
}

/// The GPU reverses channels in groups of four.
Values reverseByGathering(Builder &b, ReverseOp op) {
  const std::optional<Shape> axes = constantInts(op.getAxes());
  if (!axes || axes->size() != 1 || !maySuitGpu(op) || rankOf(op) < 2 ||
      resolveAxis((*axes)[0], rankOf(op)) != rankOf(op) - 1 || dimOf(op, -1) < 2 ||
      dimOf(op, -1) % 4 == 0 || !DTypeSet{DType::F32, DType::I32, DType::Bool}.has(dtypeOf(op)))
    return decline("it is no reversal of channels that the GPU gets wrong");
  return b.gather(op.getInput(), b.ints(llvm::to_vector(llvm::reverse(iota(0, dimOf(op, -1))))),
                  -1);
}

/// The GPU works SAME padding out from the input's size, where the output's decides it.
Values cropTransposedConv(Builder &b, TransposeConvOp op) {
  if (op.getPadding() != Padding::Same || rankOf(op) != 4 || !maySuitGpu(op) ||
      !specOf(op.getWeights()).isStatic() || !isConstant(op.getShape()) || !specOf(op).isStatic())
    return decline("it is no SAME convolution of fixed sizes for the GPU");
  Shape whole = shapeOf(op);
  Shape starts(4, 0);
  bool isMisplaced = false;
  for (const int64_t axis : {1, 2}) {
    const int64_t stride = op.getStrides()[axis - 1];
    const int64_t kernelSize = dimOf(op.getWeights(), axis);
    const int64_t steps = llvm::divideCeilSigned(whole[axis], stride) - 1;
    whole[axis] = std::max(whole[axis], steps * stride + kernelSize);
    starts[axis] = (whole[axis] - dimOf(op, axis)) / 2;
    isMisplaced |= starts[axis] != std::max<int64_t>(0, kernelSize - 1 - steps % stride) / 2;
  }
  if (!isMisplaced)
    return decline("the GPU finds the same padding");
  Values operands(op->getOperands());
  operands[2] = b.ints(whole);
  return b.make<SliceOp>(b.remake(op, operands, b.kind("padding", Padding::Valid))[0],
                         b.ints(starts), op.getShape());
}

/// With a depth multiplier, the GPU gets a filter of one tap wrong, and aborts on a computed one.
Values repeatChannels(Builder &b, DepthwiseConvOp op) {
  const Value weights = op.getWeights();
  const int64_t inputs = dimOf(op.getInput(), -1);
  const int64_t outputs = dimOf(op, -1);
  if (!maySuitGpu(op) || inputs <= 1 || outputs <= inputs ||
      (isConstant(constantBehind(weights)) && elementCount(shapeOf(weights)) != outputs))
    return decline("the GPU handles its depth multiplier");
  const auto sources =
      llvm::map_to_vector(iota(0, outputs), [&](int64_t i) { return i / (outputs / inputs); });
  Values operands(op->getOperands());
  operands[0] = b.gather(op.getInput(), b.ints(sources), -1);
  return b.remake(op, operands);
}

/// The GPU gets groups wrong if their filter is computed.
Values splitComputedGroups(Builder &b, ConvOp op) {
  return maySuitGpu(op) && !isConstant(constantBehind(op.getWeights())) ? splitGroups(b, op)
                                                                        : Values();
}

bool updatesAlongBatch(UpdateSliceOp op) {
  return hasMisplacedBatch(op) && dimOf(op.getUpdate(), 0) != dimOf(op, 0) &&
         DTypeSet{DType::F32, DType::I32, DType::Bool}.has(dtypeOf(op));
}

Value liftedUpdate(Builder &b, UpdateSliceOp op, Value lifted) {
  // Starts are often an iteration's number times a constant, which can take the 0 for nothing.
  BinaryOp scaled = matchBinary(op.getStarts(), Binary::Mul);
  const Value starts = scaled && rankOf(scaled.getLhs()) == 0 && isConstant(scaled.getRhs())
                           ? b.mul(scaled.getLhs(), b.concat({b.ints(0), scaled.getRhs()}, 0))
                           : b.concat({b.ints(0), op.getStarts()}, 0);
  return b.make<UpdateSliceOp>(lifted, b.expandDims(op.getUpdate(), 0), starts);
}

Values liftUpdate(Builder &b, UpdateSliceOp op) {
  return updatesAlongBatch(op)
             ? withoutLeadingAxes(b, liftedUpdate(b, op, b.expandDims(op.getInput(), 0)), 1)
             : Values();
}

/// The same for a list that a loop fills, which so is not reshaped on each iteration.
Values liftCarriedList(Builder &b, WhileOp op) {
  mlir::Block &body = op.getBody().front();
  for (auto [place, yielded] : llvm::enumerate(body.back().getOperands())) {
    auto update = matchSole<UpdateSliceOp>(yielded);
    const Value list = body.getArgument(place);
    if (!update || update.getInput() != list || !list.hasOneUse() || !updatesAlongBatch(update) ||
        !op.getCondition().getArgument(place).use_empty())
      continue;
    const Type lifted = withShape(list.getType(), concatDims({1, shapeOf(list)}));
    Values initial(op->getOperands());
    SmallVector<Type> types(op->getResultTypes());
    initial[place] = b.expandDims(initial[place], 0);
    types[place] = lifted;
    auto loop = WhileOp::create(b.ops, b.location, types, initial);
    loop->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    for (auto [to, from] : llvm::zip(loop->getRegions(), op->getRegions())) {
      to.takeBody(from);
      to.getArgument(place).setType(lifted);
    }
    mlir::IRRewriter rewriter(b.ops);
    rewriter.setInsertionPoint(update);
    Builder inside(rewriter, update.getLoc());
    rewriter.replaceOp(update, liftedUpdate(inside, update, list));
    Values results(ValueRange(loop->getResults()));
    results[place] = withoutLeadingAxes(b, results[place], 1);
    return results;
  }
  return decline("it carries no list that is updated along its batch");
}

Values searchBoolsAsIntegers(Builder &b, ArgReduceOp op) {
  if (op.getKind() != Reduction::Max || dtypeOf(op.getInput()) != DType::Bool ||
      op.getTo() != DType::I32 || !maySuitGpu(op.getInput()))
    return decline("it is no argmax of bools for the GPU");
  return b.remake(op, {b.cast(op.getInput(), DType::I32), op.getAxis()});
}

/// The GPU's FULLY_CONNECTED is wrong with computed weights, and fails on dequantized ones. It
/// takes the first in a batched product, and the second in a convolution.
Values avoidDense(Builder &b, MatmulOp op) {
  const Value x = op.getInput();
  const Value stored = constantBehind(op.getWeights());
  if (!maySuitGpu(x) || rankOf(stored) != 2 || dtypeOf(op) != DType::F32)
    return decline("it is no float32 dense layer for the GPU");
  if (!isConstant(stored))
    return splitEpilogue(b, op);
  if (!isQuantized(stored) || !op.getTransposeWeights() || op.getTransposeInput())
    return decline("its weights are not dequantized [outputs, inputs]");
  kernels::Quantization numbers = quantizationOf(stored.getType());
  const int64_t outputs = dimOf(stored, 0);
  if (numbers.scales.size() > 1 && numbers.grid != Shape{outputs, 1})
    return decline("its weights are quantized in blocks");
  const Shape shape{outputs, 1, 1, dimOf(stored, 1)};
  numbers.grid = numbers.scales.size() > 1 ? Shape{outputs, 1, 1, 1} : Shape();
  const mlir::TensorType type = quantizedType(op.getContext(), numbers, shape);
  Value filter;
  if (auto rounding = stored.getDefiningOp<QuantizeOp>()) {
    // Weights that are rounded as they are written stay so, or all would be in memory at once.
    filter = quantize(b, b.reshape(rounding.getInput(), shape), type);
    setPending(filter.getDefiningOp(), true);
  } else {
    filter = b.constant(toAttribute(type, constantValue(stored).reshaped(shape)));
    releaseConstant(stored);
  }
  const int64_t extra = kGpuRank - rankOf(x);
  const Value pixels = b.make<ConvOp>(withRank(b, x, kGpuRank), dequantize(b, filter), op.getBias(),
                                      Shape{1, 1}, Shape{1, 1}, Padding::Valid, op.getActivation());
  return withoutLeadingAxes(b, pixels, extra);
}

} // namespace

bool maySuitGpu(Value x) {
  return hasRank(x) && rankOf(x) >= 1 && rankOf(x) <= kGpuRank && !isQuantized(x) &&
         llvm::count(shapeOf(x), kDynamic) <= 1;
}

Values liftRank(Builder &b, Operation *op, int64_t extra) {
  const int64_t rank = rankOf(op->getResult(0));
  Values operands(op->getOperands());
  operands[0] = withRank(b, operands[0], rank + extra);
  if (isa<PadOp, MirrorPadOp>(op))
    operands[1] = b.pad(operands[1], {extra, 0, 0, 0});
  if (isa<CumulativeSumOp>(op))
    operands[1] = b.index(resolveAxis((*constantInts(operands[1]))[0], rank) + extra);
  return withoutLeadingAxes(b, b.remake(op, operands)[0], extra);
}

void addWorkarounds(Rules &rules) {
  rules.add<averageByConvolving>();
  addArithmeticWorkarounds(rules);
  rules.add<compareSmallNumbers>();
  rules.add<alignWithConstant>();
  rules.add<reverseByGathering>();
  rules.add<cropTransposedConv>();
  rules.add<repeatChannels>();
  rules.add<splitComputedGroups>();
  rules.add<gatherByColumn>();
  rules.add<liftCondition>();
  rules.add<liftVector>();
  rules.add<sumPlainly>();
  rules.addFor<liftPad, PadOp, MirrorPadOp>();
  rules.add<liftCarriedList>();
  rules.add<liftUpdate>();
  rules.add<searchBoolsAsIntegers>();
  addEmptyProducts(rules);
  addSpareChannels(rules);
  rules.add<avoidDense>();
}

} // namespace lathe::tfl
