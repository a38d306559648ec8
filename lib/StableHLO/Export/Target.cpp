// What StableHLO takes, and the decompositions of the ops that only it lacks.
#include "NN/IR/Arithmetic.h"
#include "NN/IR/ChannelOps.h"
#include "NN/IR/CompositeOps.h"
#include "NN/IR/Module.h"
#include "NN/IR/SearchOps.h"
#include "NN/Import/Importer.h"
#include "NN/Legalize/Legalize.h"
#include "NN/Transforms/Layer.h"
#include "StableHLO/Export/Spelling.h"
#include "StableHLO/StableHLO.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::hlo {
namespace {

using namespace nn;

StringRef obstacleIn(ValueRange values) {
  for (const Value value : values) {
    if (!findDType(value.getType()))
      continue;
    if (!isNumeric(dtypeOf(value)) || !isa<mlir::FloatType, mlir::IntegerType, mlir::ComplexType>(
                                          mlir::getElementTypeOrSelf(value)))
      return "strings, lists and quantized tensors cannot be written as StableHLO";
    if (!specOf(value).isStatic())
      return "StableHLO is written with fixed sizes: give the inputs' with --input-shape; a size "
             "that depends on data cannot be written";
  }
  return "";
}

Verdict judge(Operation *op) {
  if (isa<ReadVariableOp, AssignVariableOp>(op))
    return {Verdict::Kind::NoForm,
            "StableHLO has no state; make the variable an input and an output"};
  StringRef obstacle = obstacleIn(op->getOperands());
  obstacle = obstacle.empty() ? obstacleIn(op->getResults()) : obstacle;
  const bool isKept = op->hasAttr(kKeptAttributes);
  if (obstacle.empty())
    obstacle = isKept ? obstacleIn(op->getRegion(0).getArguments()) : obstacleTo(op);
  return {obstacle.empty() ? Verdict::Kind::Legal : Verdict::Kind::NoForm, obstacle.str()};
}

/// Lets a rule assume static sizes.
template <typename Op, Values (*Rule)(Builder &, Op)>
Values whenStatic(Builder &b, Op op) {
  return obstacleIn(op->getOperands()).empty() && obstacleIn(op->getResults()).empty() ? Rule(b, op)
                                                                                       : Values();
}

Values inlineComposite(Builder &b, CompositeOp op) {
  if (judge(op).kind == Verdict::Kind::Legal)
    return {};
  return Importer(op->getParentOfType<ModuleOp>(), [](Operation *) -> Lowering { return nullptr; })
      .inlineRegion(b, op.getBody(), op.getInputs());
}

Values splitEpilogue(Builder &b, Operation *op) {
  const Layer layer(op);
  const Activation activation = activationOf(op);
  if (layer && layer.bias())
    return b.binary(Binary::Add, layer.rebuild(b, layer.weights(), Value(), Activation::None),
                    layer.bias(), activation);
  if (activation == Activation::None)
    return {};
  return b.activate(activation,
                    b.remake(op, op->getOperands(), b.kind("activation", Activation::None))[0]);
}

Values expandUnary(Builder &b, UnaryOp op) {
  const Expr x(b, op.getInput());
  if (const std::optional<Interval> range = clampOf(op.getKind()))
    return range->high == kInfinity ? max(x, range->low) : clamp(x, range->low, range->high);
  switch (op.getKind()) {
  case Unary::Square:
    return x * x;
  case Unary::Elu:
    return (x < 0).choose(x.apply(Unary::Expm1), x);
  case Unary::HardSwish:
    return x * (x + 3).apply(Unary::Relu6) * (1.0 / 6);
  case Unary::Swish:
    return x * x.apply(Unary::Logistic);
  case Unary::Softplus:
    return max(x, 0.0) + exp(-abs(x)).apply(Unary::Log1p);
  default:
    return {};
  }
}

Values expandBinary(Builder &b, BinaryOp op) {
  const Expr x(b, op.getLhs());
  const Expr y(b, op.getRhs());
  const Binary kind = op.getKind();
  if (kind == Binary::SquaredDifference)
    return (x - y).apply(Unary::Square);
  if (kind == Binary::Prelu)
    return (x < 0).choose(x * y, x);
  if (kind != Binary::FloorDiv && kind != Binary::FloorMod)
    return {};
  if (kind == Binary::FloorDiv && isFloat(dtypeOf(op)))
    return floor(x / y);
  const Expr rest = x.apply(Binary::Rem, y);
  const Expr roundedUp =
      rest.apply(Binary::NotEqual, 0.0) & (rest < 0).apply(Binary::NotEqual, y < 0);
  return kind == Binary::FloorMod ? roundedUp.choose(rest + y, rest)
                                  : x / y - roundedUp.as(dtypeOf(op));
}

Values expandMean(Builder &b, ReduceOp op) {
  if (op.getKind() != Reduction::Mean)
    return {};
  const DType dtype = dtypeOf(op);
  const DType wide = isInteger(dtype) ? DType::I64 : isNarrowFloat(dtype) ? DType::F32 : dtype;
  const int64_t count =
      elementCount(shapeOf(op.getInput())) / std::max<int64_t>(1, elementCount(shapeOf(op)));
  const Value total =
      b.make<ReduceOp>(b.cast(op.getInput(), wide), op.getAxes(), Reduction::Sum, op.getKeepDims());
  return b.cast(
      b.div(total, static_cast<double>(isInteger(dtype) ? std::max<int64_t>(count, 1) : count)),
      dtype);
}

Values expandSoftmax(Builder &b, SoftmaxOp op) {
  const Expr shifted(b, b.sub(op.getInput(), b.reduce(Reduction::Max, op.getInput(), -1, true)));
  const Expr powers = exp(shifted);
  return op.getLog() ? shifted - log(powers.sum(-1, true)) : powers / powers.sum(-1, true);
}

Values expandStack(Builder &b, StackOp op) {
  return b.concat(llvm::map_to_vector(op.getParts(),
                                      [&](Value part) { return b.expandDims(part, op.getAxis()); }),
                  op.getAxis());
}

template <typename Op>
Values expandParts(Builder &b, Op op) {
  Values parts;
  for (int64_t start = 0; const Value part : op.getParts()) {
    const int64_t size = isa<SplitOp>(*op) ? dimOf(part, op.getAxis()) : 1;
    parts.push_back(
        b.reshape(b.slice(op.getInput(), op.getAxis(), std::exchange(start, start + size), size),
                  shapeOf(part)));
  }
  return parts;
}

Values expandTile(Builder &b, TileOp op) {
  Shape spaced;
  Shape repeated;
  for (auto [size, tiled] : llvm::zip(shapeOf(op.getInput()), shapeOf(op))) {
    spaced.append({1, size});
    repeated.append({size ? tiled / size : 0, size});
  }
  return b.reshape(b.broadcastTo(b.reshape(op.getInput(), spaced), b.ints(repeated)), shapeOf(op));
}

/// For an op that rearranges its first operand as its constants say: run it on the positions.
Values expandAsGather(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  if (!obstacleIn({x, op->getResult(0)}).empty() ||
      !llvm::all_of(op->getOperands().drop_front(), [](Value v) { return isConstant(v); }))
    return {};
  // Position 0 is a zero in front, which is also what such an op pads with.
  const Shape shape = shapeOf(x);
  const bool keepsChannels =
      isa<SpaceToBatchOp, BatchToSpaceOp>(op) && dimOf(op->getOperand(1), 0) + 1 < shape.size();
  Values operands(op->getOperands());
  Shape planes = shape;
  const int64_t channels = keepsChannels ? std::exchange(planes.back(), 1) : 1;
  operands[0] = b.reshape(upTo(b, b.index(elementCount(planes))) + 1, planes);
  const Value rows = b.pad(b.reshape(x, {elementCount(planes), channels}), {1, 0, 0, 0});
  return b.reshape(b.gather(rows, b.remake(op, operands)[0]), shapeOf(op->getResult(0)));
}

/// Each axis by the matrix that resizing an identity gives.
Values expandResize(Builder &b, ResizeOp op) {
  Value x = op.getInput();
  const DType dtype = isFloat(dtypeOf(x)) ? dtypeOf(x) : DType::F32;
  for (const int64_t axis : {1, 2}) {
    const Expr places = upTo(b, b.dim(x, axis));
    const Value size = b.ints({dimOf(op, axis), 1});
    if (op.getKind() == Interpolation::Nearest) {
      x = b.gather(x, flatten(b, b.remake(op, {b.reshape(places, {1, -1, 1, 1}), size})[0]), axis);
      continue;
    }
    const Value identity = equal(places.expand(-1), places).as(dtype).expand(1).expand(0);
    const Value weights = b.squeeze(b.remake(op, {identity, size})[0], {0, 2});
    x = b.moveAxis(b.matmul(b.moveAxis(b.cast(x, dtype), axis, -1), weights, false, true), -1,
                   axis);
  }
  return b.cast(x, dtypeOf(op));
}

Values expandSegments(Builder &b, SegmentReduceOp op) {
  const Reduction kind = op.getKind();
  const std::optional<Binary> combine = kind == Reduction::Sum ? Binary::Add
                                        : kind == Reduction::Prod
                                            ? Binary::Mul
                                            : findKind<Binary>(kindName(kind));
  if (!combine)
    return {};
  const Value nothing =
      b.remake(op, {b.fill(b.ints(0), dtypeOf(op), 0), b.ints({}), b.index(1)})[0];
  return b.make<ScatterNdOp>(b.broadcastTo(nothing, b.shape(op)), b.expandDims(op.getIds(), -1),
                             op.getInput(), OutOfRange::Zero,
                             b.ops.getStringAttr(kindName(*combine)));
}

} // namespace

