#include "StableHLO/Export/Spelling.h"

#include "Kernels/Reduce.h"
#include "Kernels/Window.h"
#include "NN/IR/ChannelOps.h"
#include "NN/IR/SignalOps.h"
#include "NN/Transforms/Layer.h"
#include "llvm/ADT/TypeSwitch.h"

namespace lathe::hlo {
namespace {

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

std::string paddingOf(Dims amounts) {
  SmallVector<std::string> pairs;
  for (size_t i = 0; i < amounts.size(); i += 2)
    pairs.push_back(list(amounts.slice(i, 2)));
  return cat("padding = dense<[", llvm::join(pairs, ", "), "]> : tensor<", pairs.size(), "x2xi64>");
}

Shape amountsOf(const kernels::Window &window) {
  Shape amounts;
  for (const kernels::WindowAxis &axis : window.realAxes())
    amounts.append({axis.padBefore, axis.padAfter});
  return amounts;
}

Shape knownInts(Value value) { return constantValue(value).toInts(); }

/// Writes one op; `in` are its operands and `out` is the type of its first result.
struct Speller {
  Text &text;
  const Names &in;
  Spec out;

  Name compare(StringRef direction, const Name &a, const Name &b, bool totally = false) const {
    return text.one("compare", {a, b}, {DType::Bool, a.spec.shape},
                    cat("comparison_direction = #stablehlo<comparison_direction ", direction, ">",
                        totally ? ", compare_type = #stablehlo<comparison_type TOTALORDER>" : ""));
  }
  Name filled(double value) const {
    return text.broadcast(text.scalar(out.dtype, value), out.dims());
  }
  Name full(size_t i) const { return text.broadcast(in[i], out.dims()); }
  Name identity(Reduction kind) const {
    return text.constant(kernels::identityOf(kind, in[0].spec.dtype));
  }
  Name reversed(const Name &x, Dims axes) const {
    return axes.empty() ? x : text.one("reverse", x, x.spec, "dimensions = " + array(axes));
  }
  Name positions(Dims shape, int64_t axis, DType dtype) const {
    return text.one("iota", {}, {dtype, Shape(shape)}, cat("iota_dimension = ", axis, " : i64"));
  }
  /// `first`, then each element of `vector` as a scalar.
  Names withScalars(ArrayRef<Name> first, const Name &vector) const {
    Names all(first);
    for (int64_t i = 0; i < vector.spec.dim(0); ++i)
      all.push_back(text.reshape(text.slice(vector, i, 1), {}));
    return all;
  }
  Name slide(const Name &x, Reduction kind, Dims taps, Dims strides, Dims amounts) const {
    return text.one("reduce_window", {x, identity(kind)}, out,
                    cat("window_dimensions = ", array(taps), ", window_strides = ", array(strides),
                        ", ", paddingOf(amounts)),
                    text.combiner(nameOf(kind), out.dtype));
  }

  Name operator()(UnaryOp op) const {
    const bool isIdle = isInteger(out.dtype) &&
                        llvm::is_contained({Unary::Floor, Unary::Ceil, Unary::Round}, op.getKind());
    if (isUnsigned(out.dtype) && op.getKind() == Unary::Sign)
      return text.one("minimum", {in[0], filled(1)}, out);
    return isIdle || (isUnsigned(out.dtype) && op.getKind() == Unary::Abs)
               ? in[0]
               : text.one(nameOf(op.getKind()), in, out);
  }

  Name operator()(BinaryOp op) const {
    const StringRef name = nameOf(op.getKind(), in[0].spec.dtype);
    if (isComparison(op.getKind()))
      return compare(name, full(0), full(1));
    if (!name.starts_with("shift"))
      return text.one(name, {full(0), full(1)}, out);
    const Name count = text.one(
        "clamp", {filled(0), full(1), filled(8.0 * static_cast<double>(sizeOf(out.dtype)) - 1)},
        out);
    return text.one(name, {full(0), count}, out);
  }

