#include "Target/LiteRT/Export/Builtin.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/Movement.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Quantized.h"
#include "Target/LiteRT/Names.h"
#include "Target/LiteRT/Signal.h"
#include "llvm/ADT/TypeSwitch.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kActivation = "fused_activation_function";

Builtin plain(StringRef builtin, Operation *op) { return {builtin, op->getOperands()}; }

Tensor int32(int64_t value) { return Tensor::ofInts(DType::I32, {}, value); }

Builtin exportOp(UnaryOp op) {
  const Unary kind = op.getKind();
  if (kind == Unary::Gelu || kind == Unary::GeluTanh)
    return plain("gelu", op).with("approximate", kind == Unary::GeluTanh);
  if (kind == Unary::Abs && isComplex(dtypeOf(op.getInput())))
    return plain("complex_abs", op);
  return plain(builtinOf(kUnaryBuiltins, kind), op);
}

bool haveOneShape(Value x, Value y) {
  auto first = x.getDefiningOp<BroadcastToOp>();
  auto second = y.getDefiningOp<BroadcastToOp>();
  return (specOf(x).isStatic() && specOf(x) == specOf(y)) ||
         (first && second && first.getShape() == second.getShape());
}

Builtin exportOp(BinaryOp op) {
  const Binary kind = op.getKind();
  if (isArithmetic(kind))
    return plain(builtinOf(kBinaryBuiltins, kind), op).with(kActivation, op.getActivation());
  const bool keepsShape = broadcastsInto(op.getRhs(), op.getLhs());
  if (op.getActivation() != Activation::None || (kind == Binary::Prelu && !keepsShape) ||
      (kind == Binary::Atan2 && !haveOneShape(op.getLhs(), op.getRhs())))
    return {};
  // The kernel fails on a divisor of 0, and does not round the quotient: 1 // 0.1 would be 9.
  if (int exponent = 0;
      kind == Binary::FloorDiv && isFloat(dtypeOf(op)) &&
      std::abs(std::frexp(uniformValue(op.getRhs()).value_or(0), &exponent)) != 0.5)
    return {};
  if (const std::optional<double> slope =
          kind == Binary::Prelu ? scalarValue(op.getRhs()) : std::nullopt)
    return Builtin("leaky_relu", op.getLhs()).with("alpha", static_cast<float>(*slope));
  return plain(builtinOf(kBinaryBuiltins, kind), op);
}

Builtin exportOp(ReduceOp op) {
  return plain(builtinOf(kReductionBuiltins, op.getKind()), op).with("keep_dims", op.getKeepDims());
}

Builtin exportOp(ArgReduceOp op) {
  if (op.getTo() != DType::I32 && op.getTo() != DType::I64)
    return {};
  return plain(op.getKind() == Reduction::Max ? "arg_max" : "arg_min", op)
      .with("output_type", tensorTypeOf(op.getTo()));
}

Builtin exportOp(CumulativeSumOp op) {
  return plain("cumsum", op).with("exclusive", op.getExclusive()).with("reverse", op.getBackward());
}

Builtin exportOp(SoftmaxOp op) {
  return op.getLog() ? plain("log_softmax", op) : plain("softmax", op).with("beta", 1.0F);
}

Builtin exportOp(SqueezeOp op) {
  return plain("squeeze", op)
      .with("squeeze_dims", resolveAxes(op.getAxes(), rankOf(op.getInput())));
}

Builtin exportOp(BroadcastToOp op) {
  return rankOf(op.getInput()) == 0 && findOperator("fill")->dtypes.has(dtypeOf(op))
             ? Builtin("fill", {op.getShape(), op.getInput()})
             : plain("broadcast_to", op);
}

/// The kernel reverses one run of neighbouring axes.
Builtin exportOp(ReverseOp op) {
  return specOf(op.getAxes()).shape == Shape{1} ? plain("reverse_v2", op) : Builtin();
}

