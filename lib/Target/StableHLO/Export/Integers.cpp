// The steps of NN/IR/QuantizedKernel.cpp as ops, so that XLA gives what LiteRT's kernels give.
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Target/StableHLO/Export/Quantized.h"

namespace lathe::hlo {
namespace {

using namespace nn;
using kernels::Multiplier;
using kernels::Quantization;

class IntegerOps {
public:
  IntegerOps(Builder &b, Operation *op)
      : b(b), op(op), to(quantizationOf(op->getResult(0).getType())) {}

  Value build() {
    if (isa<QuantizeOp>(op))
      return store(multiply(centred(0), Multiplier(scale(0) / to.scale())));
    const FloatTwin twin(op);
    to = to.clampedTo(clampOf(activationOf(twin.op)));
    if (twin.op->hasAttr("activation"))
      twin.op->setAttr("activation", b.ops.getStringAttr("none"));
    const bool hasTwo = op->getNumOperands() > 1 && isQuantized(op->getOperand(1));
    if (isa<MatmulOp, ConvOp, DepthwiseConvOp>(twin.op) && hasTwo)
      return product(twin.op);
    if (auto binary = dyn_cast<BinaryOp>(twin.op); binary && hasTwo && from(1).grid.empty())
      return arithmetic(binary.getKind());
    if (auto unary = dyn_cast<UnaryOp>(twin.op); unary && clampOf(unary.getKind())) {
      to = to.clampedTo(*clampOf(unary.getKind()));
      return store(multiply(centred(0), Multiplier(from(0).scale() / to.scale())));
    }
    if (auto pool = dyn_cast<PoolOp>(twin.op); pool && pool.getKind() == Reduction::Max)
      return clamp(b, b.remake(pool, storedOf(b, op->getOperand(0)))[0],
                   static_cast<double>(to.low), static_cast<double>(to.high));
    auto reduce = dyn_cast<ReduceOp>(twin.op);
    return reduce ? total(reduce) : Value();
  }

private:
  Quantization from(unsigned i) { return quantizationOf(op->getOperand(i).getType()); }
  double scale(unsigned i) { return from(i).scale(); }
  Expr stored(unsigned i, DType dtype) { return Expr(b, storedOf(b, op->getOperand(i))).as(dtype); }

  Expr centred(unsigned i, DType dtype = DType::I32) {
    const Quantization q = from(i);
    if (llvm::count(q.zeroPoints, 0) == std::ssize(q.zeroPoints))
      return stored(i, dtype);
    return stored(i, dtype).apply(Binary::Sub,
                                  b.constant(Tensor::ofInts(dtype, q.grid, q.zeroPoints)));
  }

  /// One int64 for all elements, or one for each channel.
  template <typename List, typename Get>
  Expr each(const List &list, Get get) {
    const Shape all =
        llvm::map_to_vector<6>(list, [&](const auto &one) -> int64_t { return get(one); });
    return {b, b.constant(Tensor::ofInts(DType::I64,
                                         all.size() == 1 ? Shape() : Shape{std::ssize(all)}, all))};
  }

  /// x / 2^bits, with ties away from zero.
  static Expr shiftRounding(Expr x, Expr bits) {
    const Expr half = bits.with(1.0).apply(Binary::ShiftLeft, bits) / 2;
    return (x + (x < 0).choose(max(half - 1, 0.0), half)).apply(Binary::ShiftRight, bits);
  }

  Expr multiply(Expr x, ArrayRef<Multiplier> by) {
    if (dtypeOf(x.value) == DType::I64) {
      auto right = [](Multiplier m) { return std::max(15 - m.exponent, 1); };
      return (x * each(by,
                       [](Multiplier m) {
                         return std::min((int64_t{m.fraction} + (1 << 15)) >> 16, int64_t{0x7fff});
                       }) +
              each(by, [&](Multiplier m) { return int64_t{1} << (right(m) - 1); }))
          .apply(Binary::ShiftRight, each(by, right));
    }
    const Expr product = x.as(DType::I64) * each(by, [](Multiplier m) {
                           return int64_t{m.fraction} << std::clamp(m.exponent, 0, 31);
                         });
    return shiftRounding((product + 0x1p30).apply(Binary::ShiftRight, 31),
                         each(by, [](Multiplier m) { return std::max(-m.exponent, 0); }));
  }