  Name operator()(SelectOp) const { return text.one("select", {full(0), full(1), full(2)}, out); }

  Name operator()(CastOp) const {
    const Spec &from = in[0].spec;
    if (out.dtype == DType::Bool)
      return compare("NE", in[0], text.broadcast(text.scalar(from.dtype, 0), from.dims()));
    const bool dropsImaginary = isComplex(from.dtype) && !isComplex(out.dtype);
    return text.one("convert",
                    dropsImaginary ? text.one("real", in, {realOf(from.dtype), from.shape}) : in[0],
                    out);
  }

  Name operator()(BitcastOp) const { return text.one("bitcast_convert", in, out); }
  Name operator()(BroadcastToOp) const { return full(0); }
  Name operator()(TransposeOp op) const {
    return text.one("transpose", in[0], out, "permutation = " + array(knownInts(op.getOrder())));
  }
  Name operator()(ReverseOp op) const {
    return reversed(in[0], resolveAxes(knownInts(op.getAxes()), out.rank()));
  }
  Name operator()(ConcatOp op) const {
    return text.one("concatenate", in, out,
                    cat("dimension = ", resolveAxis(op.getAxis(), out.rank()), " : i64"));
  }

  Name operator()(PadOp op) const {
    std::array<Shape, 2> sides;
    for (auto [i, amount] : llvm::enumerate(knownInts(op.getAmounts())))
      sides[i % 2].push_back(amount);
    return text.one("pad", {in[0], text.reshape(in[2], {})}, out,
                    cat("edge_padding_low = ", array(sides[0]), ", edge_padding_high = ",
                        array(sides[1]), ", interior_padding = ", array(Shape(out.rank(), 0))));
  }

  Name operator()(SliceOp op) const {
    if (isConstant(op.getStarts()))
      return text.slice(in[0], knownInts(op.getStarts()), out.dims());
    return text.one("dynamic_slice", withScalars(in[0], in[1]), out,
                    "slice_sizes = " + array(out.dims()));
  }

  Name operator()(UpdateSliceOp) const {
    return text.one("dynamic_update_slice", withScalars({in[0], in[1]}, in[2]), out);
  }

  Name operator()(StridedSliceOp op) const {
    Shape starts = knownInts(op.getStarts());
    Shape steps = knownInts(op.getSteps());
    Shape backward;
    for (auto [axis, start, step, size] : llvm::enumerate(starts, steps, in[0].spec.dims())) {
      start = SliceRange(size, start, start, step).first;
      if (step > 0)
        continue;
      start = size - 1 - start;
      step = -step;
      backward.push_back(static_cast<int64_t>(axis));
    }
    return text.slice(reversed(in[0], backward), starts, out.dims(), steps);
  }

  /// Takes the input's `axes` at the tuples on the indices' `vectorAxis`; the result's `offsets`
  /// are whole axes.
  Name gather(Dims axes, Dims offsets, int64_t vectorAxis, int64_t batchRank) const {
    Shape sizes = in[0].spec.dims();
    for (const int64_t axis : concatDims({iota(0, batchRank), axes}))
      sizes[axis] = 1;
    const std::string batching = list(iota(0, batchRank));
    return text.one("gather", in, out,
                    cat("dimension_numbers = #stablehlo.gather<offset_dims = ", list(offsets),
                        ", collapsed_slice_dims = ", list(axes),
                        batchRank ? cat(", operand_batching_dims = ", batching,
                                        ", start_indices_batching_dims = ", batching)
                                  : "",
                        ", start_index_map = ", list(axes), ", index_vector_dim = ", vectorAxis,
                        ">, slice_sizes = ", array(sizes)));
  }

  Name operator()(GatherOp op) const {
    const int64_t axis = resolveAxis(op.getAxis(), in[0].spec.rank());
    const int64_t batchRank = op.getBatchRank();
    return gather(
        axis,
        concatDims({iota(batchRank, axis), iota(axis + in[1].spec.rank() - batchRank, out.rank())}),
        in[1].spec.rank(), batchRank);
  }