/// The GPU takes only bounds that lie within their axis.
Builtin exportOp(StridedSliceOp op) {
  std::optional<Shape> starts = constantInts(op.getStarts());
  std::optional<Shape> stops = constantInts(op.getStops());
  const std::optional<Shape> steps = constantInts(op.getSteps());
  if (!starts || !stops || !steps || !hasRank(op.getInput()))
    return plain("strided_slice", op);
  const Shape sizes = shapeOf(op.getInput());
  int64_t openEnds = 0;
  for (auto [axis, start, stop, step, size] : llvm::enumerate(*starts, *stops, *steps, sizes)) {
    if (step > 0 && size != kDynamic) {
      start = std::clamp(start < 0 ? start + size : start, int64_t{0}, size);
      stop = std::clamp(stop < 0 ? stop + size : stop, int64_t{0}, size);
    } else if (step > 0 && stop == INT32_MAX) {
      openEnds |= int64_t{1} << axis;
      stop = 0;
    }
  }
  auto vector = [](Dims values) {
    return Tensor::ofInts(DType::I32, static_cast<int64_t>(values.size()), values);
  };
  return Builtin("strided_slice", {op.getInput(), vector(*starts), vector(*stops), op.getSteps()})
      .with("end_mask", openEnds);
}

/// These kernels also count a negative axis from the end, for a rank that is not known.
int64_t axisOf(Value x, int64_t axis) { return hasRank(x) ? resolveAxis(axis, rankOf(x)) : axis; }

Builtin exportOp(ConcatOp op) {
  return plain("concatenation", op).with("axis", axisOf(op, op.getAxis()));
}

Builtin exportOp(StackOp op) {
  return plain("pack", op)
      .with("values_count", op->getNumOperands())
      .with("axis", axisOf(op, op.getAxis()));
}

Builtin exportOp(SplitOp op) {
  const Tensor axis = int32(resolveAxis(op.getAxis(), rankOf(op.getInput())));
  return (op.getSizes() ? Builtin("split_v", {op.getInput(), op.getSizes(), axis})
                        : Builtin("split", {axis, op.getInput()}))
      .with("num_splits", op->getNumResults());
}

Builtin exportOp(UnstackOp op) {
  return plain("unpack", op)
      .with("num", op->getNumResults())
      .with("axis", resolveAxis(op.getAxis(), rankOf(op.getInput())));
}

Builtin exportOp(PadOp op) {
  return uniformValue(op.getValue()) == 0 ? Builtin("pad", {op.getInput(), op.getAmounts()})
                                          : plain("padv2", op);
}

template <typename Op>
bool hasPlainIndices(Op op) {
  const DType dtype = dtypeOf(op.getIndices());
  return op.getOutOfRange() == OutOfRange::Error && (dtype == DType::I32 || dtype == DType::I64);
}

Builtin exportOp(GatherOp op) {
  if (!hasPlainIndices(op) || (dtypeOf(op) == DType::String && rankOf(op.getInput()) != 1))
    return {};
  return plain("gather", op)
      .with("axis", axisOf(op.getInput(), op.getAxis()))
      .with("batch_dims", op.getBatchRank());
}

/// The builtin adds slices into zeros.
Builtin exportOp(ScatterNdOp op) {
  if (uniformValue(op.getInput()) != 0 || op.getCombine() != Binary::Add ||
      op.getOutOfRange() != OutOfRange::Error || dtypeOf(op.getIndices()) != DType::I32 ||
      rankOf(op.getIndices()) < 2 || dimOf(op.getIndices(), -1) == 0)
    return {};
  Builtin::Operand shape;
  if (auto zeros = op.getInput().getDefiningOp<BroadcastToOp>())
    shape = zeros.getShape();
  else
    shape = Tensor::ofInts(DType::I32, rankOf(op), shapeOf(op));
  return {"scatter_nd", {op.getIndices(), op.getUpdates(), shape}};
}

Builtin exportOp(LocalResponseNormOp op) {
  return plain("local_response_normalization", op)
      .with("radius", op.getRadius())
      .with("bias", static_cast<float>(op.getBias()))
      .with("alpha", static_cast<float>(op.getAlpha()))
      .with("beta", static_cast<float>(op.getBeta()));
}

/// The kernels take blocks over all the axes between the batch and the channels.
Builtin blocked(StringRef builtin, Operation *op) {
  return dimOf(op->getOperand(1), 0) + 2 == rankOf(op->getOperand(0)) ? plain(builtin, op)
                                                                      : Builtin();
}

