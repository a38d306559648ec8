// Arithmetic that is a short formula of simpler ops.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

Value abs(Builder &b, Value x) { return b.unary(Unary::Abs, x); }

/// 0 where `guard` is 0, whatever `value` is there.
Value zeroWithGuard(Builder &b, Value guard, Value value) {
  return b.select(b.equal(guard, 0.0), 0.0, value);
}

Values lowerTruncateDiv(Builder &b, Node &n) {
  const Value quotient = b.div(n[0], n[1]);
  if (!isFloat(dtypeOf(quotient)))
    return quotient;
  return b.mul(b.unary(Unary::Sign, quotient), b.unary(Unary::Floor, abs(b, quotient)));
}

Values lowerSelu(Builder &b, Node &n) { return scaledElu({b, n[0]}, kSeluAlpha, kSeluScale); }

Scan scanOf(const Node &n, double identity) {
  return {n.constantInt(1, "the axis"), identity, n.flag("exclusive"), n.flag("reverse")};
}

Values lowerCumulativeLogsumexp(Builder &b, Node &n) {
  return scan(b, n[0], scanOf(n, -kInfinity),
              [&](Value x, Value y) { return logAddExp({b, x}, {b, y}); });
}

Values lowerPopulationCount(Builder &b, Node &n) {
  const Shape counts = llvm::map_to_vector<6>(
      iota(0, 256), [](int64_t byte) -> int64_t { return llvm::popcount<uint64_t>(byte); });
  const Value perByte = b.gather(b.ints(counts), b.cast(bitcast(b, n[0], DType::U8), DType::I32));
  return b.cast(sizeOf(dtypeOf(n[0])) == 1 ? perByte : b.reduce(Reduction::Sum, perByte, -1),
                DType::U8);
}

Values lowerEuclideanNorm(Builder &b, Node &n) {
  const Value squares = b.make<ReduceOp>(b.mul(n[0], conjugate(b, n[0])), b.asInts(n[1]),
                                         Reduction::Sum, n.flag("keep_dims"));
  const DType dtype = dtypeOf(squares);
  return b.cast(b.unary(Unary::Sqrt, isInteger(dtype) ? b.cast(squares, DType::F64) : squares),
                dtype);
}

/// (start, stop, count)
Values lowerLinSpace(Builder &b, Node &n) {
  const Value steps = countTo(b, n[2]);
  const Value last = b.max(b.sub(n[2], 1), 1);
  const Value step = b.div(b.sub(n[1], n[0]), b.cast(last, dtypeOf(n[0])));
  return b.select(b.equal(steps, last), n[1],
                  b.add(b.mul(b.cast(steps, dtypeOf(n[0])), step), n[0]));
}

/// Rounds to the grid nearest to [low, high] that holds 0.
Value roundToGrid(Builder &b, const Node &n, Value low, Value high) {
  const double first = n.flag("narrow_range") ? 1 : 0;
  const double last = std::exp2(static_cast<double>(n.integer("num_bits", 8))) - 1;
  auto round = [](Builder &b, Value x) { return b.unary(Unary::Floor, b.add(x, 0.5)); };
  // An empty range gives zeros.
  const Value isEmpty = b.equal(low, high);
  const Value span = b.select(isEmpty, 1, b.sub(high, low));
  const Value scale = b.div(span, last - first);
  const Value inverse = b.div(last - first, span);
  const Value zero = round(b, clamp(b, b.sub(first, b.div(low, scale)), first, last));
  const TrainedGrid grid{b.select(isEmpty, 0.0, scale), b.sub(zero, first),
                         static_cast<int64_t>(last - first)};
  const Values parameters{b.mul(b.sub(first, zero), scale), b.mul(b.sub(last, zero), scale),
                          inverse, grid.zero, grid.scale};
  return fakeQuantize(b, n[0], grid, parameters, [&](Builder &b, ValueRange in) {
    const Value steps = b.mul(b.sub(clamp(b, in[0], in[1], in[2]), in[1]), in[3]);
    return b.mul(round(b, b.sub(steps, in[4])), in[5]);
  });
}

