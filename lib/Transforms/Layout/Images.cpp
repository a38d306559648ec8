// Finds the inputs and outputs that are channels-first images.
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/Layout/Layout.h"

namespace lathe::nn {
namespace {

constexpr int64_t kUnknown = -1;

bool hasImageRank(Value x) {
  return findDType(x.getType()) && hasRank(x) && rankOf(x) >= 4 && !isConstant(x);
}

bool takesImage(Operation *op) {
  return axisMapOf(op) == AxisMap::SameBatch ||
         isa<TransposeConvOp, DepthToSpaceOp, SpaceToDepthOp>(op);
}

/// Where `axis` of `from` lies in `to`, on the other side of `op`.
int64_t follow(Operation *op, Value from, Value to, int64_t axis) {
  auto transpose = dyn_cast<TransposeOp>(op);
  if (axis == kUnknown || rankOf(from) != rankOf(to) ||
      (transpose && !isConstant(transpose.getOrder())))
    return kUnknown;
  if (!transpose)
    return axis;
  const Shape order = constantValue(transpose.getOrder()).toInts();
  return to == transpose.getInput() ? order[axis] : inversePermutation(order)[axis];
}

/// Whether the nearest convolution, pool or resize takes axis 1 of `port` for its channels. The way
/// there must keep four axes or more, which that of a mask or a cache does not.
bool isChannelsFirst(Value port, bool isInput) {
  if (!hasImageRank(port) || rankOf(port) != 4)
    return false;
  llvm::MapVector<Value, int64_t> reached;
  reached[port] = 1;
  for (size_t i = 0; i < reached.size(); ++i) {
    const auto [value, axis] = reached.begin()[i];
    SmallVector<Operation *> next(value.getUsers());
    if (!isInput)
      next.assign(value.getDefiningOp() ? 1 : 0, value.getDefiningOp());
    for (Operation *op : next) {
      if (takesImage(op))
        return axis == kUnknown
                   ? static_cast<uint64_t>(dimOf(port, 1)) <= static_cast<uint64_t>(dimOf(port, 3))
                   : axis == 3;
      for (const Value other :
           isInput ? ValueRange(op->getResults()) : ValueRange(op->getOperands()))
        if (hasImageRank(other))
          reached.insert({other, follow(op, value, other, axis)});
    }
  }
  return isInput && dimOf(port, 1) == 3 && dimOf(port, 3) != 3 && isFloat(dtypeOf(port)) &&
         dimOf(port, 2) == dimOf(port, 3);
}

} // namespace

void putChannelsLast(ModuleOp module) {
  const Shape last{0, 2, 3, 1};
  bool hasImage = false;
  for (FuncOp function : signaturesOf(module)) {
    Operation &end = function.front().back();
    const auto inputs = llvm::filter_to_vector(function.getArguments(),
                                               [](Value x) { return isChannelsFirst(x, true); });
    mlir::OpBuilder ops(&end);
    Builder b(ops, function.getLoc());
    for (mlir::OpOperand &output : end.getOpOperands()) {
      if (!isChannelsFirst(output.get(), false))
        continue;
      b.location = output.get().getLoc();
      output.set(b.transpose(output.get(), last));
      hasImage = true;
    }
    for (Value input : inputs) {
      ops.setInsertionPointToStart(&function.front());
      b.location = input.use_empty() ? function.getLoc() : input.user_begin()->getLoc();
      input.setType(withShape(input.getType(), permute(shapeOf(input), last)));
      const Value before = b.transpose(input, inversePermutation(last));
      input.replaceAllUsesExcept(before, before.getDefiningOp());
      hasImage = true;
    }
    updateFunctionType(function);
  }
  if (!hasImage)
    mlir::emitWarning(mlir::UnknownLoc::get(module.getContext()),
                      "--io-layout found no input or output that is a channels-first image");
}

} // namespace lathe::nn
