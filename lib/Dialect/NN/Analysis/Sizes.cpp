#include "Dialect/NN/Analysis/Sizes.h"

#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

constexpr int kMaxDepth = 500;
/// Larger formulas show nothing, and would grow without bound.
constexpr size_t kMaxTerms = 8;

void addTerm(Formula &size, const Formula::Symbols &symbols, int64_t coefficient) {
  int64_t &total = size.terms[symbols];
  total = addDims(total, coefficient);
  if (total == 0)
    size.terms.erase(symbols);
}

bool isSmall(const Formula &size) {
  return size.terms.size() <= kMaxTerms &&
         llvm::all_of(size.terms, [](const auto &term) { return term.first.size() <= kMaxTerms; });
}

Formula productOf(ArrayRef<Formula> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Formula(1), std::multiplies<>());
}

/// The axis of the input that is `axis` once the sorted axes `dropped` are gone.
int64_t beforeDropping(int64_t axis, Dims dropped) {
  for (const int64_t gone : dropped)
    axis += gone <= axis;
  return axis;
}

std::optional<Formula> combine(Binary kind, const Formula &a, const Formula &b) {
  switch (kind) {
  case Binary::Add:
    return a + b;
  case Binary::Sub:
    return a + b * -1;
  case Binary::Mul:
    return a * b;
  case Binary::Div:
  case Binary::FloorDiv:
    return a.dividedBy(b);
  default:
    return (kind == Binary::Max || kind == Binary::Min) && a == b ? std::optional(a) : std::nullopt;
  }
}

/// What `trace` finds, unless its numbers overflow or its operands do not fit.
template <typename Trace>
auto attempt(int &depth, Trace trace) -> decltype(trace()) {
  const llvm::SaveAndRestore nesting(depth, depth + 1);
  try {
    return depth < kMaxDepth ? trace() : std::nullopt;
  } catch (const Error &) {
    return std::nullopt;
  }
}

} // namespace

Formula::Formula(int64_t constant) { addTerm(*this, {}, constant); }

Formula Formula::symbol(unsigned number) {
  Formula size;
  size.terms[{number}] = 1;
  return size;
}

Formula Formula::operator+(const Formula &other) const {
  Formula sum = *this;
  for (const auto &[symbols, coefficient] : other.terms)
    addTerm(sum, symbols, coefficient);
  return sum;
}

Formula Formula::operator*(const Formula &other) const {
  Formula product;
  for (const auto &[left, a] : terms) {
    for (const auto &[right, b] : other.terms) {
      Symbols both;
      std::ranges::merge(left, right, std::back_inserter(both));
      addTerm(product, both, multiplyDims(a, b));
    }
  }
  return product;
}

std::optional<Formula> Formula::dividedBy(const Formula &divisor) const {
  if (divisor.terms.size() != 1)
    return std::nullopt;
  const auto &[factors, scale] = *divisor.terms.begin();
  Formula quotient;
  for (const auto &[symbols, coefficient] : terms) {
    if (scale < 0 || coefficient % scale != 0 || !std::ranges::includes(symbols, factors))
      return std::nullopt;
    Symbols rest;
    std::ranges::set_difference(symbols, factors, std::back_inserter(rest));
    addTerm(quotient, rest, coefficient / scale);
  }
  return quotient;
}

std::optional<int64_t> Formula::constant() const {
  if (terms.empty())
    return 0;
  return terms.rbegin()->first.empty() ? std::optional(terms.begin()->second) : std::nullopt;
}

Formula SizeAnalysis::symbolFor(const Origin &origin) {
  const auto [entry, isNew] =
      symbols.try_emplace({origin.value, origin.position, origin.isElement}, origins.size());
  if (isNew)
    origins.push_back(origin);
  return Formula::symbol(entry->second);
}

SmallVector<SizeAnalysis::Origin> SizeAnalysis::originsOf(const Formula &size) const {
  SmallVector<Origin> found;
  for (const auto &[factors, coefficient] : size.terms)
    for (const unsigned symbol : factors)
      found.push_back(origins[symbol]);
  return found;
}

bool SizeAnalysis::isNonNegative(const Formula &size) const {
  return llvm::all_of(size.terms, [](const auto &term) { return term.second > 0; }) &&
         llvm::none_of(originsOf(size), [](const Origin &origin) { return origin.isElement; });
}

