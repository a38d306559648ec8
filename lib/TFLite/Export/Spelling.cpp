#include "TFLite/Export/Spelling.h"

#include "NN/Transforms/Match.h"
#include "TFLite/Names.h"
#include "llvm/ADT/TypeSwitch.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kActivation = "fused_activation_function";

Spelling plain(StringRef builtin, Operation *op) { return {builtin, op->getOperands()}; }

Tensor int32(int64_t value) { return Tensor::ofInts(DType::I32, {}, value); }

Spelling spellOp(UnaryOp op) {
  const Unary kind = op.getKind();
  if (kind == Unary::Gelu || kind == Unary::GeluTanh)
    return plain("gelu", op).with("approximate", kind == Unary::GeluTanh);
  if (kind == Unary::Abs && isComplex(dtypeOf(op.getInput())))
    return plain("complex_abs", op);
  return plain(builtinOf(kUnaryBuiltins, kind), op);
}

Spelling spellOp(BinaryOp op) {
  const Binary kind = op.getKind();
  if (kind <= Binary::Div)
    return plain(builtinOf(kBinaryBuiltins, kind), op).with(kActivation, op.getActivation());
  const bool keepsShape = broadcastsInto(op.getRhs(), op.getLhs());
  if (op.getActivation() != Activation::None || (kind == Binary::Prelu && !keepsShape) ||
      (kind == Binary::Atan2 &&
       (!specOf(op).isStatic() || specOf(op.getLhs()) != specOf(op.getRhs()))))
    return {};
  if (const std::optional<double> slope =
          kind == Binary::Prelu ? scalarValue(op.getRhs()) : std::nullopt)
    return Spelling("leaky_relu", op.getLhs()).with("alpha", static_cast<float>(*slope));
  return plain(builtinOf(kBinaryBuiltins, kind), op);
}

Spelling spellOp(ReduceOp op) {
  return plain(builtinOf(kReductionBuiltins, op.getKind()), op).with("keep_dims", op.getKeepDims());
}

Spelling spellOp(ArgReduceOp op) {
  if (op.getTo() != DType::I32 && op.getTo() != DType::I64)
    return {};
  return plain(op.getKind() == Reduction::Max ? "arg_max" : "arg_min", op)
      .with("output_type", tensorTypeOf(op.getTo()));
}

Spelling spellOp(CumulativeSumOp op) {
  return plain("cumsum", op).with("exclusive", op.getExclusive()).with("reverse", op.getBackward());
}

Spelling spellOp(SoftmaxOp op) {
  return op.getLog() ? plain("log_softmax", op) : plain("softmax", op).with("beta", 1.0F);
}

Spelling spellOp(SqueezeOp op) {
  return plain("squeeze", op)
      .with("squeeze_dims", resolveAxes(op.getAxes(), rankOf(op.getInput())));
}

Spelling spellOp(BroadcastToOp op) {
  return rankOf(op.getInput()) == 0 && findOperator("fill")->dtypes.has(dtypeOf(op))
             ? Spelling("fill", {op.getShape(), op.getInput()})
             : plain("broadcast_to", op);
}

/// The kernel reverses one run of neighbouring axes.
Spelling spellOp(ReverseOp op) {
  return dimOf(op.getAxes(), 0) == 1 ? plain("reverse_v2", op) : Spelling();
}

Spelling spellOp(ConcatOp op) {
  return plain("concatenation", op).with("axis", resolveAxis(op.getAxis(), rankOf(op)));
}

Spelling spellOp(StackOp op) {
  return plain("pack", op)
      .with("values_count", op->getNumOperands())
      .with("axis", resolveAxis(op.getAxis(), rankOf(op)));
}

Spelling spellOp(SplitOp op) {
  const Tensor axis = int32(resolveAxis(op.getAxis(), rankOf(op.getInput())));
  return (op.getSizes() ? Spelling("split_v", {op.getInput(), op.getSizes(), axis})
                        : Spelling("split", {axis, op.getInput()}))
      .with("num_splits", op->getNumResults());
}

Spelling spellOp(UnstackOp op) {
  return plain("unpack", op)
      .with("num", op->getNumResults())
      .with("axis", resolveAxis(op.getAxis(), rankOf(op.getInput())));
}

Spelling spellOp(PadOp op) {
  return uniformValue(op.getValue()) == 0 ? Spelling("pad", {op.getInput(), op.getAmounts()})
                                          : plain("padv2", op);
}

template <typename Op>
bool hasPlainIndices(Op op) {
  const DType dtype = dtypeOf(op.getIndices());
  return op.getOutOfRange() == OutOfRange::Error && (dtype == DType::I32 || dtype == DType::I64);
}

Spelling spellOp(GatherOp op) {
  if (!hasPlainIndices(op))
    return {};
  return plain("gather", op)
      .with("axis", resolveAxis(op.getAxis(), rankOf(op.getInput())))
      .with("batch_dims", op.getBatchRank());
}

/// CONV_2D needs a bias, and XNNPACK needs one for every convolution.
Spelling::Operand biasOrZeros(Value bias, Value result) {
  if (bias || dimOf(result, -1) == kDynamic)
    return bias;
  return Tensor::zeros(dtypeOf(result), dimOf(result, -1));
}

