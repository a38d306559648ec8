#include "Verify/Diagnose.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/UnaryKind.h"
#include "Verify/Training.h"

namespace lathe {
namespace {

using namespace nn;

bool isDiscontinuous(Operation *op) {
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({Unary::Sign, Unary::Floor, Unary::Ceil, Unary::Round},
                              unary.getKind());
  if (auto binary = dyn_cast<BinaryOp>(op))
    return isComparison(binary.getKind()) ||
           llvm::is_contained({Binary::Rem, Binary::FloorDiv, Binary::FloorMod, Binary::Atan2},
                              binary.getKind());
  // A product with dynamic range rounds its input.
  if (isQuantizedFamily(op) && op->getNumOperands() > 1)
    return true;
  // Whatever else makes integers or bools of floats: casts, argmax, top-k.
  return isa<Computation>(op) && !isa<ShapeOp>(op) &&
         llvm::any_of(op->getResultTypes(),
                      [](Type type) { return !isFloat(realOf(dtypeOf(type))); });
}

ExecutorOptions followingJumps(ModuleOp reference, Trace candidate, ExecutorOptions options,
                               Tolerance tolerance) {
  std::set<int64_t> sizes;
  reference.walk([&](Operation *op) {
    for (const Value operand : op->getOperands())
      if (isDiscontinuous(op) && isFloat(dtypeOf(operand)))
        sizes.insert(hasRank(operand) ? elementCount(shapeOf(operand)) : kDynamic);
  });
  if (sizes.empty())
    return options;
  std::map<int64_t, Tensors> recorded;
  for (const Observation &seen : candidate)
    if (isFloat(seen.value.dtype()) &&
        (sizes.contains(seen.value.size()) || sizes.contains(kDynamic)))
      recorded[seen.value.size()].push_back(seen.value);
  options.before = [recorded = std::move(recorded), tolerance](Operation *op,
                                                               MutableArrayRef<Tensor> operands) {
    for (auto [value, operand] : llvm::zip(op->getOperands(), operands)) {
      const auto twins = recorded.find(operand.size());
      if (!isFloat(operand.dtype()) || twins == recorded.end() || isConstant(value) ||
          isa<mlir::BlockArgument>(value) || !isDiscontinuous(op))
        continue;
      const Tensor own = operand;
      double closest = kInfinity;
      for (const Tensor &twin : twins->second) {
        const Tensor other = twin.reshaped(own.shape()).cast(own.dtype());
        if (const Difference difference = compare(other, own, tolerance);
            difference.problem.empty() && difference.error < closest) {
          closest = difference.error;
          operand = other;
        }
      }
    }
  };
  return options;
}

} // namespace

ExecutorOptions followingTies(ModuleOp reference, Trace candidate, ExecutorOptions options,
                              Tolerance tolerance) {
  options = followingJumps(reference, candidate, std::move(options), tolerance);
  followAverages(reference, candidate, options, tolerance);
  return options;
}

std::string firstDifferingLayer(Replay reference, Trace candidate, const ExecutorOptions &options,
                                Tolerance tolerance) {
  llvm::SetVector<StringRef> order;
  std::map<StringRef, Tensors> expected;
  std::map<StringRef, Tensors> actual;
  size_t bytes = 0;
  ExecutorOptions recording = options;
  recording.after = [&](Operation *op, Inputs results) {
    if (options.after)
      options.after(op, results);
    const StringRef layer = layerOfTensor(layerOf(op));
    order.insert(layer);
    for (const Tensor &result : results)
      if ((bytes += result.raw().size() + sizeof(Tensor)) < kTraceBytes)
        expected[layer].push_back(result);
  };
  reference(recording);
  for (const Observation &seen : candidate)
    if (seen.variable.empty())
      actual[seen.layer].push_back(seen.value);
  // A layer is several ops on either side, so it agrees if any of their results do.
  for (const StringRef layer : order) {
    bool comparable = false;
    bool agrees = false;
    for (const Tensor &wanted : expected[layer]) {
      for (const Tensor &got : actual[layer]) {
        if (agrees || got.dtype() != wanted.dtype() ||
            (got.size() != wanted.size() && got.rank() != wanted.rank()))
          continue;
        comparable = true;
        agrees = got.size() == wanted.size() &&
                 compare(got.reshaped(wanted.shape()), wanted, tolerance).problem.empty();
      }
    }
    if (comparable && !agrees)
      return layer.str();
  }
  return "";
}

} // namespace lathe
