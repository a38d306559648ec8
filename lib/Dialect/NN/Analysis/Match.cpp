#include "Dialect/NN/Analysis/Match.h"

#include "Kernels/UnaryKind.h"
#include "mlir/IR/PatternMatch.h"

namespace lathe::nn {
namespace {

/// Bounds how far a match looks, which keeps rewriting linear in the size of the graph.
constexpr int kMaxSteps = 12;

/// The step that made `value` from one operand and a scalar constant, if there is one.
std::optional<std::tuple<Value, double, double>> affineStep(Value value) {
  if (const Value negated = matchUnary(value, Unary::Neg))
    return {{negated, -1, 0}};
  auto op = value.getDefiningOp<BinaryOp>();
  if (!op || op.getActivation() != Activation::None || !isRealFloat(value))
    return std::nullopt;
  const std::optional<double> left = scalarValue(op.getLhs());
  const std::optional<double> right = scalarValue(op.getRhs());
  const Value other = right ? op.getLhs() : op.getRhs();
  if ((!left && !right) || !broadcastsInto(right ? op.getRhs() : op.getLhs(), other))
    return std::nullopt;
  const double number = right ? *right : *left;
  switch (op.getKind()) {
  case Binary::Add:
    return {{other, 1, number}};
  case Binary::Sub:
    return {{other, right ? 1 : -1, right ? -number : number}};
  case Binary::Mul:
    return {{other, number, 0}};
  case Binary::Div:
    return right ? std::optional(std::tuple(other, 1 / number, 0.0)) : std::nullopt;
  default:
    return std::nullopt;
  }
}

} // namespace

Value matchUnary(Value value, Unary kind) {
  auto op = value.getDefiningOp<UnaryOp>();
  return op && op.getKind() == kind ? op.getInput() : Value();
}

BinaryOp matchBinary(Value value, Binary kind) {
  auto op = value.getDefiningOp<BinaryOp>();
  return op && op.getKind() == kind && op.getActivation() == Activation::None ? op : nullptr;
}

bool isRealFloat(Value value) { return findDType(value.getType()) && isFloat(dtypeOf(value)); }

std::optional<double> scalarValue(Value value) {
  if (!isConstant(value) || elementCount(shapeOf(value)) != 1)
    return std::nullopt;
  return uniformValue(value);
}

bool nearly(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

bool mayRegroup(double constant, bool isFactor) {
  // Factors within this ratio of 1 cannot make ordinary weights overflow or vanish.
  constexpr double kMaxFactor = 1e9;
  // A large offset may cancel against its operand, and regrouping would lose what is left.
  constexpr double kMaxOffset = 8;
  const double size = std::abs(constant);
  return isFactor ? size < kMaxFactor && size > 1 / kMaxFactor : size <= kMaxOffset;
}

bool broadcastsInto(Value other, Value x) {
  if (!hasRank(other) || !hasRank(x))
    return hasRank(other) && rankOf(other) == 0;
  const Shape small = shapeOf(other);
  const Shape large = shapeOf(x);
  // An axis that is known to be longer than 1 stays so in any valid broadcast.
  return small.size() <= large.size() &&
         llvm::equal(small, Dims(large).take_back(small.size()),
                     [](int64_t a, int64_t b) { return a == 1 || (b != 1 && b != kDynamic); });
}

bool sameShapeIfSameSize(Value a, Value b) {
  return hasRank(a) && specOf(a).shape == specOf(b).shape && asReshapeOperand(shapeOf(a));
}

bool canReshapeLike(Value like) { return hasRank(like) && asReshapeOperand(shapeOf(like)); }

Value reshapeLike(Builder &b, Value x, Value like) {
  return canReshapeLike(like) ? b.reshape(x, shapeOf(like)) : Value();
}

bool keepsMovableDType(Operation *op) {
  const DType dtype = dtypeOf(op->getResult(0));
  return dtype == dtypeOf(op->getOperand(0)) || dtype == DType::F32 || dtype == DType::Bool;
}

Value splitInstead(Builder &b, Operation *op, ArrayRef<Operation *> users, Value whole,
                   int64_t axis) {
  const Values parts = b.makeSeveral<SplitOp>(users.size(), whole, Value(), axis);
  mlir::IRRewriter rewriter(b.ops);
  for (auto [user, part] : llvm::zip(users, parts))
    if (user != op)
      rewriter.replaceOp(user, part);
  return parts[llvm::find(users, op) - users.begin()];
}

Affine::Affine(Value value) : base(value) {
  for (int i = 0; i < kMaxSteps; ++i) {
    const auto step = affineStep(base);
    if (!step)
      break;
    base = std::get<0>(*step);
    offset += scale * std::get<2>(*step);
    scale *= std::get<1>(*step);
  }
}

Product::Product(Value value) {
  SmallVector<Value, 4> open{value};
  for (int steps = 0; !open.empty(); ++steps) {
    const Value next = open.pop_back_val();
    const bool ours = steps < kMaxSteps && (next == value || next.hasOneUse());
    if (const auto step = ours ? affineStep(next) : std::nullopt; step && std::get<2>(*step) == 0) {
      coefficient *= std::get<1>(*step);
      open.push_back(std::get<0>(*step));
    } else if (BinaryOp product = ours ? matchBinary(next, Binary::Mul) : nullptr) {
      open.append({product.getRhs(), product.getLhs()});
    } else {
      factors.push_back(next);
    }
  }
}

} // namespace lathe::nn
