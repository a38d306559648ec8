// Finds quantization that is spelled with casts, scales and zero-point corrections.
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Dialect/NN/IR/Module.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/FuseQDQ.h"
#include "Transforms/Rules.h"

namespace lathe::nn {
namespace {

using kernels::Quantization;

bool isByte(Value x) {
  return !isQuantized(x) && (dtypeOf(x) == DType::I8 || dtypeOf(x) == DType::U8);
}
bool isWhole(double x) { return x == std::round(x); }
/// x * scale + offset, by one binary op with a constant.
struct ArithmeticStep {
  Value x, constant;
  Binary kind;
};

std::optional<ArithmeticStep> stepOf(Value y) {
  auto op = y.getDefiningOp<BinaryOp>();
  if (!op || op.getActivation() != Activation::None || isComplex(dtypeOf(y)))
    return std::nullopt;
  auto unbroadcast = [](Value v) -> Value {
    auto broadcast = v.getDefiningOp<BroadcastToOp>();
    return broadcast ? broadcast.getInput() : v;
  };
  const bool commutes =
      llvm::is_contained({Binary::Add, Binary::Mul, Binary::Max, Binary::Min}, op.getKind());
  for (const unsigned side : {1, 0})
    if (const Value c = unbroadcast(op->getOperand(side)), x = op->getOperand(1 - side);
        isConstant(c) && (side == 1 || commutes) && x.getType() == y.getType())
      return ArithmeticStep{x, c, op.getKind()};
  return std::nullopt;
}

/// A constant that varies at most along `axis` of `rank`, as one number for each of `count` places.
std::vector<double> alongAxis(Value constant, int64_t axis, int64_t rank, int64_t count) {
  if (const std::optional<double> one = uniformValue(constant))
    return std::vector<double>(count, *one);
  const int64_t own = axis - rank + rankOf(constant);
  if (own < 0 || dimOf(constant, own) != count || elementCount(shapeOf(constant)) != count)
    return {};
  return constantValue(constant).toDoubles();
}

/// cast(clamp(round(x / scale) + zero)), with the middle steps in any order.
Values findQuantize(Builder &b, CastOp op) {
  if (!isByte(op) || !isRealFloat(op.getInput()))
    return decline("it is no cast of floats to bytes");
  const bool isInt8 = dtypeOf(op) == DType::I8;
  // What is stored is x * factor + zero, within the bounds.
  double factor = 1;
  double zero = 0;
  double low = -kInfinity;
  double high = kInfinity;
  bool rounds = false;
  Value x = op.getInput();
  while (factor == 1) {
    if (const Value inner = matchUnary(x, Unary::Round); inner && !rounds) {
      rounds = true;
      x = inner;
      continue;
    }
    const std::optional<ArithmeticStep> step = stepOf(x);
    const std::optional<double> c = step ? uniformValue(step->constant) : std::nullopt;
    if (!c)
      return decline("a step has no constant");
    if (step->kind == Binary::Add || step->kind == Binary::Sub)
      zero += step->kind == Binary::Add ? *c : -*c;
    else if (step->kind == Binary::Max)
      low = std::max(low, *c + zero);
    else if (step->kind == Binary::Min)
      high = std::min(high, *c + zero);
    else if (step->kind == Binary::Mul || step->kind == Binary::Div)
      factor = step->kind == Binary::Mul ? *c : 1 / *c;
    else
      return decline("a step is not one of quantization");
    if (!isWhole(zero))
      return decline("the zero point is not whole");
    x = step->x;
  }
  const Quantization q{dtypeOf(op),
                       isInt8 ? -128 : 0,
                       isInt8 ? 127 : 255,
                       {},
                       {static_cast<float>(1 / factor)},
                       {static_cast<int64_t>(std::clamp(zero, -1e9, 1e9))}};
  if (!rounds || dtypeOf(x) != DType::F32 || !(factor > 0) || !std::isnormal(q.scale()) ||
      zero < q.low || zero > q.high || low < q.low || high != q.high || low >= high ||
      !isWhole(low))
    return decline("its rounding, scale or bounds are not those of quantization");
  if (low > q.low)
    x = b.max(x, (low - zero) * q.scale());
  return storedOf(b, quantize(b, x, quantizedType(op.getContext(), q, {})));
}

/// The real numbers of a quantized tensor, given `value` = stored - shift, perhaps moved about.
struct Integers {
  Value stored;
  double shift = 0;
  /// From the last to the first, each with what its padding is in stored numbers less `shift`.
  SmallVector<Operation *> moves;

