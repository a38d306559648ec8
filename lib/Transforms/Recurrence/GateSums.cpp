#include "Transforms/Recurrence/GateSums.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Kernels/Movement.h"

namespace lathe::nn {
namespace {

/// Bounds the search for one gate's terms.
constexpr int64_t kMostVisits = 256;
constexpr int64_t kMostElements = 1 << 26;

/// 0 if it is not known, or too many.
int64_t countOfElements(Value value) {
  const int64_t count = specOf(value).isStatic() ? elementCount(shapeOf(value)) : 0;
  return count <= kMostElements ? count : 0;
}

/// Adds a constant's elements to each unit's bias, if all rows have the same.
bool addConstant(const Tensor &constant, const Elements &term, std::vector<double> &bias) {
  const ArrayRef<float> numbers = constant.values<float>();
  for (auto [i, place] : llvm::enumerate(term.places))
    if (numbers[place] != numbers[term.places[i % term.width]])
      return false;
  for (auto [total, place] : llvm::zip(bias, term.places))
    total += numbers[place];
  return true;
}

} // namespace

/// For each element of the result, its place among those of all data operands, counted from 1. So a
/// zero that the op fills in is 0.
Tensor GateReader::sourcesOf(mlir::OpResult result, int64_t step) {
  Operation *op = result.getOwner();
  if (const auto known = sources.find(op); known != sources.end())
    return known->second[result.getResultNumber()];
  const SmallVector<unsigned, 3> data = dataOperandsOf(op);
  Tensors operands;
  int64_t first = 1;
  bool varies = false;
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    if (llvm::is_contained(data, i)) {
      if (countOfElements(operand) == 0 || first > kMostElements)
        return {};
      Tensor &numbering = numberings[{operand, first}];
      if (!numbering) {
        numbering = Tensor(DType::I32, shapeOf(operand));
        std::iota(numbering.mutableData<int32_t>(),
                  numbering.mutableData<int32_t>() + numbering.size(), first);
      }
      first += numbering.size();
      operands.push_back(numbering);
      continue;
    }
    varies |= !isConstant(operand);
    operands.push_back(isConstant(operand) ? constantValue(operand)
                       : iterations        ? iterations->valueAt(operand, step)
                                           : Tensor());
    if (!operands.back())
      return {};
  }
  const Tensors results = evaluate(op, operands);
  if (!varies)
    sources[op] = results;
  return results[result.getResultNumber()];
}

SmallVector<GateReader::Part, 2> GateReader::partsBehind(const Part &part) {
  const auto &[value, width, places] = part.elements;
  Operation *op = value.getDefiningOp();
  if (!op || isConstant(op) || !onlyMovesData(op))
    return {};
  std::vector<int32_t> moved;
  Tensor all;
  for (auto [i, place] : llvm::enumerate(places)) {
    if (i % (batch * width) == 0)
      all = sourcesOf(cast<mlir::OpResult>(value), static_cast<int64_t>(i) / (batch * width));
    if (!all || all.size() != countOfElements(value) || all.values<int32_t>()[place] == 0)
      return {};
    moved.push_back(all.values<int32_t>()[place]);
  }
  SmallVector<Part, 2> parts;
  int64_t first = 1;
  for (const unsigned number : dataOperandsOf(op)) {
    const Value operand = op->getOperand(number);
    const int64_t last = first + countOfElements(operand);
    auto isHere = [&](int64_t place) { return place >= first && place < last; };
    Part inner{{operand}};
    std::vector<bool> takes;
    for (int64_t column = 0; column < width; ++column)
      if (takes.emplace_back(isHere(moved[column])))
        inner.columns.push_back(part.columns[column]);
    for (auto [i, place] : llvm::enumerate(moved)) {
      if (takes[i % width] != isHere(place))
        return {};
      if (takes[i % width])
        inner.elements.places.push_back(static_cast<int32_t>(place - first));
    }
    inner.elements.width = std::ssize(inner.columns);
    if (!inner.columns.empty())
      parts.push_back(std::move(inner));
    first = last;
  }
  return parts;
}

std::optional<Elements> GateReader::behind(const Elements &elements) {
  SmallVector<Part, 2> parts = partsBehind({elements, iota(0, elements.width)});
  return parts.size() == 1 ? std::optional(std::move(parts[0].elements)) : std::nullopt;
}