/// CONV_2D needs a bias, and XNNPACK needs one for every convolution.
Builtin::Operand biasOrZeros(Value bias, Value result) {
  if (bias || dimOf(result, -1) == kDynamic)
    return bias;
  return Tensor::zeros(dtypeOf(result), dimOf(result, -1));
}

Builtin exportOp(MatmulOp op) {
  const bool isBare = !op.getBias() && op.getActivation() == Activation::None;
  // LiteRT expands small weights once, and then treats them as constant.
  auto expanded = op.getWeights().getDefiningOp<DequantizeOp>();
  const bool isFixed = isConstant(expanded ? expanded.getInput() : op.getWeights());
  const bool isDense = rankOf(op.getWeights()) == 2 && !op.getTransposeInput() &&
                       specOf(op.getWeights()).isStatic() &&
                       ((isFixed && (!expanded || op.getTransposeWeights())) || !isBare);
  if (!isDense)
    return isBare ? plain("batch_matmul", op)
                        .with("adj_x", op.getTransposeInput())
                        .with("adj_y", op.getTransposeWeights())
                  : Builtin();
  if (!op.getTransposeWeights())
    return {};
  // The builtin flattens its input to rows by itself, but on the GPU only if they are its last
  // axis.
  Value input = op.getInput();
  if (auto flatten = input.getDefiningOp<ReshapeOp>();
      flatten && rankOf(input) == 2 && hasRank(flatten.getInput()) &&
      rankOf(flatten.getInput()) >= 2 && rankOf(flatten.getInput()) <= kXnnpackRank &&
      dimOf(flatten.getInput(), -1) == dimOf(op.getWeights(), -1))
    input = flatten.getInput();
  return Builtin("fully_connected", {input, op.getWeights(), op.getBias()})
      .with(kActivation, op.getActivation())
      .with("keep_num_dims", rankOf(op) > 2);
}

template <typename Op>
Builtin windowed(Builtin written, Op op) {
  if (op.getStrides().size() != 2)
    return {};
  return std::move(written)
      .with("padding", op.getPadding())
      .with("stride_h", op.getStrides()[0])
      .with("stride_w", op.getStrides()[1])
      .with(kActivation, op.getActivation());
}

template <typename Op>
Builtin convolution(StringRef builtin, Op op) {
  if (dimOf(op, -1) == kDynamic && !op.getBias())
    return {};
  return windowed(Builtin(builtin, {op.getInput(), op.getWeights(), biasOrZeros(op.getBias(), op)}),
                  op)
      .with("dilation_h_factor", op.getDilations().front())
      .with("dilation_w_factor", op.getDilations().back());
}

/// The 3-D builtins have the weights' axes in TensorFlow's `order`, and the weights come second.
template <typename Op>
Builtin volumetric(Builtin written, Op op, Dims order) {
  const Value weights = op.getWeights();
  if (auto moved = weights.getDefiningOp<TransposeOp>();
      moved && constantInts(moved.getOrder()) == inversePermutation(order))
    written.operands[1] = moved.getInput();
  else if (isConstant(weights))
    written.operands[1] = kernels::transpose(constantValue(weights), order);
  else
    return {};
  if (op.getBias())
    written.operands.emplace_back(op.getBias());
  return std::move(written)
      .with("padding", op.getPadding())
      .with("stride_d", op.getStrides()[0])
      .with("stride_h", op.getStrides()[1])
      .with("stride_w", op.getStrides()[2])
      .with("dilation_d_factor", op.getDilations()[0])
      .with("dilation_h_factor", op.getDilations()[1])
      .with("dilation_w_factor", op.getDilations()[2])
      .with(kActivation, op.getActivation());
}

Builtin exportOp(ConvOp op) {
  if (rankOf(op) != 5)
    return convolution("conv_2d", op);
  const int64_t inputs = dimOf(op.getInput(), -1);
  if (inputs != kDynamic && inputs != dimOf(op.getWeights(), -1))
    return {};
  return volumetric({"conv_3d", op->getOperands().take_front(2)}, op, {1, 2, 3, 4, 0});
}

Builtin exportOp(DepthwiseConvOp op) {
  const int64_t inputs = dimOf(op.getInput(), -1);
  return convolution("depthwise_conv_2d", op)
      .with("depth_multiplier", inputs > 0 && dimOf(op, -1) > 0 ? dimOf(op, -1) / inputs : 0);
}

