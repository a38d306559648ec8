#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Kernels/Window.h"
#include "Transforms/Passes.h"

namespace lathe::nn {
namespace {

/// The op in the block of `user` that makes `value`, if only one op reads its elements.
Operation *soleProducer(Value value, Operation *user) {
  const bool isSole =
      llvm::count_if(value.getUsers(), [](Operation *op) { return !isa<ShapeOp>(op); }) == 1;
  return isSole && value.getParentBlock() == user->getBlock() ? value.getDefiningOp() : nullptr;
}

/// Builds in the place of `producer`, and gives all its users the result, which has its shape.
void replaceProducer(Builder &b, Operation *producer, function_ref<Value(Builder &)> build) {
  mlir::IRRewriter rewriter(b.ops);
  rewriter.setInsertionPoint(producer);
  Builder there(rewriter, b.location);
  rewriter.replaceOp(producer, build(there));
}

/// The float layer that makes `value` for `user` alone, with no activation yet.
Layer openLayer(Value value, Operation *user) {
  const Layer layer(isRealFloat(value) ? soleProducer(value, user) : nullptr);
  const bool open = layer && layer.activation() == Activation::None && layer.channels() != kDynamic;
  return open ? layer : Layer(nullptr);
}

/// Whether `layer` can take in the op `kind` with a constant per channel.
bool absorbs(const Layer &layer, Binary kind) {
  if (layer.bias() && !isConstant(layer.bias()))
    return false;
  // A batched matmul has no bias in any target.
  if (kind == Binary::Add || kind == Binary::Sub)
    return !isa<MatmulOp>(layer.operation()) || rankOf(layer.weights()) == 2;
  // Scaling weights that are shared would store them twice.
  return (kind == Binary::Mul || kind == Binary::Div) && isConstant(layer.weights()) &&
         layer.weights().hasOneUse();
}

/// The number of trailing axes of `x` that hold `channels` elements, if `constant` varies along
/// no other axis.
std::optional<int64_t> channelRank(Value x, Value constant, int64_t channels) {
  if (!isConstant(constant) || !hasRank(x) || !broadcastsInto(constant, x))
    return std::nullopt;
  const Shape shape = shapeOf(x);
  const Shape varying = shapeOf(constant);
  for (size_t rank = 1; rank <= shape.size(); ++rank)
    if (elementCount(Dims(shape).take_back(rank)) == channels &&
        elementCount(Dims(varying).take_back(rank)) == elementCount(varying))
      return rank;
  return std::nullopt;
}

Value perChannel(Builder &b, Value constant, Dims channelShape) {
  const Value trimmed = b.reshape(constant, Dims(shapeOf(constant)).take_back(channelShape.size()));
  return b.reshape(b.broadcastTo(trimmed, b.ints(channelShape)), elementCount(channelShape));
}

/// layer(x) + c -> a bias; layer(x) * c -> scaled weights. A reshape may lie between.
Values foldIntoLayer(Builder &b, BinaryOp op) {
  auto reshape = matchSole<ReshapeOp>(op.getLhs());
  const Layer layer = openLayer(reshape ? reshape.getInput() : op.getLhs(), op);
  const Binary kind = op.getKind();
  if (!layer || !absorbs(layer, kind))
    return decline("no layer before it can take it in");
  const std::optional<int64_t> rank = channelRank(op.getLhs(), op.getRhs(), layer.channels());
  const bool scales = kind == Binary::Mul || kind == Binary::Div;
  // Narrow floats would round the new weights, and could overflow.
  if (!rank || (scales && isNarrowFloat(dtypeOf(op))))
    return decline("its constant is not per channel, or would round in a narrow float");
  if (scales && llvm::any_of(constantValue(op.getRhs()).toDoubles(), [&](double scale) {
        return !(std::abs(kind == Binary::Mul ? scale : 1 / scale) < 1e18);
      }))
    return decline("its factor is too large for weights");

  replaceProducer(b, layer.operation(), [&](Builder &there) {
    const Value vector = perChannel(there, hoistConstant(there, op.getRhs()),
                                    Dims(shapeOf(op.getLhs())).take_back(*rank));
    const Value weights = scales ? layer.scaledWeights(there, kind, vector) : layer.weights();
    Value bias = layer.bias();
    if (bias || !scales)
      bias = there.binary(kind, bias ? Term(bias) : Term(0.0), vector);
    return layer.rebuild(there, weights, bias, op.getActivation());
  });
  return op.getLhs();
}

bool takesActivation(Operation *op) {
  if (auto binary = dyn_cast_or_null<BinaryOp>(op))
    return isArithmetic(binary.getKind());
  if (auto matmul = dyn_cast_or_null<MatmulOp>(op))
    return rankOf(matmul.getWeights()) == 2;
  return Layer(op) || isa_and_nonnull<PoolOp>(op);
}

/// relu(f(x)) -> f(x) with an activation. A reshape may lie between.
Values fuseActivation(Builder &b, UnaryOp op) {
  const std::optional<Activation> activation = asActivation(op.getKind());
  auto reshape = matchSole<ReshapeOp>(op.getInput());
  const Value source = reshape ? reshape.getInput() : op.getInput();
  Operation *producer = soleProducer(source, op);
  if (!activation || !isRealFloat(op) || !takesActivation(producer) ||
      activationOf(producer) != Activation::None)
    return decline("its producer cannot take this activation");
  replaceProducer(b, producer, [&](Builder &there) {
    return there.remake(producer, producer->getOperands(), b.kind("activation", *activation))[0];
  });
  return op.getInput();
}

/// conv(pad(x), valid) -> conv(x, same), where that pads exactly as much on every side.
template <typename Conv>
Values fusePadding(Builder &b, Conv op) {
  auto pad = op.getInput().template getDefiningOp<PadOp>();
  if (!pad || op.getPadding() != Padding::Valid || uniformValue(pad.getValue()) != 0)
    return decline("it is not VALID after a pad of zeros");
  Shape same{0, 0};
  for (auto [i, stride, dilation] : llvm::enumerate(op.getStrides(), op.getDilations())) {
    // With stride 1 the padding is the same for every size.
    const int64_t size = stride == 1 ? 1 : shapeOf(pad.getInput())[i + 1];
    const kernels::WindowAxis axis(size, shapeOf(op.getWeights())[i + 1], stride, dilation,
                                   Padding::Same);
    same.append({axis.padBefore, axis.padAfter});
  }
  same.append({0, 0});
  if (constantInts(pad.getAmounts()) != same)
    return decline("the pad is not that of SAME");
  Values operands(op->getOperands());
  operands[0] = pad.getInput();
  return b.remake(op, operands, b.kind("padding", Padding::Same));
}

/// Whether one is [batch, 1, width, channels], and the other that without its height.
bool differByHeight(Value image, Value rows) {
  return hasRank(image) && hasRank(rows) && rankOf(image) == 4 && rankOf(rows) == 3 &&
         shapeOf(image) == Shape{dimOf(rows, 0), 1, dimOf(rows, 1), dimOf(rows, 2)} &&
         asReshapeOperand(shapeOf(rows));
}

Value reshapedFrom(Value x) {
  Operation *op = x.getDefiningOp();
  return onlyReshapes(op) ? op->getOperand(0) : Value();
}

Value imageBehind(Value rows) {
  const Value image = reshapedFrom(rows);
  return image && differByHeight(image, rows) ? image : Value();
}

Value rowsBehind(Value image) {
  const Value rows = reshapedFrom(image);
  return rows && differByHeight(image, rows) ? rows : Value();
}

/// batch_to_space(conv(space_to_batch(x))) -> a dilated conv(pad(x))
Values fuseDilation(Builder &b, BatchToSpaceOp op) {
  // A convolution over one axis is often one over an image of height 1.
  const Value image = imageBehind(op.getInput());
  const Value convolved = image ? image : op.getInput();
  Operation *conv =
      op.getInput().hasOneUse() && convolved.hasOneUse() ? convolved.getDefiningOp() : nullptr;
  if (!isa_and_nonnull<ConvOp, DepthwiseConvOp>(conv))
    return decline("no convolution comes before it");
  const Value rows = image ? rowsBehind(conv->getOperand(0)) : conv->getOperand(0);
  auto spread = rows ? rows.getDefiningOp<SpaceToBatchOp>() : nullptr;
  std::optional<Shape> block = constantInts(op.getBlock());
  if (!spread || !block || constantInts(spread.getBlock()) != block)
    return decline("no space_to_batch with its block comes before that");
  if (image)
    block->insert(block->begin(), 1);
  const Attribute ones = b.ops.getDenseI64ArrayAttr(Shape(block->size(), 1));
  const std::optional<Shape> crops = constantInts(op.getCrops());
  std::optional<Shape> amounts = constantInts(spread.getAmounts());
  if (!crops || !amounts || conv->getAttr("strides") != ones ||
      conv->getAttr("dilations") != ones ||
      conv->getAttr("padding") != b.kind("padding", Padding::Valid).getValue())
    return decline("the convolution is not plain, or the amounts are not constant");
  for (auto [amount, crop] : llvm::zip(*amounts, *crops))
    if ((amount -= crop) < 0)
      return decline("more is cropped than was padded");
  Values operands(conv->getOperands());
  operands[0] = b.pad(spread.getInput(), concatDims({{0, 0}, *amounts, {0, 0}}));
  if (image)
    operands[0] = b.expandDims(operands[0], 1);
  const Value dilated = b.remake(
      conv, operands, b.ops.getNamedAttr("dilations", b.ops.getDenseI64ArrayAttr(*block)))[0];
  return image ? b.squeeze(dilated, 1) : dilated;
}

/// reshape(matmul(reshape(x), w)) -> reshape(matmul(x, w)), if x already has the rows; else
/// matmul(reshape(x), w), if the outer reshape only regroups them.
Values multiplyUnflattened(Builder &b, ReshapeOp op) {
  auto matmul = matchSole<MatmulOp>(op.getInput());
  auto flatten = matmul ? matmul.getInput().getDefiningOp<ReshapeOp>() : nullptr;
  if (!flatten || matmul.getTransposeInput() || rankOf(matmul.getWeights()) != 2)
    return decline("its product does not read a flattened tensor");
  const Value rows = flatten.getInput();
  Values operands(matmul->getOperands());
  if (!hasRank(rows) || rankOf(rows) < 2 || dimOf(rows, -1) == kDynamic ||
      dimOf(rows, -1) != dimOf(flatten, -1)) {
    if (!canReshapeLike(op) || rankOf(op) <= 2 || rankOf(op) > 4 || dimOf(op, -1) == kDynamic ||
        dimOf(op, -1) != dimOf(matmul, -1) || dimOf(flatten, -1) <= 0 || !flatten->hasOneUse())
      return decline("it does not restore the flattened axes");
    operands[0] = b.reshape(rows, concatDims({Dims(shapeOf(op)).drop_back(), dimOf(flatten, -1)}));
    return b.remake(matmul, operands);
  }
  operands[0] = rows;
  return b.reshape(b.remake(matmul, operands)[0], op.getShape());
}

/// reshape(reduce(x)) -> reduce(x), where keeping or dropping the reduced axes gives that shape.
Values fuseKeepDims(Builder &b, ReshapeOp op) {
  auto reduce = matchSole<ReduceOp>(op.getInput());
  const std::optional<Shape> axes = reduce ? constantInts(reduce.getAxes()) : std::nullopt;
  if (!axes || !hasRank(reduce.getInput()) || !canReshapeLike(op))
    return decline("no reduction with constant axes comes before it");
  Shape other = shapeOf(reduce.getInput());
  const Shape reduced = resolveAxes(*axes, rankOf(reduce.getInput()));
  for (const int64_t axis : llvm::reverse(reduced)) {
    other[axis] = 1;
    if (reduce.getKeepDims())
      other.erase(other.begin() + axis);
  }
  if (other != shapeOf(op))
    return decline("it does not put the reduced axes back");
  return b.reduce(reduce.getKind(), reduce.getInput(), reduced, !reduce.getKeepDims());
}

} // namespace

void addFusionRules(Rules &rules) {
  rules.add<foldIntoLayer>();
  rules.add<fuseActivation>();
  rules.add<fusePadding<ConvOp>>();
  rules.add<fusePadding<DepthwiseConvOp>>();
  rules.add<fuseDilation>();
  rules.add<multiplyUnflattened>();
  rules.add<fuseKeepDims>();
}

} // namespace lathe::nn