  explicit Integers(Value value) {
    SmallVector<double> paddings;
    while (!reinterpreted(value)) {
      Operation *op = value.getDefiningOp();
      const std::optional<ArithmeticStep> step = stepOf(value);
      if (step && uniformValue(step->constant) && !isByte(value) && !isUnsigned(dtypeOf(value)) &&
          (step->kind == Binary::Sub || step->kind == Binary::Add)) {
        shift += *uniformValue(step->constant) * (step->kind == Binary::Sub ? 1 : -1);
        value = step->x;
        continue;
      }
      if (auto pad = dyn_cast_or_null<PadOp>(op); pad && uniformValue(pad.getValue()))
        paddings.push_back(*uniformValue(pad.getValue()) - shift);
      else if (!onlyPermutes(op) &&
               !(isa_and_nonnull<CastOp>(op) &&
                 llvm::is_contained({DType::F32, DType::I32}, dtypeOf(value)) &&
                 sizeOf(dtypeOf(op->getOperand(0))) <= 4 && isInteger(dtypeOf(op->getOperand(0)))))
        return;
      if (!isa<CastOp>(op))
        moves.push_back(op);
      value = op->getOperand(0);
    }
    const Value source = reinterpreted(value);
    if (isQuantized(source) && isByte(value) && quantizationOf(source.getType()).grid.empty()) {
      stored = source;
      if (!llvm::all_of(paddings, [&](double padding) { return padding == uncorrected(); }))
        stored = {};
    }
  }

  [[nodiscard]] double scale() const { return quantizationOf(stored.getType()).scale(); }
  /// What the value is where the real number is 0.
  [[nodiscard]] double uncorrected() const {
    return static_cast<double>(quantizationOf(stored.getType()).zeroPoint()) - shift;
  }
  Value reals(Builder &b) const {
    Value x = dequantize(b, stored);
    for (Operation *move : llvm::reverse(moves)) {
      Values operands(move->getOperands());
      operands[0] = x;
      if (isa<PadOp>(move))
        operands[2] = b.scalar(DType::F32, 0);
      x = b.remake(move, operands)[0];
    }
    return x;
  }
};

/// (stored - zero) * scale
Values findDequantize(Builder &b, BinaryOp op) {
  const std::optional<ArithmeticStep> step = stepOf(op);
  const std::optional<double> scale = step ? uniformValue(step->constant) : std::nullopt;
  if (!scale || step->kind != Binary::Mul || dtypeOf(op) != DType::F32)
    return decline("it is no float32 product with a constant");
  const Integers x(step->x);
  if (!x.stored || x.uncorrected() != 0)
    return decline("it does not scale stored numbers less their zero point");
  return nearly(*scale, x.scale()) ? x.reals(b) : b.mul(x.reals(b), *scale / x.scale());
}

/// What follows a product of integers: corrections, then scales and biases, for each channel.
struct Epilogue {
  Epilogue(Value product, int64_t channels)
      : end(product), scales(channels, 1), offsets(channels, 0) {
    for (int64_t axis = rankOf(product) - 1; end.hasOneUse();) {
      Operation *user = *end.user_begin();
      if (!isa<BinaryOp, CastOp>(user) && !onlyPermutes(user))
        return;
      const Value next = user->getResult(0);
      if (const std::optional<ArithmeticStep> step = stepOf(next); step && step->x == end) {
        if (!take(*step, alongAxis(step->constant, axis, rankOf(end), channels)))
          return;
      } else if (auto transpose = dyn_cast<TransposeOp>(user);
                 transpose && isConstant(transpose.getOrder())) {
        axis = inversePermutation(constantValue(transpose.getOrder()).toInts())[axis];
        moves.push_back(user);
      } else if (isa<ReshapeOp>(user) && axis == rankOf(end) - 1 && hasRank(next) &&
                 rankOf(next) > 0 && dimOf(next, -1) == channels &&
                 isConstant(user->getOperand(1))) {
        axis = rankOf(next) - 1;
        moves.push_back(user);
      } else if (!isa<CastOp>(user) || dtypeOf(next) != DType::F32) {
        return;
      }
      end = next;
    }
  }

  bool take(const ArithmeticStep &step, std::vector<double> values) {
    const bool adds = step.kind == Binary::Add || step.kind == Binary::Sub;
    if (values.empty() ||
        (!adds && ((step.kind != Binary::Mul && step.kind != Binary::Div) || !isRealFloat(end))))
      return false;
    for (auto [value, scale, offset] : llvm::zip(values, scales, offsets)) {
      value = step.kind == Binary::Sub ? -value : step.kind == Binary::Div ? 1 / value : value;
      scale *= adds ? 1 : value;
      offset = adds ? offset + value : offset * value;
    }
    if (adds && !isScaled)
      corrections.push_back(values);
    isScaled |= !adds;
    return true;
  }

