// What StableHLO takes, and the decompositions of the ops that only it lacks.
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/Build/Windows.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Importer.h"
#include "Import/Resizing.h"
#include "Kernels/Reduce.h"
#include "Kernels/Window.h"
#include "Target/StableHLO/Export/OpEmitter.h"
#include "Target/StableHLO/Export/Quantized.h"
#include "Target/StableHLO/StableHLO.h"
#include "Target/StableHLO/State.h"
#include "Transforms/Legalize/Epilogue.h"
#include "Transforms/Legalize/Strategies.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::hlo {
namespace {

using namespace nn;

constexpr const char *kDataDependent =
    "a size depends on data, or may change from iteration to iteration or between branches, which "
    "StableHLO "
    "cannot express; if it follows from the inputs' sizes, fix those with --input-shape";

StringRef obstacleIn(ValueRange values) {
  for (Value value : values) {
    if (!findDType(value.getType()))
      continue;
    if (!isNumeric(dtypeOf(value)))
      return "StableHLO has no strings, and no lists whose items differ in shape";
    if (!hasRank(value))
      return "StableHLO needs ranks: give the inputs' shapes with --input-shape";
    if (!specOf(value).isStatic() &&
        !hasDynamicInput(value.getParentRegion()->getParentOfType<FuncOp>()))
      return kDataDependent;
  }
  return "";
}

bool followsFromSizes(Value integers) {
  llvm::SmallSetVector<Value, 8> needed;
  needed.insert(integers);
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i].getDefiningOp();
    if (!isa_and_nonnull<Computation, ConstantOp>(op))
      return false;
    if (!isConstant(op) && !isa<ShapeOp>(op) &&
        !(isa<QuantizedOp>(op) && isa<ShapeOp>(FloatTwin(op).op)))
      needed.insert_range(op->getOperands());
  }
  return true;
}

/// Whether the op's dynamic sizes are known as soon as those of its operands are.
bool hasPredictableSizes(Operation *op) {
  if (llvm::all_of(op->getResults(),
                   [](Value x) { return !findDType(x.getType()) || specOf(x).isStatic(); }))
    return true;
  if (isa<IfOp, WhileOp>(op)) {
    SizeAnalysis sizes;
    return llvm::all_of(op->getResults(), [&](mlir::OpResult x) {
      Operation *before = isa<IfOp>(op) ? &op->getRegion(0).front().back() : op;
      return !findDType(x.getType()) ||
             sizes.dims(x) == sizes.dims(before->getOperand(x.getResultNumber()));
    });
  }
  if (auto slice = dyn_cast<SliceOp>(op)) {
    const Shape starts = Fact(slice.getStarts()).ints(rankOf(op->getResult(0)), "the starts");
    return followsFromSizes(slice.getSizes()) &&
           (followsFromSizes(slice.getStarts()) ||
            llvm::all_of(iota(0, std::ssize(starts)), [&](int64_t i) {
              return starts[i] != kDynamic || dimOf(slice, i) != kDynamic;
            }));
  }
  if (isa<ReshapeOp>(op) && llvm::count(shapeOf(op->getResult(0)), kDynamic) == 1)
    return true;
  if (isa<ReshapeOp, BroadcastToOp, PadOp, RangeOp, TopKOp, StridedSliceOp>(op))
    return followsFromSizes(op->getOperand(1)) &&
           (!isa<StridedSliceOp>(op) || followsFromSizes(op->getOperand(2)));
  return !isa<NonzeroOp, UniqueOp>(op);
}

Legality checkLegal(Operation *op) {
  StringRef obstacle = obstacleIn(op->getOperands());
  obstacle = obstacle.empty() ? obstacleIn(op->getResults()) : obstacle;
  obstacle = obstacle.empty() && !hasPredictableSizes(op) ? kDataDependent : obstacle;
  if (obstacle.empty() && !isQuantizedFamily(op))
    obstacle =
        op->hasAttr(kKeptAttributes) ? obstacleIn(op->getRegion(0).getArguments()) : obstacleTo(op);
  return {obstacle.empty() ? Legality::Kind::Legal : Legality::Kind::NoForm, obstacle.str()};
}

/// Rules assume ranks, and sizes that are not known to depend on data. Without them a result would
/// have no form either, and the legalizer might turn it back.
bool isRanked(Operation *op) {
  return obstacleIn(op->getOperands()).empty() && obstacleIn(op->getResults()).empty();
}

Values inlineComposite(Builder &b, CompositeOp op) {
  if (checkLegal(op).kind == Legality::Kind::Legal)
    return decline("it is written whole");
  return Importer(op->getParentOfType<ModuleOp>(), [](Operation *) -> Lowering { return nullptr; })
      .inlineRegion(b, op.getBody(), op.getInputs());
}