  Name operator()(GatherNdOp) const {
    const int64_t vectorAxis = in[1].spec.rank() - 1;
    return gather(iota(0, in[1].spec.dim(-1)), iota(vectorAxis, out.rank()), vectorAxis, 0);
  }

  Name operator()(ScatterNdOp op) const {
    const int64_t vectorAxis = in[1].spec.rank() - 1;
    const std::string axes = list(iota(0, in[1].spec.dim(-1)));
    Text::Region region =
        text.combiner(nameOf(op.getCombine().value_or(Binary::Add), out.dtype), out.dtype);
    if (!op.getCombine())
      region.build = [](const Names &pair) { return Names{pair[1]}; };
    return text.one(
        "scatter", in, out,
        cat("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = ",
            list(iota(vectorAxis, in[2].spec.rank())), ", inserted_window_dims = ", axes,
            ", scatter_dims_to_operand_dims = ", axes, ", index_vector_dim = ", vectorAxis, ">"),
        region);
  }

  Name operator()(ReduceOp op) const {
    const Shape axes = resolveAxes(knownInts(op.getAxes()), in[0].spec.rank());
    Shape kept;
    for (auto [axis, size] : llvm::enumerate(in[0].spec.dims()))
      if (!llvm::is_contained(axes, axis))
        kept.push_back(size);
    return text.reshape(text.one("reduce", {in[0], identity(op.getKind())}, {out.dtype, kept},
                                 "dimensions = " + array(axes),
                                 text.combiner(nameOf(op.getKind()), out.dtype)),
                        out.dims());
  }

  Name operator()(ArgReduceOp op) const {
    const int64_t axis = resolveAxis(knownInts(op.getAxis())[0], in[0].spec.rank());
    const Spec value{in[0].spec.dtype, Shape()};
    const Spec place{out.dtype, Shape()};
    const Spec flag{DType::Bool, Shape()};
    auto choose = [&](const Names &v) {
      const Name better = compare(op.getKind() == Reduction::Max ? "GT" : "LT", v[0], v[2]);
      const Name earlier =
          text.one("and", {compare("EQ", v[0], v[2]), compare("LT", v[1], v[3])}, flag);
      const Name keeps = text.one(
          "or", {text.one("or", {better, compare("NE", v[0], v[0])}, flag), earlier}, flag);
      return Names{text.one("select", {keeps, v[0], v[2]}, value),
                   text.one("select", {keeps, v[1], v[3]}, place)};
    };
    return text.op("reduce",
                   {in[0], positions(in[0].spec.dims(), axis, out.dtype), identity(op.getKind()),
                    text.scalar(out.dtype, 0)},
                   {{value.dtype, out.shape}, out}, "dimensions = " + array(axis),
                   Text::Region{{value, place, value, place}, choose})[1];
  }

  Name operator()(CumulativeSumOp op) const {
    const int64_t axis = resolveAxis(knownInts(op.getAxis())[0], out.rank());
    Shape taps(out.rank(), 1);
    Shape amounts(2 * out.rank(), 0);
    taps[axis] = out.dim(axis);
    amounts[2 * axis + op.getBackward()] = out.dim(axis) - 1 + op.getExclusive();
    amounts[2 * axis + !op.getBackward()] = op.getExclusive() ? -1 : 0;
    return slide(in[0], Reduction::Sum, taps, Shape(out.rank(), 1), amounts);
  }

