// A linear function is known by its two ends, so each op is only evaluated there.
#include "Transforms/LinearIndex.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {
namespace {

constexpr int kMostOps = 64;
constexpr int64_t kMostElements = 16;

/// At the first counter, and at the last.
template <typename T>
using Ends = std::array<T, 2>;

bool isFixed(const Ends<Tensors> &operands, size_t i) {
  return operands[0][i].toInts() == operands[1][i].toInts();
}

/// Whether `holds` for the differences between the two operands at the ends, in each element.
bool allGaps(const Ends<Tensors> &operands, function_ref<bool(int64_t, int64_t)> holds) {
  Ends<Shape> gaps;
  for (const int end : {0, 1}) {
    const Shape a = operands[end][0].toInts(), b = operands[end][1].toInts();
    for (size_t i = 0; i < std::max(a.size(), b.size()); ++i)
      gaps[end].push_back(a[i % a.size()] - b[i % b.size()]);
  }
  return llvm::all_of(llvm::zip(gaps[0], gaps[1]),
                      [&](auto gap) { return std::apply(holds, gap); });
}

bool staysLinear(Operation *op, const Ends<Tensors> &operands) {
  if (isa<ReshapeOp, ExpandDimsOp, StackOp, ConcatOp>(op))
    return true;
  if (isa<GatherOp, SelectOp>(op))
    return isFixed(operands, isa<GatherOp>(op) ? 1 : 0);
  auto binary = dyn_cast<BinaryOp>(op);
  if (!binary || binary.getActivation() != Activation::None)
    return false;
  switch (binary.getKind()) {
  case Binary::Add:
    return true;
  case Binary::Mul:
    return isFixed(operands, 1);
  case Binary::Min:
  case Binary::Max:
    return allGaps(operands,
                   [](int64_t a, int64_t b) { return std::min(a, b) >= 0 || std::max(a, b) <= 0; });
  case Binary::Less:
    return allGaps(operands, [](int64_t a, int64_t b) { return (a < 0) == (b < 0); });
  case Binary::Equal:
    return allGaps(operands, [](int64_t a, int64_t b) {
      return a == b || std::min(a, b) > 0 || std::max(a, b) < 0;
    });
  default:
    return false;
  }
}

std::optional<Ends<Tensor>> endsOf(Value x, Value counter, int64_t last, int &budget) {
  if (x == counter)
    return Ends<Tensor>{Tensor::ofInts(DType::I32, {}, 0), Tensor::ofInts(DType::I32, {}, last)};
  Operation *op = x.getDefiningOp();
  if (!op || --budget < 0 || !llvm::is_contained({DType::I32, DType::Bool}, dtypeOf(x)) ||
      !specOf(x).isStatic() || rankOf(x) > 1 || elementCount(shapeOf(x)) == 0 ||
      elementCount(shapeOf(x)) > kMostElements)
    return std::nullopt;
  if (isConstant(x))
    return Ends<Tensor>{constantValue(x), constantValue(x)};
  Ends<Tensors> operands;
  for (const Value operand : op->getOperands()) {
    const std::optional<Ends<Tensor>> ends = endsOf(operand, counter, last, budget);
    if (!ends)
      return std::nullopt;
    for (const int end : {0, 1})
      operands[end].push_back((*ends)[end]);
  }
  if (!staysLinear(op, operands))
    return std::nullopt;
  const Ends<Tensor> ends{evaluate(op, operands[0])[0], evaluate(op, operands[1])[0]};
  // Any other slope might have wrapped around.
  for (const auto [first, final] : llvm::zip(ends[0].toInts(), ends[1].toInts()))
    if (final != first && final != first + last)
      return std::nullopt;
  return ends;
}

} // namespace

std::optional<LinearIndex> LinearIndex::of(Value x, Value counter, int64_t last) {
  int budget = kMostOps;
  const std::optional<Ends<Tensor>> ends = endsOf(x, counter, last, budget);
  if (!ends)
    return std::nullopt;
  LinearIndex index{(*ends)[0].toInts(), (*ends)[1].toInts()};
  for (auto [start, slope] : llvm::zip(index.start, index.slope))
    slope = (slope - start) / last;
  return index;
}

} // namespace lathe::nn