Values expandFloorMod(Builder &b, BinaryOp op) {
  const Expr x(b, op.getLhs());
  const Expr y(b, op.getRhs());
  if (op.getKind() != Binary::FloorMod)
    return decline("it is no floor remainder");
  const Expr rest = x.apply(Binary::Rem, y);
  return (rest.apply(Binary::NotEqual, 0.0) & (rest < 0).apply(Binary::NotEqual, y < 0))
      .choose(rest + y, rest);
}

Values expandMean(Builder &b, ReduceOp op) {
  if (op.getKind() != Reduction::Mean)
    return decline("it is no mean");
  const DType dtype = dtypeOf(op);
  const DType wide = isInteger(dtype) ? DType::I64 : isNarrowFloat(dtype) ? DType::F32 : dtype;
  const std::optional<Shape> axes = constantInts(op.getAxes());
  if (!axes)
    return decline("its axes are not constant");
  const Value x = op.getInput();
  const Value count = axes->empty()
                          ? b.index(1)
                          : b.reduce(Reduction::Prod, b.dims(x, resolveAxes(*axes, rankOf(x))), 0);
  const Value total =
      b.make<ReduceOp>(b.cast(x, wide), op.getAxes(), Reduction::Sum, op.getKeepDims());
  return b.cast(b.div(total, b.cast(isInteger(dtype) ? b.max(count, 1) : count, wide)), dtype);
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
    if (size == kDynamic)
      return decline("a part's size is dynamic");
    const Value taken =
        b.slice(op.getInput(), op.getAxis(), std::exchange(start, start + size), size);
    parts.push_back(isa<SplitOp>(*op) ? taken : b.squeeze(taken, op.getAxis()));
  }
  return parts;
}

Values expandTile(Builder &b, TileOp op) {
  const Value shape = b.shape(op.getInput());
  const Value ones = b.ints(Shape(rankOf(op), 1));
  const Value spaced = b.reshape(op.getInput(), flatten(b, b.stack({ones, shape}, 1)));
  return b.reshape(b.broadcastTo(spaced, flatten(b, b.stack({op.getMultiples(), shape}, 1))),
                   b.mul(shape, op.getMultiples()));
}

Values expandMirrorPad(Builder &b, MirrorPadOp op) {
  Value x = op.getInput();
  const Value amounts = flatten(b, op.getAmounts());
  const double repeats = op.getMode() == Mirror::Symmetric;
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    const Expr size(b, b.dim(x, axis));
    const Expr before(b, elementOf(b, amounts, 2 * axis));
    const Expr added = before + before.with(elementOf(b, amounts, 2 * axis + 1));
    if (uniformValue(added) == 0)
      continue;
    const Expr at = upTo(b, size + added) - before;
    x = b.gather(
        x, (at < 0).choose(-at - repeats, (at < size).choose(at, size * 2 + (repeats - 2) - at)),
        axis);
  }
  return x;
}

/// Any range is start + step * (0, 1, ...).
Values expandRange(Builder &b, RangeOp op) {
  if (obstacleTo(op).empty())
    return decline("it is an iota already");
  const Expr start(b, op.getStart());
  const Expr step(b, op.getStep());
  const Expr span = start.with(op.getLimit()) - start;
  const Expr count =
      isFloat(dtypeOf(op)) ? (span / step).apply(Unary::Ceil) : (span + step - sign(step)) / step;
  return start + step * upTo(b,
                             dimOf(op, 0) == kDynamic ? max(count.as(DType::I32), 0.0).value
                                                      : b.index(dimOf(op, 0)),
                             dtypeOf(op));
}

Values padAtRuntime(Builder &b, Operation *op) {
  if (!isRanked(op) || !needsRuntimePadding(op))
    return decline("its padding is known");
  auto list = [&](StringRef name) {
    return Shape(op->getAttrOfType<mlir::DenseI64ArrayAttr>(name).asArrayRef());
  };
  auto pool = dyn_cast<PoolOp>(op);
  const SlidingWindow window{
      pool ? list("window") : Shape(kernels::spatial(shapeOf(op->getOperand(1)))), list("strides"),
      pool ? Shape(pool.getWindow().size(), 1) : list("dilations"), Padding::Same};
  if (!isStatic(window.kernelSize))
    return decline("its kernel's size is dynamic");
  const Value x = op->getOperand(0);
  const Reduction kind = pool && pool.getKind() == Reduction::Max ? Reduction::Max : Reduction::Sum;
  auto valid = [&](Value image) {
    Values operands(op->getOperands());
    operands[0] = padToSame(b, image, window, b.constant(kernels::identityOf(kind, dtypeOf(x))));
    return b.remake(op, operands, b.kind("padding", Padding::Valid))[0];
  };
  const Value y = valid(x);
  return pool && kind == Reduction::Sum ? b.div(y, valid(b.fillLike(x, 1))) : y;
}