  Names topK() const {
    const Spec &x = in[0].spec;
    const int64_t last = x.rank() - 1;
    const Spec value{x.dtype, Shape()};
    const Spec place{DType::I32, Shape()};
    Names sorted =
        text.op("sort", {in[0], positions(x.dims(), last, DType::I32)}, {x, {DType::I32, x.shape}},
                cat("dimension = ", last, " : i64, is_stable = true"),
                Text::Region{{value, value, place, place},
                             [&](const Names &v) { // In the total order, which places NaN, but with
                                                   // the two zeros equal.
                               return text.op("and",
                                              {compare("GT", v[0], v[1], isFloat(x.dtype)),
                                               compare("NE", v[0], v[1])},
                                              Spec{DType::Bool, Shape()});
                             }});
    for (Name &part : sorted)
      part = text.slice(part, Shape(x.rank(), 0), out.dims());
    return sorted;
  }

  Name operator()(MatmulOp op) const {
    const bool isDense =
        in[1].spec.rank() == 2 && (in[0].spec.rank() == 2 || !op.getTransposeInput());
    const Dims batch = Dims(out.dims()).drop_back(2);
    Names operands(in);
    for (Name &operand : operands)
      operand = isDense ? operand
                        : text.broadcast(
                              operand, concatDims({batch, Dims(operand.spec.dims()).take_back(2)}));
    const std::string batching = list(iota(0, isDense ? 0 : out.rank() - 2));
    return text.one(
        "dot_general", operands, out,
        cat("dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = ", batching,
            ", rhs_batching_dimensions = ", batching, ", lhs_contracting_dimensions = ",
            list(operands[0].spec.rank() - 1 - op.getTransposeInput()),
            ", rhs_contracting_dimensions = ",
            list(operands[1].spec.rank() - 2 + op.getTransposeWeights()), ">"));
  }

  /// `first` and `last` are the roles of the weights' outer axes.
  Name convolve(const Name &weights, StringRef first, StringRef last, int64_t groups, Dims strides,
                Dims amounts, Dims spacing, Dims dilations) const {
    const std::string taps = StringRef(list(iota(0, out.rank() - 2))).trim("[]").str();
    const std::string image = cat("[b, ", taps, ", f]");
    return text.one("convolution", {in[0], weights}, out,
                    cat("dimension_numbers = #stablehlo.conv<", image, "x[", first, ", ", taps,
                        ", ", last, "]->", image, ">, window_strides = ", array(strides), ", ",
                        paddingOf(amounts), ", lhs_dilation = ", array(spacing),
                        ", rhs_dilation = ", array(dilations), ", feature_group_count = ", groups,
                        " : i64, batch_group_count = 1 : i64"));
  }

  template <typename Op>
  kernels::Window windowOver(Op op, const Spec &image) const {
    return {kernels::spatial(image.dims()), kernels::spatial(in[1].spec.dims()), op.getStrides(),
            op.getDilations(), op.getPadding()};
  }

  Name operator()(ConvOp op) const {
    return convolve(in[1], "o", "i", in[0].spec.dim(-1) / in[1].spec.dim(-1), op.getStrides(),
                    amountsOf(windowOver(op, in[0].spec)), Shape(out.rank() - 2, 1),
                    op.getDilations());
  }

  Name operator()(DepthwiseConvOp op) const {
    return convolve(in[1], "i", "o", in[0].spec.dim(-1), op.getStrides(),
                    amountsOf(windowOver(op, in[0].spec)), Shape(out.rank() - 2, 1),
                    op.getDilations());
  }

  /// The mirrored weights slide over the input, spread out by the strides.
  Name operator()(TransposeConvOp op) const {
    const kernels::Window window = windowOver(op, out);
    Shape amounts;
    for (const kernels::WindowAxis &axis : window.realAxes())
      amounts.append({(axis.taps - 1) * axis.dilation - axis.padBefore,
                      axis.input + axis.padBefore - (axis.output - 1) * axis.stride - 1});
    return convolve(reversed(in[1], iota(1, out.rank() - 1)), "o", "i", 1, Shape(out.rank() - 2, 1),
                    amounts, op.getStrides(), op.getDilations());
  }