  /// Sums that the clamp would cut anyway are cut first, which leaves most bits to the factor.
  Expr multiplyExactly(Expr x, ArrayRef<double> factors) {
    const auto range = static_cast<double>(to.high - to.low + 1);
    auto bits = [&](double factor) {
      return std::clamp(60 - std::ilogb(std::max(range, factor)), 0, 61);
    };
    const Expr most =
        each(factors, [&](double factor) { return std::min(range / factor + 1, 0x1p60); });
    return shiftRounding(
        clamp(x.as(DType::I64), -most, most) *
            each(factors,
                 [&](double factor) { return std::round(std::ldexp(factor, bits(factor))); }),
        each(factors, bits));
  }

  Value store(Expr x) {
    return clamp(x + static_cast<double>(to.zeroPoint()), static_cast<double>(to.low),
                 static_cast<double>(to.high))
        .as(to.storage);
  }

  Value product(Operation *twin) {
    const Quantization weights = from(1);
    if (llvm::count_if(weights.grid, [](int64_t blocks) { return blocks > 1; }) > 1)
      return {};
    const bool hasBias = op->getNumOperands() > 2;
    const bool isWide =
        from(0).storage == DType::I16 && !(hasBias && dtypeOf(op->getOperand(2)) == DType::I32);
    const DType sums = isWide ? DType::I64 : DType::I32;
    auto matmul = dyn_cast<MatmulOp>(twin);
    const bool isDense = matmul && matmul.getTransposeWeights() && rankOf(op->getOperand(1)) == 2;
    // Without padding, the input's zero point is a correction to the bias, and 8 bits can stay.
    const bool corrects = isDense && isConstant(op->getOperand(1)) &&
                          llvm::count(weights.zeroPoints, 0) == std::ssize(weights.zeroPoints);
    Expr totals(b, b.remake(twin, {corrects ? stored(0, sums).value : centred(0, sums).value,
                                   centred(1, sums).value})[0]);
    if (corrects && from(0).zeroPoint() != 0)
      totals = totals - Expr(b, b.constant(constantValue(op->getOperand(1)))).as(sums).sum(1) *
                            static_cast<double>(from(0).zeroPoint());
    if (hasBias)
      totals = totals + stored(2, sums);
    const auto factors =
        llvm::map_to_vector(weights.scales, [&](float own) { return scale(0) * own / to.scale(); });
    return store(isDense ? multiplyExactly(totals, factors)
                         : multiply(totals, llvm::to_vector_of<Multiplier>(factors)));
  }

  Value arithmetic(Binary kind) {
    if (kind == Binary::Mul)
      return store(multiply(centred(0) * centred(1), Multiplier(scale(0) * scale(1) / to.scale())));
    const bool squares = kind == Binary::SquaredDifference;
    if (kind != Binary::Add && kind != Binary::Sub && !squares)
      return {};
    const bool isWide = from(0).storage == DType::I16;
    const int shift = squares ? (isWide ? 0 : 7) : (isWide ? 15 : 20);
    const double common = 2 * std::max(scale(0), scale(1));
    auto aligned = [&](unsigned i) {
      return multiply(centred(i) * std::ldexp(1, shift), Multiplier(scale(i) / common))
          .as(DType::I32);
    };
    const double unit = std::ldexp(common, -shift);
    const Expr first = aligned(0);
    return store(multiply(first.apply(kind, aligned(1)),
                          Multiplier((squares ? unit * unit : unit) / to.scale())));
  }

  Value total(ReduceOp reduce) {
    const std::optional<Shape> axes = constantInts(reduce.getAxes());
    const Shape shape = shapeOf(op->getOperand(0));
    const int64_t count =
        axes ? elementCount(permute(shape, resolveAxes(*axes, std::ssize(shape)))) : kDynamic;
    if (count == kDynamic ||
        (reduce.getKind() != Reduction::Sum && reduce.getKind() != Reduction::Mean))
      return {};
    const Multiplier ratio(scale(0) / to.scale());
    return store(multiply(centred(0).sum(*axes, reduce.getKeepDims()),
                          reduce.getKind() == Reduction::Mean ? ratio.over(count) : ratio));
  }

  Builder &b;
  Operation *op;
  Quantization to;
};

} // namespace

Value computeInIntegers(Builder &b, Operation *quantized) {
  return IntegerOps(b, quantized).build();
}

} // namespace lathe::hlo