/// Each axis by the matrix that resizing an identity gives.
Values expandResize(Builder &b, ResizeOp op) {
  if (!isStatic(
          concatDims({kernels::spatial(shapeOf(op.getInput())), kernels::spatial(shapeOf(op))})))
    return decline("its image sizes are dynamic");
  Value x = op.getInput();
  const DType dtype = isFloat(dtypeOf(x)) ? dtypeOf(x) : DType::F32;
  auto resize = [&](Value image, Value size) { return b.remake(op, {image, size})[0]; };
  for (const int64_t axis : {1, 2}) {
    const Value length = b.dim(x, axis);
    if (op.getKind() == Interpolation::Nearest) {
      const Value places = b.reshape(countTo(b, length), {1, -1, 1, 1});
      x = b.gather(x, flatten(b, resize(places, b.ints({dimOf(op, axis), 1}))), axis);
      continue;
    }
    const Value weights = resizingMatrix(b, length, b.dim(op, axis), dtype, resize);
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
    return decline("no scatter combines that way");
  const Value nothing =
      b.remake(op, {b.fill(b.ints(0), dtypeOf(op), 0), b.ints({}), b.index(1)})[0];
  return b.make<ScatterNdOp>(
      b.broadcastTo(nothing, sizes(b, {op.getCount(), sizesOf(b, op.getInput(), 1)})),
      b.expandDims(op.getIds(), -1), op.getInput(), OutOfRange::Zero,
      b.ops.getStringAttr(kindName(*combine)));
}

/// StableHLO can write any quantized op, between conversions if need be. These gain from it.
bool hasIntegerForm(Operation *op) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return isContraction(op) || onlyMovesElements(op) || isa<PoolOp, ResizeOp, SoftmaxOp>(op) ||
         (reduce && reduce.getKind() != Reduction::Prod) ||
         (axisMapOf(op) == AxisMap::Elementwise && !isa<CastOp>(op));
}

/// Float ops stay as they are, but for the layers that the quantizer needs in another form.
Legality checkForQuantizer(Operation *op) {
  auto matmul = dyn_cast<MatmulOp>(op);
  const bool isTurned = matmul && isRealFloat(matmul) && !matmul.getTransposeWeights() &&
                        !matmul.getTransposeInput() && isConstant(matmul.getWeights()) &&
                        rankOf(matmul.getWeights()) == 2;
  if (isa<QuantizedOp>(op)) {
    const FloatTwin twin(op);
    const bool isImageLayer =
        !isContraction(twin.op) || isa<MatmulOp>(twin.op) || rankOf(op->getOperand(0)) == 4;
    return {hasIntegerForm(twin.op) && isImageLayer && isRanked(op) ? Legality::Kind::Legal
                                                                    : Legality::Kind::NoForm};
  }
  return {isTurned && dtypeOf(matmul) == DType::F32 ? Legality::Kind::NoForm
                                                    : Legality::Kind::Legal};
}

} // namespace

TargetRules rulesForQuantizer() {
  TargetRules rules{checkForQuantizer};
  rules.targetPatterns.add<transposeWeights>();
  return rules;
}

bool hasDynamicInput(FuncOp function) {
  return llvm::any_of(function.getArguments(), [](Value x) { return !specOf(x).isStatic(); });
}

void legalize(ModuleOp module, QuantizedTypes types) {
  Rules first;
  first.add<inlineComposite>();
  rewrite(module, first);
  passStateAround(module);
  TargetRules target{checkLegal};
  Rules &forms = target.targetPatterns;
  forms.addFallback(RuleName<expandQuantized>::value, [types](Builder &b, Operation *op) {
    return isQuantizedFamily(op) && isRanked(op) && !isWrittenWhole(op, types)
               ? expandQuantized(b, op, types)
               : Values();
  });
  forms.addFor<splitEpilogue, BinaryOp, PoolOp, MatmulOp, ConvOp, DepthwiseConvOp,
               TransposeConvOp>();
  forms.add<expandFloorMod>(isRanked);
  forms.add<divideDownward>(isRanked);
  forms.add<expandMean>(isRanked);
  forms.add<decomposeSoftmax>();
  forms.add<expandStack>();
  forms.add<expandParts<SplitOp>>(isRanked);
  forms.add<expandParts<UnstackOp>>(isRanked);
  forms.add<expandTile>(isRanked);
  forms.add<expandResize>(isRanked);
  forms.add<expandSegments>(isRanked);
  forms.add<expandMirrorPad>(isRanked);
  forms.add<expandRange>(isRanked);
  forms.addFor<padAtRuntime, ConvOp, DepthwiseConvOp, PoolOp>();
  Rules shared;
  addDecompositions(shared);
  forms.addFallback("", [&](Builder &b, Operation *op) {
    const bool isWanted =
        isa<UnaryOp, BinaryOp>(op)
            ? dtypeOf(op->getOperand(0)) == DType::F64 || isInteger(dtypeOf(op->getOperand(0)))
            : isa<SpaceToBatchOp, BatchToSpaceOp, SpaceToDepthOp, DepthToSpaceOp>(op);
    return isWanted && isRanked(op) && !obstacleTo(op).empty() ? shared.apply(b, op) : Values();
  });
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