  Name operator()(PoolOp op) const {
    const kernels::Window window(kernels::spatial(in[0].spec.dims()), op.getWindow(),
                                 op.getStrides(), {}, op.getPadding());
    auto pooled = [&](const Name &x) {
      return slide(x, op.getKind(), concatDims({{1}, op.getWindow(), {1}}),
                   concatDims({{1}, op.getStrides(), {1}}),
                   concatDims({{0, 0}, amountsOf(window), {0, 0}}));
    };
    if (op.getKind() == Reduction::Max)
      return pooled(in[0]);
    const Name counts = op.getPadding() == Padding::Valid
                            ? filled(static_cast<double>(window.tapCount()))
                            : pooled(text.broadcast(text.scalar(out.dtype, 1), in[0].spec.dims()));
    return text.one("divide", {pooled(in[0]), counts}, out);
  }

  Name operator()(RealFourierOp) const {
    return text.one("fft", in, out,
                    "fft_type = #stablehlo<fft_type RFFT>, fft_length = " +
                        array(Dims(in[0].spec.dims()).take_back(2)));
  }
};

/// Whether the op's first operand is its data, and the others must be known to spell it.
bool needsConstants(Operation *op) {
  return isa<TransposeOp, ReverseOp, StridedSliceOp, ReduceOp, ArgReduceOp, CumulativeSumOp>(op);
}

} // namespace

StringRef obstacleTo(Operation *op) {
  constexpr const char *kNoForm = "StableHLO has no form for it";
  if (needsConstants(op) &&
      !llvm::all_of(op->getOperands().drop_front(), [](Value v) { return isConstant(v); }))
    return "StableHLO needs its axes and bounds to be constant";
  const Layer layer(op);
  const bool isBare = activationOf(op) == Activation::None && !(layer && layer.bias());
  const bool hasForm =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case([](UnaryOp unary) { return !nameOf(unary.getKind()).empty(); })
          .Case([](BinaryOp binary) {
            return !nameOf(binary.getKind(), dtypeOf(binary.getLhs())).empty();
          })
          .Case([](ReduceOp reduce) { return reduce.getKind() != Reduction::Mean; })
          .Case([](PadOp pad) { return isConstant(pad.getAmounts()); })
          .Case<GatherOp, GatherNdOp>(
              [](auto gather) { return gather.getOutOfRange() != OutOfRange::Zero; })
          .Case([](ScatterNdOp scatter) {
            return scatter.getOutOfRange() != OutOfRange::Clamp &&
                   !nameOf(scatter.getCombine().value_or(Binary::Add), dtypeOf(scatter)).empty();
          })
          .Default([&](Operation *) {
            return layer || needsConstants(op) ||
                   isa<SelectOp, CastOp, BitcastOp, BroadcastToOp, ReshapeOp, ExpandDimsOp,
                       SqueezeOp, ConcatOp, SliceOp, UpdateSliceOp, TopKOp, PoolOp, RealFourierOp,
                       IfOp, WhileOp>(op);
          });
  return isBare && hasForm ? "" : kNoForm;
}

Names spell(Text &text, Operation *op, const Names &operands) {
  const Speller speller{text, operands, specOf(op->getResult(0))};
  if (isa<TopKOp>(op))
    return speller.topK();
  return {llvm::TypeSwitch<Operation *, Name>(op)
              .Case<UnaryOp, BinaryOp, SelectOp, CastOp, BitcastOp, BroadcastToOp, TransposeOp,
                    ReverseOp, ConcatOp, PadOp, SliceOp, UpdateSliceOp, StridedSliceOp, GatherOp,
                    GatherNdOp, ScatterNdOp, ReduceOp, ArgReduceOp, CumulativeSumOp, MatmulOp,
                    ConvOp, DepthwiseConvOp, TransposeConvOp, PoolOp, RealFourierOp>(
                  [&](auto typed) { return speller(typed); })
              .Default([&](Operation *) { return text.reshape(operands[0], speller.out.dims()); })};
}

} // namespace lathe::hlo