Value SizeAnalysis::build(Builder &b, const Formula &size) const {
  Value sum;
  for (const auto &[factors, coefficient] : size.terms) {
    Value product = coefficient != 1 || factors.empty() ? b.index(coefficient) : Value();
    for (const unsigned symbol : factors) {
      const auto &[value, position, isElement] = origins[symbol];
      Value factor = isElement ? b.asInts(value) : b.dim(value, position);
      if (rankOf(factor) > 0)
        factor = b.gather(b.reshape(factor, Dims(-1)), b.index(position));
      product = product ? b.mul(factor, product) : factor;
    }
    sum = sum ? b.add(product, sum) : product;
  }
  return sum ? sum : b.index(0);
}

Formula SizeAnalysis::dim(Value x, int64_t axis) {
  axis = resolveAxis(axis, rankOf(x));
  if (dimOf(x, axis) != kDynamic)
    return dimOf(x, axis);
  if (const auto *known = knownDims.find({x, axis}); known != knownDims.end())
    return known->second;
  const std::optional<Formula> traced = attempt(depth, [&] { return traceDim(x, axis); });
  return knownDims[{x, axis}] = traced && isSmall(*traced) ? *traced : symbolFor({x, axis, false});
}

Formulas SizeAnalysis::dims(Value x) {
  Formulas sizes;
  for (int64_t axis = 0; axis < rankOf(x); ++axis)
    sizes.push_back(dim(x, axis));
  return sizes;
}

/// Assumes that the axis keeps its first size, and checks that an iteration then keeps it.
std::optional<Formula> SizeAnalysis::traceLoop(Operation *op, unsigned position, int64_t axis) {
  mlir::Block &body = cast<WhileOp>(op).getBody().front();
  const Axis carried{body.getArgument(position), axis};
  if (changing.contains(carried))
    return std::nullopt;
  const Formula first = dim(op->getOperand(position), axis);
  const size_t dimsBefore = knownDims.size();
  const size_t elementsBefore = knownElements.size();
  knownDims[carried] = first;
  if (attempt(depth, [&] { return std::optional(dim(body.back().getOperand(position), axis)); }) ==
      first)
    return first;
  changing.insert(carried);
  while (knownDims.size() > dimsBefore)
    knownDims.pop_back();
  while (knownElements.size() > elementsBefore)
    knownElements.pop_back();
  return std::nullopt;
}

/// The size of the axis `fromEnd` (negative), if it is the same wherever it is not 1.
std::optional<Formula> SizeAnalysis::traceBroadcast(ValueRange operands, int64_t fromEnd) {
  Formula common = 1;
  for (const Value operand : operands) {
    const Formula size = rankOf(operand) < -fromEnd ? Formula(1) : dim(operand, fromEnd);
    if (common != 1 && size != 1 && common != size)
      return std::nullopt;
    common = size == 1 ? common : size;
  }
  return common;
}

std::optional<Formula> SizeAnalysis::traceReshape(Value input, Value shape, int64_t axis) {
  std::optional<Formulas> sizes = elements(shape);
  if (!sizes)
    return std::nullopt;
  if (const Formula &size = (*sizes)[axis]; size != -1)
    return isNonNegative(size) ? std::optional(size) : std::nullopt;
  (*sizes)[axis] = 1;
  return productOf(dims(input)).dividedBy(productOf(*sizes));
}

