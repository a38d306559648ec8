#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

constexpr int kMaxSteps = 6;

/// x * c, x / c, x + c or x - c in float32, where the constant is moderate and keeps x's shape.
struct ConstantStep {
  static std::optional<ConstantStep> match(Value value) {
    auto op = value.getDefiningOp<BinaryOp>();
    if (!op || !isArithmetic(op.getKind()) || dtypeOf(op) != DType::F32 ||
        !isConstant(op.getRhs()) || !broadcastsInto(op.getRhs(), op.getLhs()) ||
        isConstant(op.getLhs()) || elementCount(shapeOf(op.getRhs())) > 1 << 16)
      return std::nullopt;
    const ConstantStep step{op, isMultiplicative(op.getKind())};
    const bool moderate = llvm::all_of(constantValue(op.getRhs()).toDoubles(),
                                       [&](double c) { return mayRegroup(c, step.scales); });
    return moderate ? std::optional(step) : std::nullopt;
  }

  static std::optional<ConstantStep> matchPlain(Value value) {
    std::optional<ConstantStep> step = match(value);
    return step && step->op.getActivation() == Activation::None ? step : std::nullopt;
  }

  /// The constant as a factor or an addend.
  Value amount(Builder &b) {
    hoistConstant(b, op.getRhs());
    if (op.getKind() == Binary::Div)
      return b.div(1.0, op.getRhs());
    return op.getKind() == Binary::Sub ? b.unary(Unary::Neg, op.getRhs()) : op.getRhs();
  }

  bool isScalarFactor() { return scales && elementCount(shapeOf(op.getRhs())) == 1; }

  BinaryOp op;
  bool scales;
};

/// Whether a factor can go into the weights that follow. Where it undoes an offset and a spread of
/// its input, as a table's normalization does, the layer would get numbers that cancel, and weights
/// too unequal to share a scale.
bool mayJoinWeights(ConstantStep step) {
  constexpr double kMaxSpread = 16;
  double largest = 0;
  double smallest = kInfinity;
  for (const double number : constantValue(step.op.getRhs()).toDoubles()) {
    const double factor = std::abs(step.op.getKind() == Binary::Div ? 1 / number : number);
    largest = std::max(largest, factor);
    smallest = std::min(smallest, factor);
  }
  const Value input = step.op.getLhs();
  if (auto shift = input.getDefiningOp<BinaryOp>();
      shift && isAdditive(shift.getKind()) && isConstant(shift.getRhs()) &&
      !llvm::all_of(constantValue(shift.getRhs()).toDoubles(),
                    [&](double offset) { return mayRegroup(offset * largest, false); }))
    return false;
  // The channels of a norm's result are alike, so a small gain marks one that matters little.
  BinaryOp product = input.getDefiningOp<BinaryOp>();
  const bool followsNorm =
      isa_and_nonnull<NormalizeOp>(input.getDefiningOp()) ||
      (product && llvm::any_of(product->getOperands(), [](Value operand) {
         return matchUnary(operand, Unary::Rsqrt) || matchUnary(operand, Unary::Sqrt);
       }));
  return followsNorm || largest <= kMaxSpread * smallest;
}

/// (x * a) * b -> x * (a * b) and (x + a) + b -> x + (a + b), also with / and -.
Values mergeSteps(Builder &b, BinaryOp op) {
  std::optional<ConstantStep> inner =
      op.getLhs().hasOneUse() ? ConstantStep::matchPlain(op.getLhs()) : std::nullopt;
  std::optional<ConstantStep> outer = inner ? ConstantStep::match(op) : std::nullopt;
  if (!outer || inner->scales != outer->scales)
    return decline("the two steps are not both sums or both products");
  const Shape first = shapeOf(inner->op.getRhs());
  const Shape second = shapeOf(op.getRhs());
  if (elementCount(broadcastShapes(first, second)) >
      std::max(elementCount(first), elementCount(second)))
    return decline("the merged constant would be larger than either");
  const Binary kind = outer->scales ? Binary::Mul : Binary::Add;
  return b.binary(kind, inner->op.getLhs(), b.binary(kind, inner->amount(b), outer->amount(b)),
                  op.getActivation());
}

/// The op, if it adds, subtracts or multiplies by an integer scalar.
BinaryOp matchIntegerStep(Value value) {
  auto op = value.getDefiningOp<BinaryOp>();
  const bool matches = op && isArithmetic(op.getKind()) && op.getKind() != Binary::Div &&
                       isInteger(dtypeOf(op)) && op.getActivation() == Activation::None &&
                       isConstant(op.getRhs()) && rankOf(op.getRhs()) == 0;
  return matches ? op : nullptr;
}