Builtin exportOp(TransposeConvOp op) {
  if (elementCount(op.getDilations()) != 1)
    return {};
  if (rankOf(op) == 5)
    return volumetric(Builtin("conv_3d_transpose", {op.getShape(), op.getWeights(), op.getInput()}),
                      op, {1, 2, 3, 0, 4});
  Builtin written("transpose_conv", {op.getShape(), op.getWeights(), op.getInput()});
  if (op.getBias())
    written.operands.emplace_back(op.getBias());
  return windowed(written, op);
}

Builtin exportOp(PoolOp op) {
  return windowed(plain(op.getKind() == Reduction::Max ? "max_pool_2d" : "average_pool_2d", op), op)
      .with("filter_height", op.getWindow().front())
      .with("filter_width", op.getWindow().back());
}

Builtin exportOp(ResizeOp op) {
  return plain(op.getKind() == Interpolation::Nearest ? "resize_nearest_neighbor"
                                                      : "resize_bilinear",
               op)
      .with("align_corners", op.getAlignCorners())
      .with("half_pixel_centers", op.getHalfPixelCenters());
}

Builtin exportOp(RandomOp op) {
  if (dtypeOf(op) != DType::F32)
    return {};
  return plain(op.getKind() == Distribution::Normal ? "random_standard_normal" : "random_uniform",
               op)
      .with("seed", op.getSeed())
      .with("seed2", op.getSeed2());
}

} // namespace

Builtin::Builtin(StringRef builtin, ValueRange values)
    : row(findOperator(builtin)), operands(values.begin(), values.end()) {}

Builtin::Builtin(StringRef builtin, std::initializer_list<Operand> operands)
    : row(findOperator(builtin)), operands(operands) {}

Builtin &&Builtin::with(StringRef option, Option value) && {
  options.emplace_back(option, std::move(value));
  return std::move(*this);
}

Builtin builtinFor(Operation *op) {
  if (isQuantizedFamily(op))
    return exportQuantized(op);
  return llvm::TypeSwitch<Operation *, Builtin>(op)
      .Case<UnaryOp, BinaryOp, ReduceOp, ArgReduceOp, CumulativeSumOp, SoftmaxOp, SqueezeOp,
            BroadcastToOp, ReverseOp, ConcatOp, StackOp, SplitOp, UnstackOp, PadOp, GatherOp,
            ScatterNdOp, LocalResponseNormOp, MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp,
            PoolOp, ResizeOp, RandomOp, StridedSliceOp>([](auto typed) { return exportOp(typed); })
      .Case<CastOp, ReshapeOp, ExpandDimsOp, TransposeOp, TileOp, RangeOp, SliceOp, BitcastOp,
            UniqueOp>([&](auto) { return plain(op->getName().stripDialect(), op); })
      .Case<SpaceToDepthOp, DepthToSpaceOp>([&](auto typed) -> Builtin {
        return plain(op->getName().stripDialect(), op).with("block_size", typed.getBlock());
      })
      .Case([&](SegmentReduceOp segments) {
        return plain(cat("unsorted_segment_", kindName(segments.getKind())), op);
      })
      .Case([&](NonzeroOp) { return plain("where", op); })
      .Case([&](SelectOp) { return plain("select_v2", op); })
      .Case([&](TopKOp) { return plain("topk_v2", op); })
      .Case([&](UpdateSliceOp) { return plain("dynamic_update_slice", op); })
      .Case([&](SpaceToBatchOp) { return blocked("space_to_batch_nd", op); })
      .Case([&](BatchToSpaceOp) { return blocked("batch_to_space_nd", op); })
      .Case([&](ShapeOp) -> Builtin {
        return plain("shape", op).with("out_type", tensorTypeOf(DType::I32));
      })
      .Case([&](MirrorPadOp pad) -> Builtin {
        return plain("mirror_pad", op).with("mode", pad.getMode());
      })
      .Case([&](GatherNdOp gather) {
        return hasPlainIndices(gather) ? plain("gather_nd", op) : Builtin();
      })
      .Default(exportSignalOp);
}

} // namespace lathe::tfl