Spelling spellOp(MatmulOp op) {
  const bool isBare = !op.getBias() && op.getActivation() == Activation::None;
  const bool isDense = rankOf(op.getWeights()) == 2 && !op.getTransposeInput() &&
                       specOf(op.getWeights()).isStatic() &&
                       (isConstant(op.getWeights()) || !isBare);
  if (!isDense)
    return isBare ? plain("batch_matmul", op)
                        .with("adj_x", op.getTransposeInput())
                        .with("adj_y", op.getTransposeWeights())
                  : Spelling();
  if (!op.getTransposeWeights())
    return {};
  // The builtin flattens its input to rows by itself.
  Value input = op.getInput();
  if (auto flatten = input.getDefiningOp<ReshapeOp>(); flatten && rankOf(input) == 2 &&
                                                       hasRank(flatten.getInput()) &&
                                                       rankOf(flatten.getInput()) >= 2)
    input = flatten.getInput();
  return Spelling("fully_connected", {input, op.getWeights(), op.getBias()})
      .with(kActivation, op.getActivation())
      .with("keep_num_dims", rankOf(op) > 2);
}

template <typename Op>
Spelling windowed(Spelling spelling, Op op) {
  if (op.getStrides().size() != 2)
    return {};
  return std::move(spelling)
      .with("padding", op.getPadding())
      .with("stride_h", op.getStrides()[0])
      .with("stride_w", op.getStrides()[1])
      .with(kActivation, op.getActivation());
}

template <typename Op>
Spelling convolution(StringRef builtin, Op op) {
  if (dimOf(op, -1) == kDynamic)
    return {};
  return windowed(
             Spelling(builtin, {op.getInput(), op.getWeights(), biasOrZeros(op.getBias(), op)}), op)
      .with("dilation_h_factor", op.getDilations().front())
      .with("dilation_w_factor", op.getDilations().back());
}

Spelling spellOp(DepthwiseConvOp op) {
  const int64_t inputs = dimOf(op.getInput(), -1);
  return convolution("depthwise_conv_2d", op)
      .with("depth_multiplier", inputs > 0 ? dimOf(op, -1) / inputs : 0);
}

Spelling spellOp(TransposeConvOp op) {
  if (elementCount(op.getDilations()) != 1)
    return {};
  Spelling spelling("transpose_conv", {op.getShape(), op.getWeights(), op.getInput()});
  if (op.getBias())
    spelling.operands.emplace_back(op.getBias());
  return windowed(spelling, op);
}

Spelling spellOp(PoolOp op) {
  return windowed(plain(op.getKind() == Reduction::Max ? "max_pool_2d" : "average_pool_2d", op), op)
      .with("filter_height", op.getWindow().front())
      .with("filter_width", op.getWindow().back());
}

Spelling spellOp(ResizeOp op) {
  return plain(op.getKind() == Interpolation::Nearest ? "resize_nearest_neighbor"
                                                      : "resize_bilinear",
               op)
      .with("align_corners", op.getAlignCorners())
      .with("half_pixel_centers", op.getHalfPixelCenters());
}

Spelling spellOp(RandomOp op) {
  if (dtypeOf(op) != DType::F32)
    return {};
  return plain(op.getKind() == Distribution::Normal ? "random_standard_normal" : "random_uniform",
               op)
      .with("seed", op.getSeed())
      .with("seed2", op.getSeed2());
}

} // namespace

Spelling::Spelling(StringRef builtin, ValueRange values)
    : row(findOperator(builtin)), operands(values.begin(), values.end()) {}

Spelling::Spelling(StringRef builtin, std::initializer_list<Operand> operands)
    : row(findOperator(builtin)), operands(operands) {}

Spelling &&Spelling::with(StringRef option, Setting value) && {
  options.emplace_back(option, std::move(value));
  return std::move(*this);
}

Spelling spell(Operation *op) {
  return llvm::TypeSwitch<Operation *, Spelling>(op)
      .Case<UnaryOp, BinaryOp, ReduceOp, ArgReduceOp, CumulativeSumOp, SoftmaxOp, SqueezeOp,
            BroadcastToOp, ReverseOp, ConcatOp, StackOp, SplitOp, UnstackOp, PadOp, GatherOp,
            MatmulOp, DepthwiseConvOp, TransposeConvOp, PoolOp, ResizeOp, RandomOp>(
          [](auto typed) { return spellOp(typed); })
      .Case<CastOp, ReshapeOp, ExpandDimsOp, TransposeOp, TileOp, RangeOp, SliceOp, StridedSliceOp>(
          [&](auto) { return plain(op->getName().stripDialect(), op); })
      .Case([](ConvOp conv) { return convolution("conv_2d", conv); })
      .Case([&](SelectOp) { return plain("select_v2", op); })
      .Case([&](TopKOp) { return plain("topk_v2", op); })
      .Case([&](UpdateSliceOp) { return plain("dynamic_update_slice", op); })
      .Case([&](SpaceToBatchOp) { return plain("space_to_batch_nd", op); })
      .Case([&](BatchToSpaceOp) { return plain("batch_to_space_nd", op); })
      .Case([&](ShapeOp) -> Spelling {
        return plain("shape", op).with("out_type", tensorTypeOf(DType::I32));
      })
      .Case([&](MirrorPadOp pad) -> Spelling {
        return plain("mirror_pad", op).with("mode", pad.getMode());
      })
      .Case([&](GatherNdOp gather) {
        return hasPlainIndices(gather) ? plain("gather_nd", op) : Spelling();
      })
      .Default([](Operation *) { return Spelling(); });
}

} // namespace lathe::tfl