/// Any chain of integer steps -> x * a + b, which is exact since integers wrap around: the size
/// (n - 1) * 2 + 2 of a transposed convolution.
Values mergeIntegerSteps(Builder &b, BinaryOp op) {
  SmallVector<BinaryOp> chain;
  for (BinaryOp step = matchIntegerStep(op); step && chain.size() < kMaxSteps;
       step = step.getLhs().hasOneUse() ? matchIntegerStep(step.getLhs()) : nullptr)
    chain.push_back(step);
  auto multiplies = [](BinaryOp step) { return step.getKind() == Binary::Mul; };
  if (chain.size() < 2 || (chain.size() == 2 && multiplies(chain[0]) != multiplies(chain[1])))
    return decline("the chain is as short as it can be");
  Value factor = b.scalar(dtypeOf(op), 1);
  Value offset = b.scalar(dtypeOf(op), 0);
  for (BinaryOp step : llvm::reverse(chain)) {
    offset = b.binary(step.getKind(), offset, step.getRhs());
    factor = multiplies(step) ? b.mul(factor, step.getRhs()) : factor;
  }
  return b.add(b.mul(chain.back().getLhs(), factor), offset);
}

/// How many of the op's first operands it is linear in.
unsigned linearOperands(Operation *op) {
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return !matmul.getBias() && matmul.getActivation() == Activation::None ? 2 : 0;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Sum || reduce.getKind() == Reduction::Mean ? 1 : 0;
  if (isa<BinaryOp>(op))
    return matchBinary(op->getResult(0), Binary::Mul) ? 2 : 0;
  return onlyPermutes(op) ? 1 : 0;
}

/// Looks back from `value`, through linear ops that nothing else uses, for a value that `replace`
/// has a replacement for. Gives `value` as made from that, or null.
Value replaceUpstream(Builder &b, Value value, function_ref<Value(Value)> replace, int steps) {
  Operation *op = value.getDefiningOp();
  if (!op || steps == 0 || isConstant(op))
    return {};
  for (unsigned i = 0; i < linearOperands(op); ++i) {
    const Value operand = op->getOperand(i);
    if (!operand.hasOneUse())
      continue;
    Value changed = replace(operand);
    if (!changed)
      changed = replaceUpstream(b, operand, replace, steps - 1);
    if (!changed)
      continue;
    Values operands(op->getOperands());
    operands[i] = changed;
    return Builder(b.ops, op->getLoc()).remake(op, operands)[0];
  }
  return {};
}

/// linear(layer(x)) * c -> linear(layer(x) * c), which then folds: the scale of attention.
Values raiseFactor(Builder &b, BinaryOp op) {
  std::optional<ConstantStep> step =
      op.getLhs().hasOneUse() ? ConstantStep::matchPlain(op) : std::nullopt;
  if (!step || !step->isScalarFactor())
    return decline("it is no product with one number");
  auto scaleLayer = [&](Value value) -> Value {
    const Layer layer(value.getDefiningOp());
    if (!layer.hasOwnWeights() || layer.activation() != Activation::None ||
        (layer.bias() && !isConstant(layer.bias())))
      return {};
    return b.binary(op.getKind(), value, b.reshape(op.getRhs(), Dims()));
  };
  const Value raised = replaceUpstream(b, op.getLhs(), scaleLayer, kMaxSteps);
  return raised ? raised : Values();
}

/// layer(linear(x * c)) -> layer(linear(x)) with scaled weights: the 1/6 of a hard sigmoid.
Values absorbFactor(Builder &b, Operation *op) {
  const Layer layer(op);
  if (!layer.hasOwnWeights() || !layer.input().hasOneUse())
    return decline("its weights or its input have other users");
  Value factor;
  auto dropFactor = [&](Value value) -> Value {
    std::optional<ConstantStep> step = ConstantStep::matchPlain(value);
    if (!step || !step->isScalarFactor() || !mayJoinWeights(*step))
      return {};
    factor = b.reshape(step->amount(b), Dims());
    return step->op.getLhs();
  };
  const Value input = replaceUpstream(b, layer.input(), dropFactor, kMaxSteps);
  if (!input)
    return decline("the factor's input cannot be rearranged");
  Values operands(op->getOperands());
  operands[0] = input;
  operands[1] = b.mul(layer.weights(), factor);
  return b.remake(op, operands);
}

/// The axis of the weights that runs over all channels of the layer's input, if there is one.
std::optional<int64_t> inputAxisOf(const Layer &layer) {
  int64_t axis = rankOf(layer.weights()) - 1;
  if (auto matmul = dyn_cast<MatmulOp>(layer.operation())) {
    if (matmul.getTransposeInput() || axis != 1)
      return std::nullopt;
    axis = matmul.getTransposeWeights() ? 1 : 0;
  }
  return dimOf(layer.weights(), axis) == dimOf(layer.input(), -1) ? std::optional(axis)
                                                                  : std::nullopt;
}

