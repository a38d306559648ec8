// Running an op in a dtype other than its own.
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/Search.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

/// Nothing for the ops that read a dtype's bits or convert it themselves.
std::optional<DType> changeableDTypeOf(Operation *op) {
  return isa<CastOp, BitcastOp>(op) ? std::nullopt : dataDTypeOf(op);
}

/// Whether the op gives the same bits for signed and for unsigned integers.
bool ignoresSign(Operation *op) {
  if (auto binary = dyn_cast<BinaryOp>(op))
    return llvm::is_contained(
        {Binary::Add, Binary::Sub, Binary::Mul, Binary::Equal, Binary::NotEqual, Binary::Xor},
        binary.getKind());
  if (auto unary = dyn_cast<UnaryOp>(op))
    return unary.getKind() == Unary::Neg || unary.getKind() == Unary::Square;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Sum || reduce.getKind() == Reduction::Prod;
  return isa<CumulativeSumOp, NonzeroOp, UniqueOp, ScatterNdOp>(op) && !op->hasAttr("combine");
}

bool holdsFloat32s(Value x) {
  while (onlyReshapes(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  if (isConstant(x) && elementCount(shapeOf(x)) <= 1 << 16)
    return llvm::all_of(constantValue(x).toDoubles(), [](double number) {
      return static_cast<float>(number) == number || std::isnan(number);
    });
  if (auto cast = x.getDefiningOp<CastOp>())
    return dtypeOf(cast.getInput()) == DType::F32 || sizeOf(dtypeOf(cast.getInput())) < 4;
  const std::optional<double> number = uniformValue(x);
  return number && static_cast<float>(*number) == *number;
}

Values computeOnBits(Builder &b, Operation *op) {
  Values results = remakeOn(b, op, [&](Value x) { return bitcast(b, x, DType::I64); });
  for (auto [result, original] : llvm::zip(results, op->getResults()))
    result = bitcast(b, result, dtypeOf(original));
  return results;
}

void warnOfLoss(Operation *op, DType from, DType to, StringRef lost) {
  mlir::emitRemark(op->getLoc(), cat(describe(op), " on ", from, " is computed in ", to,
                                     ", which has less ", lost));
}

/// cast(reshape(x)) -> reshape(cast(x)), where x is itself a cast that this one undoes.
Values castBeforeReshape(Builder &b, CastOp op) {
  Operation *reshape = op.getInput().getDefiningOp();
  if (!onlyReshapes(reshape))
    return decline("no reshape comes before it");
  auto inner = reshape->getOperand(0).getDefiningOp<CastOp>();
  if (!inner || dtypeOf(inner.getInput()) != op.getTo() ||
      sizeOf(inner.getTo()) <= sizeOf(op.getTo()))
    return decline("it does not undo a widening cast");
  return remakeOn(b, reshape, [&](Value x) { return b.cast(x, op.getTo()); });
}

Values dropBitcasts(Builder &, BitcastOp op) {
  auto inner = op.getInput().getDefiningOp<BitcastOp>();
  if (inner && inner.getTo() != DType::Bool && dtypeOf(inner.getInput()) == op.getTo())
    return inner.getInput();
  return dtypeOf(op.getInput()) == op.getTo() ? op.getInput() : Values();
}

} // namespace

std::optional<DType> dataDTypeOf(Operation *op) {
  const auto places = dataOperandsOf(op);
  return places.empty() ? std::nullopt : findDType(op->getOperand(places[0]).getType());
}

Values remakeOn(Builder &b, Operation *op, function_ref<Value(Value)> change) {
  Values operands(op->getOperands());
  for (const unsigned place : dataOperandsOf(op))
    operands[place] = change(operands[place]);
  return b.remake(op, operands);
}

Values computeIn(Builder &b, Operation *op, DType dtype) {
  Values results = remakeOn(b, op, [&](Value x) { return b.cast(x, dtype); });
  for (auto [result, original] : llvm::zip(results, op->getResults()))
    result = b.cast(result, dtypeOf(original));
  // What an empty segment gets depends on the dtype.
  if (auto segments = dyn_cast<SegmentReduceOp>(op);
      segments && (segments.getKind() == Reduction::Max || segments.getKind() == Reduction::Min)) {
    const Value isEmpty = b.equal(segmentSizes(b, segments.getIds(), segments.getCount()), 0.0);
    return b.select(withTrailingAxes(b, isEmpty, rankOf(segments)),
                    b.constant(kernels::emptySegmentValue(segments.getKind(), dtypeOf(segments))),
                    results[0]);
  }
  return results;
}

bool isExactInFloat32(Operation *op) {
  if (!llvm::all_of(dataOperandsOf(op),
                    [&](unsigned i) { return holdsFloat32s(op->getOperand(i)); }))
    return false;
  // A float64 has over twice the digits, so rounding one step to it first changes nothing.
  const bool isRoundedNext = llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<CastOp>(user) && cast<CastOp>(user).getTo() == DType::F32;
  });
  if (auto binary = dyn_cast<BinaryOp>(op))
    return isComparison(binary.getKind()) || binary.getKind() == Binary::Max ||
           binary.getKind() == Binary::Min || (isArithmetic(binary.getKind()) && isRoundedNext);
  if (auto unary = dyn_cast<UnaryOp>(op)) {
    using enum Unary;
    return llvm::is_contained({Abs, Neg, Sign, Floor, Ceil, Round}, unary.getKind()) ||
           clampOf(unary.getKind()) ||
           (llvm::is_contained({Square, Sqrt}, unary.getKind()) && isRoundedNext);
  }
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Max || reduce.getKind() == Reduction::Min;
  return onlyMovesData(op) || isa<ArgReduceOp, TopKOp>(op);
}

