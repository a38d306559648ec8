// Which ops can be spelled, and the elementwise ones.
#include "Target/StableHLO/Export/OpEmitter.h"

#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Window.h"
#include "llvm/ADT/TypeSwitch.h"

namespace lathe::hlo {

using namespace nn;

// clang-format off
StringRef nameOf(Unary kind) {
  switch (kind) {
  case Unary::Abs: case Unary::Sign: case Unary::Floor: case Unary::Ceil: case Unary::Sqrt:
  case Unary::Rsqrt: case Unary::Log: case Unary::Tanh: case Unary::Logistic: case Unary::Not:
  case Unary::Real: case Unary::Imag: return kindName(kind);
  case Unary::Neg: return "negate";
  case Unary::Round: return "round_nearest_even";
  case Unary::Exp: return "exponential";
  case Unary::Expm1: return "exponential_minus_one";
  case Unary::Log1p: return "log_plus_one";
  case Unary::Sin: return "sine";
  case Unary::Cos: return "cosine";
  default: return "";
  }
}

/// For a comparison, its direction.
StringRef nameOf(Binary kind, DType dtype) {
  switch (kind) {
  case Binary::Add: return dtype == DType::Bool ? "or" : "add";
  case Binary::Atan2: case Binary::And: case Binary::Or: case Binary::Xor: case Binary::ShiftLeft:
  case Binary::Complex: return kindName(kind);
  case Binary::Sub: return "subtract";
  case Binary::Mul: return "multiply";
  case Binary::Div: return "divide";
  case Binary::Rem: return "remainder";
  case Binary::Pow: return "power";
  case Binary::Max: return "maximum";
  case Binary::Min: return "minimum";
  case Binary::ShiftRight: return isSigned(dtype) ? "shift_right_arithmetic" : "shift_right_logical";
  case Binary::Equal: return "EQ";
  case Binary::NotEqual: return "NE";
  case Binary::Less: return "LT";
  case Binary::LessEqual: return "LE";
  case Binary::Greater: return "GT";
  case Binary::GreaterEqual: return "GE";
  default: return "";
  }
}

StringRef nameOf(Reduction kind) {
  switch (kind) {
  case Reduction::Sum: case Reduction::Mean: return "add";
  case Reduction::Prod: return "multiply";
  case Reduction::Max: case Reduction::Any: return "maximum";
  default: return "minimum";
  }
}
// clang-format on

namespace {

/// Whether the op's first operand is its data, and the others must be known to spell it.
bool needsConstants(Operation *op) {
  return isa<TransposeOp, ReverseOp, ExpandDimsOp, ReduceOp, ArgReduceOp, CumulativeSumOp>(op);
}

} // namespace

bool needsRuntimePadding(Operation *op) {
  const auto padding = op->getAttrOfType<mlir::StringAttr>("padding");
  return isa<ConvOp, DepthwiseConvOp, PoolOp>(op) && padding.getValue() == "same" &&
         !isStatic(kernels::spatial(shapeOf(op->getOperand(0))));
}

StringRef obstacleTo(Operation *op) {
  constexpr const char *kNoForm = "StableHLO has no form for it";
  if (needsConstants(op) &&
      !llvm::all_of(op->getOperands().drop_front(), [](Value v) { return isConstant(v); }))
    return "StableHLO needs its axes and bounds to be constant";
  const Layer layer(op);
  const bool isBare = activationOf(op) == Activation::None && !(layer && layer.bias());
  if (needsRuntimePadding(op) ||
      (layer && !isa<MatmulOp>(op) && !specOf(layer.weights()).isStatic()))
    return kNoForm;
  const bool hasForm =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case([](UnaryOp unary) { return !nameOf(unary.getKind()).empty(); })
          .Case([](BinaryOp binary) {
            return !nameOf(binary.getKind(), dtypeOf(binary.getLhs())).empty();
          })
          .Case([](ReduceOp reduce) { return reduce.getKind() != Reduction::Mean; })
          .Case([](StridedSliceOp slice) { return isConstant(slice.getSteps()); })
          .Case([](CumulativeSumOp sum) {
            return dimOf(sum, knownInts(sum.getAxis())[0]) != kDynamic;
          })
          .Case([](RangeOp range) {
            return dtypeOf(range) == DType::I32 && uniformValue(range.getStart()) == 0 &&
                   uniformValue(range.getStep()) == 1;
          })
          .Case([](Rfft2dOp fourier) { return isStatic(Dims(shapeOf(fourier)).take_back(2)); })
          .Case<GatherOp, GatherNdOp>(
              [](auto gather) { return gather.getOutOfRange() != OutOfRange::Zero; })
          .Case([](ScatterNdOp scatter) {
            return scatter.getOutOfRange() != OutOfRange::Clamp &&
                   !nameOf(scatter.getCombine().value_or(Binary::Add), dtypeOf(scatter)).empty();
          })
          .Default([&](Operation *) {
            return layer || needsConstants(op) ||
                   isa<SelectOp, CastOp, BitcastOp, BroadcastToOp, ReshapeOp, ShapeOp, PadOp,
                       SqueezeOp, ConcatOp, SliceOp, UpdateSliceOp, TopKOp, PoolOp, IfOp, WhileOp>(
                       op);
          });
  return isBare && hasForm ? "" : kNoForm;
}

HloValue OpEmitter::stretch(size_t i, Dims shape, Emitter::Sizes sizes, int64_t ownAxes) const {
  const Value x = source->getOperand(i);
  const Value result = source->getResult(0);
  const bool fits =
      in[i].dims() == shape && llvm::all_of(iota(0, in[i].rank() - ownAxes), [&](int64_t axis) {
        return analysis.dim(x, axis) == analysis.dim(result, axis);
      });
  return fits ? in[i] : e.broadcast(in[i], shape, sizes);
}

HloValues OpEmitter::commonSizes(int64_t ownAxes) const {
  HloValues common;
  for (const int64_t axis : iota(-out.rank(), -ownAxes)) {
    HloValue size = e.ints(out.spec.dim(axis) == kDynamic ? 1 : out.spec.dim(axis));
    Formulas seen;
    for (auto [x, value] : llvm::zip(in, source->getOperands())) {
      if (out.spec.dim(axis) != kDynamic || x.rank() < -axis || x.spec.dim(axis) != kDynamic ||
          llvm::is_contained(seen, analysis.dim(value, axis)))
        continue;
      const HloValue own = e.size(x, axis);
      size =
          seen.empty() ? own : e.one("select", {e.compare("EQ", size, e.ints(1)), own, size}, own);
      seen.push_back(analysis.dim(value, axis));
    }
    common.push_back(size);
  }
  return common;
}

HloValue OpEmitter::operator()(UnaryOp op) const {
  const DType dtype = out.spec.dtype;
  const bool isIdle = isInteger(dtype) &&
                      llvm::is_contained({Unary::Floor, Unary::Ceil, Unary::Round}, op.getKind());
  if (isUnsigned(dtype) && op.getKind() == Unary::Sign)
    return e.apply("minimum", {in[0], e.filled(in[0], 1)});
  return isIdle || (isUnsigned(dtype) && op.getKind() == Unary::Abs)
             ? in[0]
             : e.one(nameOf(op.getKind()), in, out);
}

HloValue OpEmitter::operator()(BinaryOp op) const {
  const StringRef name = nameOf(op.getKind(), in[0].spec.dtype);
  HloValues pair{full(0), full(1)};
  if (isComparison(op.getKind()))
    return e.compare(name, pair[0], pair[1]);
  if (name.starts_with("shift"))
    pair[1] = e.apply("clamp",
                      {e.filled(pair[1], 0), pair[1],
                       e.filled(pair[1], 8.0 * static_cast<double>(sizeOf(out.spec.dtype)) - 1)});
  return e.one(name, pair, out);
}

HloValue OpEmitter::operator()(CastOp) const {
  const Spec &from = in[0].spec;
  if (out.spec.dtype == DType::Bool)
    return e.compare("NE", in[0], e.filled(in[0], 0));
  const bool dropsImaginary = isComplex(from.dtype) && !isComplex(out.spec.dtype);
  return e.one("convert",
               dropsImaginary ? e.one("real", in, {realOf(from.dtype), from.dims()}) : in[0], out);
}

HloValues OpEmitter::spell(Operation *op) const {
  if (isa<TopKOp>(op))
    return topK();
  return {llvm::TypeSwitch<Operation *, HloValue>(op)
              .Case<UnaryOp, BinaryOp, CastOp, BroadcastToOp, ReshapeOp, ExpandDimsOp, SqueezeOp,
                    TransposeOp, ReverseOp, ConcatOp, PadOp, SliceOp, UpdateSliceOp, StridedSliceOp,
                    GatherOp, GatherNdOp, ScatterNdOp, RangeOp, ReduceOp, ArgReduceOp,
                    CumulativeSumOp, MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp, PoolOp>(
                  [&](auto typed) { return (*this)(typed); })
              .Case([&](SelectOp) { return e.one("select", {full(0), full(1), full(2)}, out); })
              .Case([&](ShapeOp) { return e.vector(e.sizes(in[0])); })
              .Case([&](BitcastOp) { return e.one("bitcast_convert", in, out); })
              .Default([&](Operation *) {
                return e.one(
                    "fft", in, out,
                    {HloAttribute::word("fft_type", AttributeCode::FftType, "RFFT"),
                     HloAttribute::integers("fft_length", Dims(in[0].dims()).take_back(2))});
              })};
}

} // namespace lathe::hlo