std::optional<Formula> SizeAnalysis::traceDim(Value x, int64_t axis) {
  if (auto argument = dyn_cast<mlir::BlockArgument>(x)) {
    auto loop = dyn_cast_or_null<WhileOp>(argument.getOwner()->getParentOp());
    if (loop && argument.getParentRegion() == &loop.getBody())
      return traceLoop(loop, argument.getArgNumber(), axis);
    return std::nullopt;
  }
  Operation *op = x.getDefiningOp();
  const unsigned number = cast<mlir::OpResult>(x).getResultNumber();
  const int64_t fromEnd = axis - rankOf(x);
  if (auto loop = dyn_cast<WhileOp>(op)) {
    const Formula inside = dim(loop.getBody().getArgument(number), axis);
    return inside == dim(op->getOperand(number), axis) ? std::optional(inside) : std::nullopt;
  }
  if (isa<IfOp>(op)) {
    auto yielded = [&](int i) {
      return dim(op->getRegion(i).front().back().getOperand(number), axis);
    };
    return yielded(0) == yielded(1) ? std::optional(yielded(0)) : std::nullopt;
  }
  const AxisMap axes = axisMapOf(op);
  if (axes == AxisMap::SameSizes || (axes == AxisMap::SameBatch && axis == 0) ||
      (axes == AxisMap::Elementwise && op->getNumOperands() == 1))
    return dim(op->getOperand(0), axis);
  if (axes == AxisMap::Elementwise)
    return traceBroadcast(op->getOperands(), fromEnd);
  if (auto matmul = dyn_cast<MatmulOp>(op)) {
    if (fromEnd < -2)
      return traceBroadcast({matmul.getInput(), matmul.getWeights()}, fromEnd);
    return fromEnd == -2 ? dim(matmul.getInput(), matmul.getTransposeInput() ? -1 : -2)
                         : dim(matmul.getWeights(), matmul.getTransposeWeights() ? -2 : -1);
  }
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    const std::optional<Shape> axes = constantInts(reduce.getAxes());
    if (!axes)
      return std::nullopt;
    const Shape dropped = resolveAxes(*axes, rankOf(reduce.getInput()));
    return dim(reduce.getInput(), reduce.getKeepDims() ? axis : beforeDropping(axis, dropped));
  }
  if (auto range = dyn_cast<RangeOp>(op)) {
    const std::optional<Formulas> limit = elements(range.getLimit());
    const bool counts = uniformValue(range.getStart()) == 0 && uniformValue(range.getStep()) == 1;
    return counts && limit && limit->size() == 1 && isNonNegative(limit->front())
               ? std::optional(limit->front())
               : std::nullopt;
  }
  if (!isa<Computation>(op) || isa<QuantizedOp>(op))
    return otherDim ? otherDim(x, axis) : std::nullopt;
  const std::optional<Formula> moved = traceLayout(op, x, axis);
  return moved ? moved : traceSlicing(op, axis);
}

std::optional<Formula> SizeAnalysis::traceLayout(Operation *op, Value x, int64_t axis) {
  const Value input = op->getOperand(0);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return traceReshape(input, reshape.getShape(), axis);
  if (auto squeeze = dyn_cast<SqueezeOp>(op))
    return dim(input, beforeDropping(axis, resolveAxes(squeeze.getAxes(), rankOf(input))));
  if (auto unstack = dyn_cast<UnstackOp>(op))
    return dim(input, beforeDropping(axis, resolveAxis(unstack.getAxis(), rankOf(input))));
  if (auto stack = dyn_cast<StackOp>(op))
    return dim(input, axis - (axis > resolveAxis(stack.getAxis(), rankOf(x))));
  if (auto split = dyn_cast<SplitOp>(op); split && axis != resolveAxis(split.getAxis(), rankOf(x)))
    return dim(input, axis);
  if (auto concat = dyn_cast<ConcatOp>(op)) {
    Formula total = dim(input, axis);
    if (axis == resolveAxis(concat.getAxis(), rankOf(x)))
      for (const Value part : concat.getParts().drop_front())
        total = total + dim(part, axis);
    return total;
  }
  if (!isa<BroadcastToOp, TileOp, PadOp, MirrorPadOp, TransposeOp, ExpandDimsOp>(op))
    return std::nullopt;
  const std::optional<Formulas> how = elements(op->getOperand(1));
  if (!how)
    return std::nullopt;
  if (isa<BroadcastToOp>(op))
    return (*how)[axis];
  if (isa<TileOp>(op))
    return (*how)[axis] * dim(input, axis);
  if (isa<PadOp, MirrorPadOp>(op))
    return (*how)[2 * axis] + dim(input, axis) + (*how)[2 * axis + 1];
  const std::optional<int64_t> named = (*how)[isa<TransposeOp>(op) ? axis : 0].constant();
  if (!named)
    return std::nullopt;
  return dim(input, isa<TransposeOp>(op) ? *named : axis - (axis > resolveAxis(*named, rankOf(x))));
}

std::optional<Formula> SizeAnalysis::traceSlicing(Operation *op, int64_t axis) {
  const Value input = op->getOperand(0);
  if (auto gather = dyn_cast<GatherOp>(op)) {
    const int64_t along = resolveAxis(gather.getAxis(), rankOf(input));
    const int64_t added = rankOf(gather.getIndices()) - gather.getBatchRank();
    if (axis >= along && axis < along + added)
      return dim(gather.getIndices(), axis - along + gather.getBatchRank());
    return dim(input, axis < along ? axis : axis - added + 1);
  }
  if (!isa<SliceOp, StridedSliceOp>(op))
    return std::nullopt;
  Formulas bounds;
  for (const Value operand : op->getOperands().drop_front()) {
    const std::optional<Formulas> all = elements(operand);
    if (!all)
      return std::nullopt;
    bounds.push_back((*all)[axis]);
  }
  const Formula whole = dim(input, axis);
  if (isa<SliceOp>(op) && bounds[1] == -1)
    return whole + bounds[0] * -1;
  if (isa<SliceOp>(op))
    return isNonNegative(bounds[1]) ? std::optional(bounds[1]) : std::nullopt;
  const bool takesAll = bounds == Formulas{0, INT32_MAX, 1} || bounds == Formulas{0, whole, 1} ||
                        bounds == Formulas{-1, -INT32_MAX, -1};
  return takesAll ? std::optional(whole) : std::nullopt;
}