/// (x, low, high) or (x, low, high, bits)
Values lowerQuantizeAndDequantize(Builder &b, Node &n) {
  const Value x = n[0];
  const int64_t axis = n.integer("axis", -1);
  auto bound = [&](size_t place, Reduction kind) {
    if (n.flag("range_given", n.optional(3) != nullptr))
      return axis < 0 ? n[place] : withTrailingAxes(b, n[place], rankOf(x) - axis);
    Shape others = iota(0, rankOf(x));
    llvm::erase(others, axis);
    return b.reduce(kind, x, others, true);
  };
  const Value low = bound(1, Reduction::Min);
  const Value high = bound(2, Reduction::Max);
  const double levels = std::exp2(
      static_cast<double>(n.optional(3) ? n.constantInt(3, "num_bits") : n.integer("num_bits", 8)));
  const bool isSigned = n.flag("signed_input", true);
  const double first = isSigned ? n.flag("narrow_range") - levels / 2 : 0;
  const double last = isSigned ? levels / 2 - 1 : levels - 1;
  auto scaleFor = [&](double level, Value end) {
    return b.select(b.less(0.0, b.mul(end, level)), b.div(level, end),
                    std::numeric_limits<float>::max());
  };
  const Value scale = b.min(scaleFor(first, low), scaleFor(last, high));
  const bool tiesToEven = n.text("round_mode", "HALF_TO_EVEN") == "HALF_TO_EVEN";
  const TrainedGrid grid{b.div(1, scale), b.scalar(dtypeOf(x), -first),
                         static_cast<int64_t>(std::min(last - first, 1e18))};
  return fakeQuantize(b, x, grid, scale, [&](Builder &b, ValueRange in) {
    const Value steps = clamp(b, b.mul(in[0], in[1]), first, last);
    return b.div(tiesToEven ? b.unary(Unary::Round, steps)
                            : b.unary(Unary::Floor, b.add(steps, 0.5)),
                 in[1]);
  });
}

} // namespace

void addFormulaOps(Operators &rows) {
  rows.add("IsNan",
           [](Builder &b, Node &n) -> Values { return b.binary(Binary::NotEqual, n[0], n[0]); });
  rows.add("IsInf", [](Builder &b, Node &n) -> Values { return b.equal(abs(b, n[0]), kInfinity); });
  rows.add("IsFinite", [](Builder &b, Node &n) -> Values { return isFinite(b, n[0]); });
  rows.add("MulNoNan",
           [](Builder &b, Node &n) -> Values { return zeroWithGuard(b, n[1], b.mul(n[0], n[1])); });
  rows.add("Xdivy",
           [](Builder &b, Node &n) -> Values { return zeroWithGuard(b, n[0], b.div(n[0], n[1])); });
  rows.add("Xlogy", [](Builder &b, Node &n) -> Values {
    return zeroWithGuard(b, n[0], b.mul(n[0], b.unary(Unary::Log, n[1])));
  });
  rows.add("Xlog1py", [](Builder &b, Node &n) -> Values {
    return zeroWithGuard(b, n[0], b.mul(n[0], b.unary(Unary::Log1p, n[1])));
  });
  rows.add("Softsign", lowerUnary<Unary::Softsign>);
  rows.add("ApproximateEqual", [](Builder &b, Node &n) -> Values {
    return b.less(abs(b, b.sub(n[0], n[1])), n.real("tolerance", 1e-5F));
  });
  rows.add("L2Loss", [](Builder &b, Node &n) -> Values {
    return b.mul(b.reduce(Reduction::Sum, flatten(b, b.mul(n[0], n[0])), 0), 0.5);
  });
  rows.add("Cumprod", [](Builder &b, Node &n) -> Values {
    return scan(b, n[0], scanOf(n, 1), [&](Value x, Value y) { return b.mul(x, y); });
  });
  rows.add("CumulativeLogsumexp", lowerCumulativeLogsumexp);
  rows.add("TruncateDiv", lowerTruncateDiv);
  rows.add("Selu", lowerSelu);
  rows.add("AccumulateNV2", lowerAddN);
  rows.add("PopulationCount", lowerPopulationCount);
  rows.add("EuclideanNorm", lowerEuclideanNorm);
  rows.add("LinSpace", lowerLinSpace);
  rows.add("SparseMatMul", [](Builder &b, Node &n) -> Values {
    return b.matmul(b.cast(n[0], DType::F32), b.cast(n[1], DType::F32), n.flag("transpose_a"),
                    n.flag("transpose_b"));
  });

  rows.add("FakeQuantWithMinMaxArgs", [](Builder &b, Node &n) -> Values {
    return roundToGrid(b, n, b.scalar(DType::F32, n.real("min", -6)),
                       b.scalar(DType::F32, n.real("max", 6)));
  });
  rows.add("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
           [](Builder &b, Node &n) -> Values { return roundToGrid(b, n, n[1], n[2]); });
  rows.add("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
           lowerQuantizeAndDequantize);
}

} // namespace lathe::tf