void legalize(ModuleOp module) {
  Target target{judge};
  Rules &forms = target.ownForms;
  forms.add(inlineComposite);
  forms.addFor<BinaryOp, PoolOp, MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>(splitEpilogue);
  forms.add(expandUnary);
  forms.add(expandBinary);
  forms.add(whenStatic<ReduceOp, expandMean>);
  forms.add(expandSoftmax);
  forms.add(expandStack);
  forms.add(whenStatic<SplitOp, expandParts<SplitOp>>);
  forms.add(whenStatic<UnstackOp, expandParts<UnstackOp>>);
  forms.add(whenStatic<TileOp, expandTile>);
  forms.add(whenStatic<ResizeOp, expandResize>);
  forms.add(whenStatic<SegmentReduceOp, expandSegments>);
  forms.addFor<MirrorPadOp, SpaceToBatchOp, BatchToSpaceOp, SpaceToDepthOp, DepthToSpaceOp>(
      expandAsGather);
  // First on their own, as the legalizer would take a float64 op without a form to float32.
  rewrite(module, forms);
  nn::legalize(module, target);
  for (FuncOp function : module.getOps<FuncOp>()) {
    for (const ValueRange ports :
         {ValueRange(function.getArguments()), ValueRange(function.front().back().getOperands())})
      LATHE_REQUIRE(obstacleIn(ports).empty(), obstacleIn(ports));
  }
}

} // namespace lathe::hlo
