#include "Import/Layers/Rounding.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Import/Layers/Axes.h"

namespace lathe::nn {
namespace {

bool isOneNumber(Value x) { return elementCount(shapeOf(x)) == 1; }

/// A scale or a zero point as float32 that broadcasts against `x`.
Expr spread(Builder &b, Value parameter, Value x, const LinearGrid &grid) {
  if (!parameter)
    return {b, b.scalar(DType::F32, 0)};
  parameter = b.cast(parameter, DType::F32);
  if (isOneNumber(parameter))
    return {b, b.reshape(parameter, Dims())};
  if (grid.block > 0)
    return {b, b.gather(parameter, upTo(b, b.dim(x, grid.axis)) / static_cast<double>(grid.block),
                        grid.axis)};
  return {b, rankOf(parameter) > 1 ? parameter : alongAxis(b, parameter, grid.axis, rankOf(x))};
}

/// The whole numbers in floats behind the uint8 that quantizeLinear made, or null.
Value stepsBehind(Value stored) {
  auto cast = stored.getDefiningOp<CastOp>();
  BinaryOp floor = cast ? matchBinary(cast.getInput(), Binary::Max) : nullptr;
  BinaryOp ceiling = floor ? matchBinary(floor.getLhs(), Binary::Min) : nullptr;
  BinaryOp sum = ceiling ? matchBinary(ceiling.getLhs(), Binary::Add) : nullptr;
  const double zero = sum ? uniformValue(sum.getRhs()).value_or(0.5) : 0.5;
  const bool isWhole = zero == std::floor(zero) && matchUnary(sum.getLhs(), Unary::Round) &&
                       uniformValue(floor.getRhs()) == 0 && uniformValue(ceiling.getRhs()) == 255;
  return isWhole && dtypeOf(stored) == DType::U8 ? Value(floor) : Value();
}

/// A constant of a quantized type, or null if no such type has this grid.
Value quantizedConstant(Builder &b, Value stored, const LinearGrid &grid, int bits) {
  const DType dtype = dtypeOf(stored);
  if (!isConstant(stored) || !isConstant(grid.scale) || (grid.zero && !isConstant(grid.zero)) ||
      grid.block > 0 || (grid.zero && !isInteger(dtypeOf(grid.zero))) ||
      (dtype != DType::I8 && dtype != DType::U8) || elementCount(shapeOf(stored)) <= 1)
    return {};
  const int64_t half = bits == 4 ? 8 : 128;
  kernels::Quantization q{DType::I8, -half, half - 1};
  llvm::append_range(q.scales, constantValue(grid.scale).cast(DType::F32).values<float>());
  q.zeroPoints.assign(q.scales.size(), 0);
  if (grid.zero) {
    const Shape zeros = constantValue(grid.zero).toInts();
    if (zeros.size() != 1 && zeros.size() != q.scales.size())
      return {};
    for (auto [i, zero] : llvm::enumerate(q.zeroPoints))
      zero = zeros[i % zeros.size()];
  }
  const int64_t axis = q.scales.size() > 1 ? resolveAxis(grid.axis, rankOf(stored)) : 0;
  if (q.scales.size() > 1) {
    if (rankOf(grid.scale) > 1 || q.scales.size() != dimOf(stored, axis))
      return {};
    q.grid.assign(rankOf(stored), 1);
    q.grid[axis] = dimOf(stored, axis);
  }
  // Integer kernels take signed bytes and positive scales. Mirrored numbers mend a negative one.
  const int64_t shift = dtype == DType::U8 ? half : 0;
  const Tensor given = constantValue(stored);
  Tensor numbers(DType::I8, given.shape());
  const int64_t run = q.scales.size() > 1 ? stridesOf(given.shape())[axis] : given.size();
  for (int64_t first = 0; first < given.size(); first += run) {
    const size_t channel = first / run % q.scales.size();
    const float scale = q.scales[channel];
    const int64_t zero = q.zeroPoints[channel] - shift;
    std::transform(given.data<uint8_t>() + first, given.data<uint8_t>() + first + run,
                   numbers.mutableData<int8_t>() + first, [&](uint8_t byte) {
                     const int64_t number = scale == 0 ? zero : byte - shift;
                     return static_cast<int8_t>(scale < 0 ? -1 - number : number);
                   });
  }
  for (auto [scale, zero] : llvm::zip(q.scales, q.zeroPoints)) {
    zero = scale < 0 ? shift - 1 - zero : zero - shift;
    scale = scale == 0 ? 1 : std::abs(scale);
    if (!std::isnormal(scale) || zero < q.low || zero > q.high)
      return {};
  }
  return b.constant(toAttribute(quantizedType(b.ops.getContext(), q, numbers.shape()), numbers));
}

/// Constant blocks as the rows of a matrix, since LiteRT dequantizes nothing finer; else null.
Value dequantizeBlocks(Builder &b, Value stored, const LinearGrid &grid, int bits) {
  if (grid.block <= 0 || !isConstant(stored) || dimOf(stored, grid.axis) % grid.block != 0 ||
      rankOf(grid.scale) != rankOf(stored))
    return {};
  auto listed = [&](Value x) {
    return x && !isOneNumber(x) ? flatten(b, b.moveAxis(x, grid.axis, -1)) : x;
  };
  const Value moved = b.moveAxis(stored, grid.axis, -1);
  const Value rows = quantizedConstant(b, b.reshape(moved, {-1, grid.block}),
                                       {listed(grid.scale), listed(grid.zero)}, bits);
  return rows ? b.moveAxis(b.reshape(dequantize(b, rows), shapeOf(moved)), -1, grid.axis) : rows;
}

Value dequantizeActivation(Builder &b, Value stored, const LinearGrid &grid) {
  Expr zero = spread(b, grid.zero, stored, grid);
  if (const Value steps = isConstant(zero.value) ? stepsBehind(stored) : Value()) {
    stored = b.cast(b.sub(steps, 128), DType::I8);
    zero = zero - 128;
  }
  return (Expr(b, stored).as(DType::F32) - zero) * spread(b, grid.scale, stored, grid);
}

/// Dequantizes before the ops that only moved or pooled the stored numbers, so that it follows its
/// quantize directly, as FuseQDQ needs. Null if it meets floats that it cannot see through.
Value dequantizeEarly(Builder &b, Value x, DType bytes, const LinearGrid &grid, int &stepsLeft) {
  Operation *op = isConstant(x) || stepsLeft-- <= 0 ? nullptr : x.getDefiningOp();
  auto pool = dyn_cast_or_null<PoolOp>(op);
  auto cast = dyn_cast_or_null<CastOp>(op);
  const bool isByte = dtypeOf(x) == bytes;
  Value found;
  if (cast && dtypeOf(isByte ? cast.getInput() : x) == DType::F32 &&
      dtypeOf(isByte ? x : cast.getInput()) == bytes) {
    found = dequantizeEarly(b, cast.getInput(), bytes, grid, stepsLeft);
  } else if (onlyPermutes(op) || isa_and_nonnull<SliceOp, ConcatOp>(op) ||
             (pool && pool.getKind() == Reduction::Max)) {
    Values operands(op->getOperands());
    for (const unsigned i : dataOperandsOf(op))
      operands[i] = dequantizeEarly(b, operands[i], bytes, grid, stepsLeft);
    found = llvm::is_contained(operands, nullptr) ? Value() : b.remake(op, operands)[0];
  }
  return found || !isByte ? found : dequantizeActivation(b, x, grid);
}

} // namespace

Value quantizeLinear(Builder &b, Value x, const LinearGrid &grid, DType to, double low,
                     double high) {
  const Expr steps =
      (Expr(b, x).as(DType::F32) / spread(b, grid.scale, x, grid)).apply(Unary::Round);
  return b.cast(clamp(b, steps + spread(b, grid.zero, x, grid), low, high), to);
}

Value quantizeLinear(Builder &b, Value x, const LinearGrid &grid, DType to) {
  LATHE_REQUIRE(isInteger(to) && sizeOf(to) <= 2, "cannot quantize to ", to);
  const double count = std::ldexp(1, 8 * static_cast<int>(sizeOf(to)));
  const double low = isSigned(to) ? -count / 2 : 0;
  return quantizeLinear(b, x, grid, to, low, low + count - 1);
}

Value dequantizeLinear(Builder &b, Value stored, const LinearGrid &grid, int bits) {
  if (const Value weights = quantizedConstant(b, stored, grid, bits))
    return dequantize(b, weights);
  if (const Value weights = dequantizeBlocks(b, stored, grid, bits))
    return weights;
  const bool hasOneGrid = uniformValue(grid.scale) > 0 && isOneNumber(grid.scale) &&
                          (!grid.zero || isOneNumber(grid.zero));
  if (int steps = 64; hasOneGrid && sizeOf(dtypeOf(stored)) == 1)
    return dequantizeEarly(b, stored, dtypeOf(stored), grid, steps);
  return dequantizeActivation(b, stored, grid);
}

} // namespace lathe::nn
