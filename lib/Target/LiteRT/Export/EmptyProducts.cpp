// XNNPACK fails on a product whose computed weights turn out to be empty, as after a mask that
// keeps nothing or on an empty ragged row.
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kIsPadded = "tfl.is_padded";

/// Whether `x` is computed from more than constants and sizes.
bool readsData(Value x) {
  llvm::SetVector<Value> reached;
  reached.insert(x);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (!isConstant(reached[i]) && !isa_and_nonnull<Computation>(op))
      return true;
    if (!isa<ShapeOp>(op))
      reached.insert_range(op->getOperands());
  }
  return false;
}

bool isChosenByData(const SizeAnalysis::Origin &origin) {
  Operation *op = origin.value.getDefiningOp();
  if (isa_and_nonnull<SliceOp, StridedSliceOp>(op) && !origin.isElement)
    return llvm::any_of(op->getOperands().drop_front(), readsData);
  return (origin.isElement || isa_and_nonnull<NonzeroOp, RangeOp>(op)) && readsData(origin.value);
}

/// Sizes that follow the inputs' are the caller's to keep from 0, and are not worth a copy.
bool dependsOnData(Value x, int64_t axis) {
  SizeAnalysis sizes;
  return dimOf(x, axis) == kDynamic &&
         llvm::any_of(sizes.originsOf(sizes.dim(x, axis)), isChosenByData);
}

/// Adds a zero to each sum, and a column that is cut off again.
Values padEmptyProduct(Builder &b, MatmulOp op) {
  const Value weights = op.getWeights();
  if (op->hasAttr(kIsPadded) || !hasRank(weights) || !hasRank(op.getInput()) ||
      dtypeOf(op) != DType::F32)
    return decline("it is no float32 product that is still to be padded");
  const int64_t rank = rankOf(weights);
  const int64_t inner = op.getTransposeWeights() ? rank - 1 : rank - 2;
  const int64_t outer = op.getTransposeWeights() ? rank - 2 : rank - 1;
  const int64_t inputInner = rankOf(op.getInput()) - (op.getTransposeInput() ? 2 : 1);
  const bool padsSums = dimOf(weights, inner) == kDynamic &&
                        (dependsOnData(weights, inner) || dependsOnData(op.getInput(), inputInner));
  const bool padsColumns = !op.getBias() && dependsOnData(weights, outer);
  if (!padsSums && !padsColumns)
    return decline("the sizes of its weights do not depend on data");
  auto padded = [&](Value x, int64_t axis) { return padAlong(b, x, axis, int64_t{0}, int64_t{1}); };
  Values operands(op->getOperands());
  if (padsSums) {
    operands[0] = padded(operands[0], inputInner);
    operands[1] = padded(operands[1], inner);
  }
  if (padsColumns)
    operands[1] = padded(operands[1], outer);
  const Value product =
      b.remake(op, operands, b.ops.getNamedAttr(kIsPadded, b.ops.getUnitAttr()))[0];
  return padsColumns ? sliceAlong(b, product, -1, int64_t{0}, b.dim(weights, outer)) : product;
}

} // namespace

void addEmptyProducts(Rules &rules) { rules.add<padEmptyProduct>(); }

} // namespace lathe::tfl
