// A file may meet any back end, so each of these holds by default. docs/targets.md lists them.
#include "TFLite/Export/Workarounds.h"

#include "NN/IR/Quantization.h"
#include "NN/IR/QuantizedOps.h"
#include "NN/Legalize/Epilogue.h"
#include "NN/Legalize/Means.h"
#include "NN/Transforms/Match.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr int64_t kGpuRank = 4;

/// Whether the GPU may take the op that gives `x`. It reads a dynamic batch as 1.
bool maySuitGpu(Value x) {
  return hasRank(x) && rankOf(x) >= 1 && rankOf(x) <= kGpuRank && !isQuantized(x) &&
         llvm::count(shapeOf(x), kDynamic) <= 1;
}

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
    return {};
  auto sums = [&](Value image) {
    const Value ones = b.fill(sizes(b, {1, op.getWindow()[0], op.getWindow()[1], b.dims(image, 3)}),
                              DType::F32, 1);
    return b.make<DepthwiseConvOp>(image, ones, Value(), op.getStrides(), Shape{1, 1},
                                   Padding::Same);
  };
  const Value counts = sums(b.fill(sizes(b, {1, b.dims(x, {1, 2}), 1}), DType::F32, 1));
  return b.binary(Binary::Div, sums(x), counts, op.getActivation());
}

/// The GPU lays a float constant out by its last axes, and a computed tensor by its first.
Values liftConstantBatch(Builder &b, BinaryOp op) {
  const Value result = op.getResult();
  const bool isMisread = llvm::any_of(op->getOperands(), [&](Value x) {
    return isConstant(constantBehind(x)) && dtypeOf(x) == DType::F32 && hasMisplacedBatch(x) &&
           maySuitGpu(result) && rankOf(x) == rankOf(result);
  });
  return isMisread ? liftRank(b, op, 1) : Values();
}

/// The GPU's LEAKY_RELU is a maximum.
Values avoidSteepLeak(Builder &b, BinaryOp op) {
  const double slope = op.getKind() == Binary::Prelu ? scalarValue(op.getRhs()).value_or(0) : 0;
  if (slope >= 0 && slope <= 1)
    return {};
  return b.binary(slope > 1 ? Binary::Min : Binary::Max, op.getLhs(),
                  b.mul(op.getLhs(), op.getRhs()));
}

/// The GPU does not stretch the last axis of integers: the comparison in a one-hot.
Values compareAsFloats(Builder &b, BinaryOp op) {
  if (!isComparison(op.getKind()) || dtypeOf(op.getLhs()) != DType::I32 || !maySuitGpu(op))
    return {};
  for (const unsigned side : {0, 1}) {
    const Value fixed = op->getOperand(side);
    const Value other = op->getOperand(1 - side);
    // A larger number stays larger, however it is rounded.
    if (isConstant(fixed) && rankOf(fixed) > 0 && dimOf(fixed, -1) > 1 && rankOf(other) > 0 &&
        dimOf(other, -1) == 1 && llvm::all_of(constantValue(fixed).toInts(), [](int64_t n) {
          return std::abs(n) < 1 << 24;
        }))
      return computeIn(b, op, DType::F32);
  }
  return {};
}

Values compareSmallNumbers(Builder &b, BinaryOp op) {
  return isComparison(op.getKind()) ? narrowSmallNumbers(b, op) : Values();
}

/// The GPU misreads a condition with fewer axes.
Values liftCondition(Builder &b, SelectOp op) {
  const Value condition = op.getCondition();
  if (!maySuitGpu(op) || rankOf(condition) == 0 || rankOf(condition) == rankOf(op))
    return {};
  return b.remake(op, {withRank(b, condition, rankOf(op)), op.getOnTrue(), op.getOnFalse()});
}

Values liftVector(Builder &b, SoftmaxOp op) {
  return !op.getLog() && hasMisplacedBatch(op) && rankOf(op) == 1 ? liftRank(b, op, 1) : Values();
}

/// The GPU ignores both options.
Values sumPlainly(Builder &b, CumulativeSumOp op) {
  const std::optional<Shape> given = constantInts(op.getAxis());
  if (!given || dtypeOf(op) != DType::F32 || !maySuitGpu(op))
    return {};
  if (!op.getExclusive() && !op.getBackward())
    return rankOf(op) == 1 && hasMisplacedBatch(op) ? liftRank(b, op, 1) : Values();
  const int64_t axis = resolveAxis((*given)[0], rankOf(op));
  if (dimOf(op, axis) == kDynamic)
    return {};
  auto oriented = [&](Value x) {
    return op.getBackward() ? b.make<ReverseOp>(x, b.ints(axis)) : x;
  };
  Value x = oriented(op.getInput());
  if (op.getExclusive())
    x = b.slice(padAlong(b, x, axis, 1, int64_t{0}), axis, 0, dimOf(op, axis));
  return oriented(b.make<CumulativeSumOp>(x, op.getAxis(), false, false));
}

