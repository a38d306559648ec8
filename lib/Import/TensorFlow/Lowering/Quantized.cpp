// The ops that TensorFlow 1's tools rewrote graphs to. A tensor of integers goes with the least and
// the greatest real number of its range, which the graph computes. The arithmetic is in float32.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/TensorFlow/Lowering/Families.h"

#include <cfloat>

namespace lathe::tf {
namespace {

using namespace nn;

Expr roundAway(Expr x) { return sign(x) * floor(abs(x) + 0.5); }

struct Range {
  Range(DType dtype, Expr low, Expr high)
      : dtype(dtype), low(low), high(high),
        steps(std::ldexp(1, 8 * static_cast<int>(sizeOf(dtype))) - 1),
        least(isUnsigned(dtype) ? 0 : -(steps + 1) / 2) {
    LATHE_REQUIRE(isInteger(dtype) && sizeOf(dtype) <= 4, "it cannot store numbers as ", dtype);
  }

  [[nodiscard]] Expr step() const { return (high - low) / steps; }
  [[nodiscard]] Expr scale() const {
    return equal(high, low).choose(0.0, steps / equal(high, low).choose(1, high - low));
  }
  /// The integer that stands for 0, which may lie outside the dtype.
  [[nodiscard]] Expr zero() const { return least - roundAway(low * scale()); }

  /// Whole numbers in the dtype, or at its limits.
  [[nodiscard]] Value store(Expr integers) const {
    constexpr double kLargestInt32 = 0x1p31 - 128;
    return clamp(integers, least, std::min(least + steps, kLargestInt32)).as(dtype);
  }
  // These two move the range, so that 0 is exact.
  [[nodiscard]] Value quantize(Expr x) const { return store(roundAway(x * scale()) + zero()); }
  [[nodiscard]] Expr dequantize(Value stored) const {
    return equal(high, low).choose(low, centred(stored) * step());
  }
  [[nodiscard]] Expr centred(Value stored) const {
    return low.with(stored).as(DType::F32) - zero();
  }
  [[nodiscard]] Values with(Value stored) const { return {stored, low, high}; }