/// Padding would be shifted too, so only a layer without it can take an offset of its input.
bool takesInputOffset(const Layer &layer) {
  auto conv = dyn_cast<ConvOp>(layer.operation());
  const bool unpadded =
      conv && (conv.getPadding() == Padding::Valid ||
               elementCount(Dims(shapeOf(layer.weights())).drop_front().drop_back()) == 1);
  return (unpadded || isa<MatmulOp>(layer.operation())) &&
         (!layer.bias() || isConstant(layer.bias()));
}

/// The layer that takes a step made on `use`: its user, or for an offset the other addend of its
/// user, as in a residual connection.
Layer absorberOf(mlir::OpOperand &use, bool scales) {
  Operation *user = use.getOwner();
  if (const Layer layer(user); layer) {
    const bool takes = use.getOperandNumber() == 0 && isConstant(layer.weights()) &&
                       inputAxisOf(layer) &&
                       (scales ? layer.hasOwnWeights() : takesInputOffset(layer));
    return Layer(takes ? user : nullptr);
  }
  auto sum = dyn_cast<BinaryOp>(user);
  if (scales || !sum || sum.getKind() != Binary::Add)
    return Layer(nullptr);
  const Value other = user->getOperand(1 - use.getOperandNumber());
  const Layer layer(other.hasOneUse() ? other.getDefiningOp() : nullptr);
  const bool takes = layer && isConstant(layer.bias()) && layer.activation() == Activation::None &&
                     layer.channels() == dimOf(use.get(), -1) &&
                     layer.operation()->getBlock() == use.get().getParentBlock();
  return Layer(takes ? layer.operation() : nullptr);
}

/// The layer's weights and bias once it has taken in `amount`, a vector along its input's channels.
std::pair<Value, Value> absorbInputStep(Builder &b, const Layer &layer, Value amount, bool scales) {
  const int64_t axis = inputAxisOf(layer).value_or(0);
  const Value weights = layer.weights();
  if (scales)
    return {b.mul(weights, axis == 0 ? b.expandDims(amount, 1) : amount), layer.bias()};
  const Value row = b.expandDims(amount, 0);
  const Value products =
      axis == 0 ? b.matmul(row, weights)
                : b.matmul(row, b.reshape(weights, {-1, dimOf(amount, 0)}), false, true);
  const Value shift = b.reduce(Reduction::Sum, b.reshape(products, {layer.channels(), -1}), 1);
  return {weights, layer.bias() ? b.add(layer.bias(), shift) : shift};
}

/// A step per channel -> nothing, if each user can take it in: the gain and shift of a layer norm.
Values absorbIntoUsers(Builder &b, BinaryOp op) {
  const bool scales = isMultiplicative(op.getKind());
  const int64_t channels = hasRank(op) && rankOf(op) > 0 ? dimOf(op, -1) : kDynamic;
  if (channels <= 0 || !isConstant(op.getRhs()) ||
      !llvm::all_of(op->getUses(), [&](mlir::OpOperand &use) { return absorberOf(use, scales); }))
    return decline("a user cannot take it in");
  std::optional<ConstantStep> step = ConstantStep::matchPlain(op);
  const Shape varying = shapeOf(op.getRhs());
  if (!step || (!varying.empty() && elementCount(varying) != varying.back()) ||
      (scales && !mayJoinWeights(*step)))
    return decline("it is not per channel, or would spoil the weights");

  mlir::IRRewriter rewriter(b.ops);
  Builder there(rewriter, b.location);
  for (mlir::OpOperand *use : llvm::to_vector(llvm::make_pointer_range(op->getUses()))) {
    const Layer layer = absorberOf(*use, scales);
    rewriter.setInsertionPoint(layer.operation());
    const Value amount =
        there.broadcastTo(there.reshape(step->amount(there), -1), there.ints(channels));
    const auto [weights, bias] = layer.operation() == use->getOwner()
                                     ? absorbInputStep(there, layer, amount, scales)
                                     : std::pair(layer.weights(), there.add(layer.bias(), amount));
    layer.setParameters(rewriter, weights, bias);
  }
  return op.getLhs();
}

} // namespace

void addScaleRules(Rules &rules) {
  rules.add<mergeSteps>();
  rules.add<mergeIntegerSteps>();
  rules.add<raiseFactor>();
  rules.add<absorbIntoUsers>();
  rules.addFor<absorbFactor, MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>();
}

} // namespace lathe::nn