/// Where it has no right form, a fifth axis keeps the GPU away.
Values liftPad(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  const std::optional<Shape> amounts = constantInts(op->getOperand(1));
  if (!amounts || !maySuitGpu(x) || rankOf(x) < 3)
    return {};
  const bool padsFirst = (*amounts)[0] != 0 || (*amounts)[1] != 0;
  if (dtypeOf(x) != DType::F32)
    return isa<PadOp>(op) && dtypeOf(x) == DType::I32 ? liftRank(b, op, kGpuRank + 1 - rankOf(x))
                                                      : Values();
  const bool isWrong =
      rankOf(x) == 3 ? padsFirst || dimOf(x, 0) > 1 : padsFirst && dimOf(x, 0) <= 1;
  return isWrong ? liftRank(b, op, 1) : Values();
}

bool updatesAlongBatch(UpdateSliceOp op) {
  return hasMisplacedBatch(op) && dimOf(op.getUpdate(), 0) != dimOf(op, 0) &&
         DTypeSet{DType::F32, DType::I32, DType::Bool}.has(dtypeOf(op));
}

Value liftedUpdate(Builder &b, UpdateSliceOp op, Value lifted) {
  // Starts are often a trip's number times a constant, which can take the 0 for nothing.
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

/// The same for a list that a loop fills, which so is not reshaped on each trip.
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
  return {};
}

Values searchBoolsAsIntegers(Builder &b, ArgReduceOp op) {
  if (op.getKind() != Reduction::Max || dtypeOf(op.getInput()) != DType::Bool ||
      op.getTo() != DType::I32 || !maySuitGpu(op.getInput()))
    return {};
  return b.remake(op, {b.cast(op.getInput(), DType::I32), op.getAxis()});
}

/// The GPU's FULLY_CONNECTED is wrong with computed weights, and fails on dequantized ones. It
/// takes the first in a batched product, and the second in a convolution.
Values avoidDense(Builder &b, MatmulOp op) {
  const Value x = op.getInput();
  const Value stored = constantBehind(op.getWeights());
  if (!maySuitGpu(x) || rankOf(stored) != 2 || dtypeOf(op) != DType::F32)
    return {};
  if (!isConstant(stored))
    return splitEpilogue(b, op);
  if (!isQuantized(stored) || !op.getTransposeWeights() || op.getTransposeInput())
    return {};
  kernels::Quantization numbers = quantizationOf(stored.getType());
  const int64_t outputs = dimOf(stored, 0);
  if (numbers.high < 16 || (numbers.scales.size() > 1 && numbers.grid != Shape{outputs, 1}))
    return {};
  const Shape shape{outputs, 1, 1, dimOf(stored, 1)};
  numbers.grid = numbers.scales.size() > 1 ? Shape{outputs, 1, 1, 1} : Shape();
  const Value filter = b.constant(toAttribute(quantizedType(op.getContext(), numbers, shape),
                                              constantValue(stored).reshaped(shape)));
  releaseConstant(stored);
  const int64_t extra = kGpuRank - rankOf(x);
  const Value pixels = b.make<ConvOp>(withRank(b, x, kGpuRank), dequantize(b, filter), op.getBias(),
                                      Shape{1, 1}, Shape{1, 1}, Padding::Valid, op.getActivation());
  return withoutLeadingAxes(b, pixels, extra);
}

} // namespace

Values liftRank(Builder &b, Operation *op, int64_t extra) {
  const int64_t rank = rankOf(op->getResult(0));
  Values operands(op->getOperands());
  for (Value &x : MutableArrayRef<Value>(operands).take_front(isa<BinaryOp>(op) ? 2 : 1))
    if (rankOf(x) == rank && (!isa<BinaryOp>(op) || !isConstant(constantBehind(x))))
      x = withRank(b, x, rank + extra);
  // Perhaps only the constant had all the axes.
  if (isa<BinaryOp>(op) && llvm::all_of(operands, [&](Value x) { return rankOf(x) <= rank; })) {
    Value &computed = operands[isConstant(constantBehind(operands[0])) ? 1 : 0];
    computed = withRank(b, computed, rank + extra);
  }
  if (isa<PadOp, MirrorPadOp>(op))
    operands[1] = b.pad(operands[1], {extra, 0, 0, 0});
  if (isa<CumulativeSumOp>(op))
    operands[1] = b.index(resolveAxis((*constantInts(operands[1]))[0], rank) + extra);
  return withoutLeadingAxes(b, b.remake(op, operands)[0], extra);
}

void addWorkarounds(Rules &rules) {
  rules.add(averageByConvolving);
  rules.add(avoidSteepLeak);
  rules.add(compareSmallNumbers);
  rules.add(compareAsFloats);
  rules.add(liftConstantBatch);
  rules.add(liftCondition);
  rules.add(liftVector);
  rules.add(sumPlainly);
  rules.addFor<PadOp, MirrorPadOp>(liftPad);
  rules.add(liftCarriedList);
  rules.add(liftUpdate);
  rules.add(searchBoolsAsIntegers);
  rules.add(avoidDense);
}

} // namespace lathe::tfl