Values moveAsBits(Builder &b, Operation *op) {
  const std::optional<DType> dtype = changeableDTypeOf(op);
  const bool exact = dtype == DType::U64
                         ? onlyMovesData(op) || ignoresSign(op)
                         : dtype == DType::F64 && onlyMovesData(op) && !isExactInFloat32(op);
  return exact ? computeOnBits(b, op) : Values();
}

Values computeInFloat32(Builder &b, Operation *op) {
  const std::optional<DType> dtype = changeableDTypeOf(op);
  if (!dtype || !isFloat(*dtype) || dtype == DType::F32 || isComplex(dtypeOf(op->getResult(0))))
    return {};
  if (dtype == DType::F64 && !isExactInFloat32(op))
    warnOfLoss(op, DType::F64, DType::F32, "precision and range");
  return computeIn(b, op, DType::F32);
}

Values widenIntegers(Builder &b, Operation *op, DTypeSet allowed) {
  const std::optional<DType> dtype = changeableDTypeOf(op);
  if (!dtype || (dtype != DType::Bool && !isInteger(*dtype)))
    return {};
  // These depend on the width, beyond the wrapping that a cast restores.
  if (auto binary = dyn_cast<BinaryOp>(op); binary && binary.getKind() == Binary::ShiftRight)
    return {};
  for (const DType wide : {DType::I32, DType::I64})
    if (allowed.has(wide) && sizeOf(wide) > sizeOf(*dtype))
      return computeIn(b, op, wide);
  return {};
}

Values narrowIntegers(Builder &b, Operation *op, DTypeSet allowed) {
  const std::optional<DType> dtype = changeableDTypeOf(op);
  if (dtype == DType::U64) {
    warnOfLoss(op, DType::U64, DType::I64, "range");
    return computeIn(b, op, DType::I64);
  }
  if ((dtype != DType::I64 && dtype != DType::U32) || !allowed.has(DType::I32))
    return {};
  warnOfLoss(op, *dtype, DType::I32, "range");
  return computeIn(b, op, DType::I32);
}

void addCastCleanups(Rules &rules) {
  rules.add<castBeforeReshape>();
  rules.add<dropBitcasts>();
}

} // namespace lathe::nn