  DType dtype;
  Expr low, high;
  double steps, least;
};

/// A bound as a scalar, or shaped to run along the op's axis.
Expr boundOf(Builder &b, const Node &n, size_t place) {
  const int64_t axis = n.integer("axis", -1);
  return {b, axis < 0 ? b.reshape(n[place], Dims())
                      : withTrailingAxes(b, n[place], rankOf(n[0]) - axis)};
}

/// Of the operand `stored`, from the two operands that start at `bounds`.
Range rangeOf(Builder &b, const Node &n, size_t stored, size_t bounds) {
  return {dtypeOf(n[stored]), boundOf(b, n, bounds), boundOf(b, n, bounds + 1)};
}

Values lowerQuantize(Builder &b, Node &n) {
  const Expr x(b, n[0]);
  const Expr asked = boundOf(b, n, 1);
  const Expr top = boundOf(b, n, 2);
  const Expr narrowest = max(max(abs(asked), abs(top)), 1) * n.real("ensure_minimum_range", 0.01F);
  const Expr low = min(asked, 0.0);
  Range range(n.dtype("T"), low, max(max(top, low + narrowest), 0.0));
  const StringRef mode = n.text("mode", "MIN_COMBINED");
  Value stored;
  if (mode == "MIN_FIRST") {
    stored = range.quantize(x);
  } else if (mode == "SCALED") {
    const double least = range.least + n.flag("narrow_range");
    const double most = range.least + range.steps;
    auto fitting = [](double limit, Expr bound) {
      return (bound * limit > 0).choose(limit / bound, FLT_MAX);
    };
    const Expr scale = min(fitting(least, range.low), fitting(most, range.high));
    range = {range.dtype, least / scale, most / scale};
    const Expr scaled = clamp(x, range.low, range.high) * scale;
    stored = range.store(n.text("round_mode", "") == "HALF_TO_EVEN" ? scaled.apply(Unary::Round)
                                                                    : roundAway(scaled));
  } else {
    stored =
        range.store(roundAway((clamp(x, low, range.high) - low) * range.scale() + range.least));
  }
  auto plain = [&](Value bound) { return rankOf(bound) == 0 ? bound : flatten(b, bound); };
  return {stored, plain(range.low), plain(range.high)};
}

Values lowerDequantize(Builder &b, Node &n) {
  const Range range = rangeOf(b, n, 0, 1);
  const Expr x = Expr(b, n[0]).as(DType::F32);
  const StringRef mode = n.text("mode", "MIN_COMBINED");
  const DType dtype = n.dtype("dtype", DType::F32);
  if (mode == "MIN_FIRST")
    return range.dequantize(n[0]).as(dtype);
  if (mode != "SCALED")
    return ((x - range.least) * range.step() + range.low).as(dtype);
  Expr step = range.high / (range.least + range.steps);
  if (range.least != 0)
    step = max(step, range.low / (range.least + n.flag("narrow_range")));
  return (x * step).as(dtype);
}

/// The real numbers of 32-bit integers, from the middle of their range, where float32 is finest.
Expr realsOf(const Range &range, Value sums) {
  LATHE_REQUIRE(range.dtype == DType::I32, "its input must be qint32");
  return range.low.with(sums).as(DType::F32) * range.step() + (range.low + range.high) / 2;
}

Values lowerUsedRange(Builder &b, Node &n) {
  const Range range = rangeOf(b, n, 0, 1);
  auto extreme = [&](Reduction kind) {
    return realsOf(range, b.reduce(kind, flatten(b, n[0]), 0)) + range.step() / 2;
  };
  return {min(extreme(Reduction::Min), 0.0), extreme(Reduction::Max)};
}

Values requantize(Builder &b, const Node &n, Value low, Value high) {
  const Range range(n.dtype("out_type"), {b, b.reshape(low, Dims())}, {b, b.reshape(high, Dims())});
  const Expr above = realsOf(rangeOf(b, n, 0, 1), n[0]) - range.low;
  return range.with(range.store(floor(above * range.scale() + 0.5) + range.least));
}

/// What the float op `name`, which has the same attributes, gives for other operands.
Expr floatOp(Builder &b, const Node &n, StringRef name, const Values &operands) {
  Node node(n.op, operands, n.importer);
  return {b, operators().find(name)->lower(b, node)[0]};
}

/// (x, y, their bounds). Sums of products are exact up to 2^24.
Values product(Builder &b, const Node &n, StringRef name) {
  const Range first = rangeOf(b, n, 0, 2);
  const Range second = rangeOf(b, n, 1, 4);
  const Expr reach = first.step() * second.step() * 0x1p31;
  const Range range(DType::I32, -reach, reach);
  const Expr sums = floatOp(b, n, name, {first.centred(n[0]), second.centred(n[1])});
  return range.with(range.store(sums.apply(Unary::Round)));
}

/// (x, y, their bounds). The sum's range is wider than theirs by `spareBits`.
Values add(Builder &b, const Node &n, int spareBits, bool roundsStep) {
  const Range first = rangeOf(b, n, 0, 2);
  const Range second = rangeOf(b, n, 1, 4);
  const Expr reach =
      max(max(first.high, second.high), -min(first.low, second.low)) * std::ldexp(1, spareBits);
  const Range range(DType::I32, -reach, reach);
  auto term = [&](const Range &own, Value stored) {
    auto moved = [&](Value x) { return roundAway(own.dequantize(x) * range.scale()); };
    if (!roundsStep)
      return moved(stored);
    const Expr start = moved(b.scalar(own.dtype, 0));
    return start + Expr(b, stored).as(DType::F32) * (moved(b.scalar(own.dtype, 1)) - start);
  };
  return range.with(range.store(term(first, n[0]) + term(second, n[1])));
}

/// (x, its bounds), or with the ceiling after x.
Values rectify(Builder &b, const Node &n, std::optional<Term> ceiling) {
  const Range range = rangeOf(b, n, 0, n.operands.size() - 2);
  auto stored = [&](Term x) { return range.quantize(range.low.with(x)); };
  const Value positive = b.max(n[0], stored(0.0));
  return range.with(ceiling ? b.min(positive, stored(*ceiling)) : positive);
}

/// An average is rounded down. One of n integers is at least 1 / n short of the next.
Values pool(Builder &b, const Node &n, StringRef name) {
  const Range range = rangeOf(b, n, 0, 1);
  const double margin = 0.5 / static_cast<double>(elementCount(n.ints("ksize")));
  return range.with(range.store(floor(floatOp(b, n, name, b.cast(n[0], DType::F32)) + margin)));
}

Values lowerResizing(Builder &b, Node &n) {
  const Range range = rangeOf(b, n, 0, 2);
  const Expr resized = floatOp(b, n, "ResizeBilinear", {b.cast(n[0], DType::F32), n[1]});
  return range.with(range.store(floor(resized + 0.5)));
}

/// (axis, tensors..., lows..., highs...)
Values lowerConcat(Builder &b, Node &n) {
  const size_t count = n.operands.size() / 3;
  SmallVector<Range> ranges;
  Expr low(b, b.scalar(DType::F32, 0));
  Expr high = low.with(-FLT_MAX);
  for (size_t i = 1; i <= count; ++i) {
    ranges.push_back({dtypeOf(n[i]), boundOf(b, n, count + i), boundOf(b, n, 2 * count + i)});
    low = min(low, ranges.back().low);
    high = max(high, ranges.back().high);
  }
  if (isSigned(dtypeOf(n[1]))) {
    high = max(abs(low), abs(high));
    low = -high;
  }
  const Range range(dtypeOf(n[1]), low, high);
  Values parts;
  for (auto [part, own] : llvm::zip(n.range(1, count), ranges))
    parts.push_back(range.quantize(own.dequantize(part)));
  return range.with(b.concat(parts, n.constantInt(0, "the axis")));
}

} // namespace

void addQuantizedOps(Operators &rows) {
  constexpr const char *kOutput = "output output_min output_max";
  constexpr const char *kLayer = "output min_output max_output";
  constexpr const char *kActivations = "activations min_activations max_activations";
  constexpr const char *kZ = "z min_z max_z";
  rows.add("QuantizeV2", lowerQuantize, kOutput);
  rows.add("Dequantize", lowerDequantize);
  rows.add("RequantizationRange", lowerUsedRange, "output_min output_max");
  rows.add("Requantize", [](Builder &b, Node &n) { return requantize(b, n, n[3], n[4]); }, kOutput);
  rows.add(
      "QuantizeDownAndShrinkRange",
      [](Builder &b, Node &n) {
        const Values used = lowerUsedRange(b, n);
        return requantize(b, n, used[0], used[1]);
      },
      kOutput);
  rows.add("QuantizedConv2D", [](Builder &b, Node &n) { return product(b, n, "Conv2D"); }, kLayer);
  rows.add(
      "QuantizedMatMul", [](Builder &b, Node &n) { return product(b, n, "MatMul"); },
      "out min_out max_out");
  rows.add("QuantizedMul", [](Builder &b, Node &n) { return product(b, n, "Mul"); }, kZ);
  rows.add("QuantizedAdd", [](Builder &b, Node &n) { return add(b, n, 14, true); }, kZ);
  rows.add(
      "QuantizedBiasAdd", [](Builder &b, Node &n) { return add(b, n, 17, false); },
      "output min_out max_out");
  rows.add("QuantizedRelu", [](Builder &b, Node &n) { return rectify(b, n, {}); }, kActivations);
  rows.add("QuantizedRelu6", [](Builder &b, Node &n) { return rectify(b, n, 6); }, kActivations);
  rows.add("QuantizedReluX", [](Builder &b, Node &n) { return rectify(b, n, n[1]); }, kActivations);
  rows.add("QuantizedMaxPool", [](Builder &b, Node &n) { return pool(b, n, "MaxPool"); }, kLayer);
  rows.add("QuantizedAvgPool", [](Builder &b, Node &n) { return pool(b, n, "AvgPool"); }, kLayer);
  rows.add("QuantizedResizeBilinear", lowerResizing, "resized_images out_min out_max");
  rows.add("QuantizedConcat", lowerConcat, kOutput);
  rows.add(
      "QuantizedReshape",
      [](Builder &b, Node &n) { return rangeOf(b, n, 0, 2).with(b.reshape(n[0], n[1])); }, kOutput);
}

} // namespace lathe::tf