std::optional<Formulas> SizeAnalysis::elements(Value x) {
  if (!isShortIntegers(x))
    return std::nullopt;
  if (const auto *known = knownElements.find(x); known != knownElements.end())
    return known->second;
  const int64_t count = elementCount(shapeOf(x));
  auto result = dyn_cast<mlir::OpResult>(x);
  std::optional<Formulas> traced =
      result ? attempt(depth, [&] { return traceElements(result); }) : std::nullopt;
  if (!traced || std::ssize(*traced) != count || !llvm::all_of(*traced, isSmall)) {
    traced.emplace();
    for (int64_t i = 0; i < count; ++i)
      traced->push_back(symbolFor({x, i, true}));
  }
  return knownElements[x] = *traced;
}

std::optional<Formulas> SizeAnalysis::traceElements(mlir::OpResult x) {
  Operation *op = x.getOwner();
  if (const std::optional<Shape> known = constantInts(x))
    return isStatic(*known) ? std::optional(Formulas(known->begin(), known->end())) : std::nullopt;
  if (isa<ShapeOp>(op))
    return dims(op->getOperand(0));
  if (const size_t moved = movedOperands(op))
    return traceMoved(x, moved);
  const std::optional<Formulas> first =
      isa<CastOp, ReduceOp, BinaryOp>(op) ? elements(op->getOperand(0)) : std::nullopt;
  if (!first)
    return std::nullopt;
  // Any other number could be changed by a cast, or wrap around in arithmetic.
  auto areSizes = [&](const Formulas &sizes) {
    return llvm::all_of(sizes, [&](const Formula &size) {
      return std::abs(size.constant().value_or(0)) < (1 << 30) &&
             llvm::none_of(originsOf(size), [](const Origin &origin) { return origin.isElement; });
    });
  };
  if (!areSizes(*first))
    return std::nullopt;
  if (isa<CastOp>(op))
    return first;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == Reduction::Prod || first->size() == 1
               ? std::optional(Formulas{productOf(*first)})
               : std::nullopt;
  auto binary = cast<BinaryOp>(op);
  const std::optional<Formulas> second = elements(binary.getRhs());
  if (!second || !areSizes(*second) || rankOf(x) > 1 || binary.getActivation() != Activation::None)
    return std::nullopt;
  Formulas results;
  for (int64_t i = 0; i < elementCount(shapeOf(x)); ++i)
    results.push_back(
        combine(binary.getKind(), (*first)[i % first->size()], (*second)[i % second->size()])
            .value_or(symbolFor({x, i, true})));
  return results;
}

/// Runs the op on the numbers of its operands' elements.
std::optional<Formulas> SizeAnalysis::traceMoved(mlir::OpResult x, size_t moved) {
  // An index out of range may read zeros.
  Formulas pool{0};
  Tensors operands;
  for (const Value operand : x.getOwner()->getOperands()) {
    const std::optional<Formulas> sizes = elements(operand);
    if (!sizes || (operands.size() >= moved && !isConstant(operand)))
      return std::nullopt;
    const int64_t first = std::ssize(pool);
    llvm::append_range(pool, *sizes);
    operands.push_back(operands.size() < moved ? Tensor::ofInts(DType::I64, shapeOf(operand),
                                                                iota(first, std::ssize(pool)))
                                               : constantValue(operand));
  }
  Formulas results;
  for (const int64_t number : evaluate(x.getOwner(), operands)[x.getResultNumber()].toInts())
    results.push_back(pool[number]);
  return results;
}

bool SizeAnalysis::countsUpTo(Value indices, const Formula &count) {
  if (const std::optional<Shape> known = constantInts(indices))
    return rankOf(indices) == 1 && count == std::ssize(*known) &&
           *known == iota(0, std::ssize(*known));
  auto range = indices.getDefiningOp<RangeOp>();
  return range && uniformValue(range.getStart()) == 0 && uniformValue(range.getStep()) == 1 &&
         elements(range.getLimit()) == Formulas{count};
}

} // namespace lathe::nn