  Value end;
  std::vector<double> scales, offsets;
  std::vector<std::vector<double>> corrections;
  SmallVector<Operation *> moves;
  bool isScaled = false;
};

Value weightsOf(Builder &b, const Tensor &stored, int64_t axis, ArrayRef<double> scales) {
  Quantization q{DType::I8, -128, 127};
  q.scales.assign(scales.begin(), llvm::all_equal(scales) ? scales.begin() + 1 : scales.end());
  q.zeroPoints.resize(q.scales.size());
  if (q.scales.size() > 1) {
    q.grid.assign(stored.rank(), 1);
    q.grid[axis] = std::ssize(scales);
  }
  return dequantize(
      b, b.constant(toAttribute(quantizedType(b.ops.getContext(), q, stored.shape()), stored)));
}

bool arePositive(ArrayRef<double> scales) {
  return !scales.empty() && llvm::all_of(scales, [](double s) {
    return s > 0 && std::isnormal(static_cast<float>(s));
  });
}

void composeProduct(const Layer &layer) {
  Operation *op = layer.operation();
  const auto padding = op->getAttrOfType<mlir::StringAttr>("padding");
  const Integers x(layer.input());
  if (!x.stored || layer.bias() || layer.activation() != Activation::None ||
      !hasRank(layer.weights()) || !hasRank(op->getResult(0)) || isa<TransposeConvOp>(op) ||
      layer.channels() <= 0 || (padding && padding.getValue() != "valid" && x.uncorrected() != 0))
    return;
  const Epilogue after(op->getResult(0), layer.channels());
  if (!after.isScaled || dtypeOf(after.end) != DType::F32)
    return;
  mlir::OpBuilder ops(after.end.getDefiningOp());
  Builder b(ops, op->getLoc());
  const auto scales = llvm::map_to_vector(after.scales, [&](double s) { return s / x.scale(); });
  std::vector<double> bias = after.offsets;
  Value weights;
  if (isConstant(layer.weights())) {
    const Tensor given = constantValue(layer.weights());
    const Tensor stored = given.cast(DType::I8);
    if (!arePositive(scales) || stored.cast(given.dtype()).toDoubles() != given.toDoubles() ||
        (isa<MatmulOp>(op) && given.rank() != 2))
      return;
    const int64_t axis = resolveAxis(layer.channelAxis(), given.rank());
    std::vector<double> correction(bias.size());
    for (int64_t i = 0, stride = stridesOf(given.shape())[axis]; i < stored.size(); ++i)
      correction[i / stride % correction.size()] -= x.uncorrected() * stored.data<int8_t>()[i];
    if (x.uncorrected() != 0 && !llvm::is_contained(after.corrections, correction))
      return;
    for (auto [value, scale, term] : llvm::zip(bias, after.scales, correction))
      value -= scale * term;
    weights = weightsOf(b, stored, axis, scales);
  } else {
    const Integers y(layer.weights());
    if (!y.stored || x.uncorrected() != 0 || y.uncorrected() != 0 ||
        !llvm::all_of(scales, [&](double s) { return nearly(s, y.scale()); }))
      return;
    weights = y.reals(b);
  }
  Value result = b.add(b.remake(op, {x.reals(b), weights})[0],
                       b.constant(Tensor::ofDoubles(DType::F32, std::ssize(bias), bias)));
  for (Operation *move : after.moves)
    result = b.remake(move, {result, move->getOperand(1)})[0];
  Value(after.end).replaceAllUsesWith(result);
}

/// cast(int8 weights) * scales, which is pending if it is large enough to matter.
bool composeWeights(BinaryOp op) {
  const Value lhs = op.getLhs();
  const std::optional<ArithmeticStep> step =
      isPending(op) && dtypeOf(op) == DType::F32 ? stepOf(op) : std::nullopt;
  auto cast = step && step->kind == Binary::Mul ? lhs.getDefiningOp<CastOp>() : nullptr;
  if (!cast || step->x != lhs || dtypeOf(cast.getInput()) != DType::I8)
    return false;
  for (int64_t axis = 0; axis < rankOf(op); ++axis) {
    const std::vector<double> scales = alongAxis(step->constant, axis, rankOf(op), dimOf(op, axis));
    if (!arePositive(scales))
      continue;
    mlir::OpBuilder ops(op);
    Builder b(ops, op.getLoc());
    SmallVector<Operation *> users(op->getUsers());
    op.replaceAllUsesWith(weightsOf(b, constantValue(cast.getInput()), axis, scales));
    while (!users.empty())
      if (Operation *user = users.pop_back_val(); isPending(user)) {
        setPending(user, false);
        llvm::append_range(users, user->getUsers());
      }
    return true;
  }
  return false;
}

/// Whether a product reads floats that were rounded to bytes.
bool readsBytes(Value x, int steps = 12) {
  Operation *op = x.getDefiningOp();
  if (steps == 0 || isConstant(op) ||
      !(onlyPermutes(op) || isa_and_nonnull<CastOp, PadOp, BinaryOp>(op)))
    return false;
  return (isa<CastOp>(op) && isByte(x) && isRealFloat(op->getOperand(0))) ||
         readsBytes(op->getOperand(0), steps - 1);
}

} // namespace

bool findQuantizingArithmetic(ModuleOp module) {
  bool found = false;
  bool hasProduct = false;
  module.walk([&](Operation *op) {
    if (auto binary = dyn_cast<BinaryOp>(op))
      found |= composeWeights(binary);
    hasProduct |= Layer(op) && readsBytes(op->getOperand(0));
  });
  if (!hasProduct)
    return found;
  Rules rules;
  rules.add<findQuantize>();
  rewrite(module, rules);
  SmallVector<Operation *> products;
  module.walk([&](Operation *op) {
    if (Layer(op) && !isConstant(op))
      products.push_back(op);
  });
  for (Operation *op : products)
    composeProduct(Layer(op));
  rules.add<findDequantize>();
  rewrite(module, rules);
  return true;
}

} // namespace lathe::nn