/// `part` is some of the `features` that a product multiplies. `weightAt` takes a unit and a
/// feature.
bool GateReader::addFactor(const Part &part, int64_t features,
                           function_ref<double(int64_t, int64_t)> weightAt, Reading &reading) {
  const auto &[value, width, places] = part.elements;
  GateSum &sum = reading.sum;
  if (++reading.visits > kMostVisits)
    return false;
  if (isConstant(value))
    return uniformValue(value) == 0;
  auto addTo = [&](std::vector<double> &weights) {
    weights.resize(units * width);
    for (int64_t unit = 0; unit < units; ++unit)
      for (auto [i, column] : llvm::enumerate(part.columns))
        weights[unit * width + i] += weightAt(unit, column);
    return true;
  };
  if (reading.isState(value)) {
    for (auto [i, place] : llvm::enumerate(places))
      if (place != i % (batch * units))
        return false;
    return width == units &&
           llvm::is_contained({Value(), value}, std::exchange(sum.state, value)) &&
           addTo(sum.stateWeights);
  }
  const bool isOfOneStep = iterations
                               ? Value(value).getParentRegion()->getParentOp() == iterations->loop
                               : countOfElements(value) <= batch * features;
  if (!isOfOneStep) {
    const bool isSame = !sum.x.value || sum.x == part.elements;
    sum.x = part.elements;
    return isSame && addTo(sum.inputWeights);
  }
  const SmallVector<Part, 2> parts = partsBehind(part);
  return !parts.empty() && llvm::all_of(parts, [&](const Part &inner) {
    return addFactor(inner, features, weightAt, reading);
  });
}

bool GateReader::addProduct(const Elements &term, Reading &reading) {
  auto product = term.value.getDefiningOp<MatmulOp>();
  if (product.getTransposeInput() || product.getActivation() != Activation::None ||
      !isConstant(product.getWeights()) || rankOf(product.getWeights()) != 2 ||
      countOfElements(product.getInput()) == 0)
    return false;
  const int64_t outputs = dimOf(product, -1);
  const int64_t features = dimOf(product.getInput(), -1);
  Part factor{{product.getInput(), features}, iota(0, features)};
  Elements columns{{}, units};
  for (auto [i, place] : llvm::enumerate(term.places)) {
    const int64_t row = place / outputs;
    if (place % outputs != term.places[i % units] % outputs ||
        row != term.places[i - i % units] / outputs)
      return false;
    if (i < units)
      columns.places.push_back(static_cast<int32_t>(place % outputs));
    if (i % units == 0)
      llvm::append_range(factor.elements.places, llvm::seq(row * features, (row + 1) * features));
  }
  if (const Value bias = product.getBias();
      bias && (!isConstant(bias) || !addConstant(constantValue(bias), columns, reading.sum.bias)))
    return false;
  const Tensor weights = constantValue(product.getWeights());
  auto weightAt = [&, isTransposed = product.getTransposeWeights()](int64_t unit, int64_t feature) {
    const int64_t column = columns.places[unit];
    return weights
        .values<float>()[isTransposed ? column * features + feature : feature * outputs + column];
  };
  return addFactor(factor, features, weightAt, reading);
}

bool GateReader::addTerm(const Elements &term, Reading &reading) {
  const Value value = term.value;
  if (++reading.visits > kMostVisits || countOfElements(value) == 0 || !isRealFloat(value) ||
      dtypeOf(value) != DType::F32)
    return false;
  if (isConstant(value))
    return addConstant(constantValue(value), term, reading.sum.bias);
  if (value.getDefiningOp<MatmulOp>())
    return addProduct(term, reading);
  if (BinaryOp sum = matchBinary(value, Binary::Add))
    return llvm::all_of(sum->getOperands(), [&](Value operand) {
      if (isConstant(operand))
        return addConstant(kernels::broadcastTo(constantValue(operand), shapeOf(value)), term,
                           reading.sum.bias);
      return countOfElements(operand) == countOfElements(value) &&
             addTerm({operand, units, term.places}, reading);
    });
  const std::optional<Elements> source = behind(term);
  return source && addTerm(*source, reading);
}

std::optional<GateSum> GateReader::read(Value sum, function_ref<bool(Value)> isState) {
  Elements term{sum, units};
  for (int64_t step = 0; step < (iterations ? iterations->count() : 1); ++step)
    llvm::append_range(term.places, llvm::seq(batch * units));
  Reading reading{
      {.stateWeights = std::vector<double>(units * units), .bias = std::vector<double>(units)},
      isState};
  return countOfElements(sum) == batch * units && addTerm(term, reading) && reading.sum.x.value
             ? std::optional(std::move(reading.sum))
             : std::nullopt;
}

} // namespace lathe::nn
