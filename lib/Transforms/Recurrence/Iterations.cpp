#include "Transforms/Recurrence/Iterations.h"

#include "Dialect/NN/IR/Constants.h"

namespace lathe::nn {
namespace {

bool mayCount(Value value) {
  const std::optional<DType> dtype = findDType(value.getType());
  return dtype && (isInteger(*dtype) || dtype == DType::Bool) && specOf(value).isStatic();
}

/// Evaluates what follows from a block's known arguments.
class Counting {
public:
  Counting(mlir::Block &block, const Tensors &arguments) {
    for (auto [argument, tensor] : llvm::zip(block.getArguments(), arguments))
      known[argument] = tensor;
    for (Operation &op : block.without_terminator()) {
      if (!isa<Computation>(op) || isConstant(&op) || !llvm::all_of(op.getResults(), mayCount))
        continue;
      Tensors operands;
      for (const Value operand : op.getOperands())
        if (const Tensor tensor = valueOf(operand))
          operands.push_back(tensor);
      if (operands.size() == op.getNumOperands())
        for (auto [result, tensor] : llvm::zip(op.getResults(), evaluate(&op, operands)))
          known[result] = tensor;
    }
  }

  [[nodiscard]] Tensor valueOf(Value value) const {
    return isConstant(value) && mayCount(value) ? constantValue(value) : known.lookup(value);
  }

private:
  llvm::DenseMap<Value, Tensor> known;
};

} // namespace

std::optional<Iterations> Iterations::of(WhileOp loop, int64_t most) {
  mlir::Block &condition = loop.getCondition().front();
  mlir::Block &body = loop.getBody().front();
  Iterations iterations;
  iterations.loop = loop;
  Tensors values;
  for (const Value initial : loop.getInitial())
    values.push_back(isConstant(initial) && mayCount(initial) ? constantValue(initial) : Tensor());
  try {
    while (const Tensor goesOn =
               Counting(condition, values).valueOf(condition.back().getOperand(0))) {
      if (goesOn.toInts()[0] == 0)
        return iterations;
      if (iterations.count() == most)
        break;
      iterations.carried.push_back(values);
      const Counting counting(body, values);
      for (auto [value, next] : llvm::zip(values, body.back().getOperands()))
        value = counting.valueOf(next);
    }
  } catch (const Error &) {
    // The loop is left to fail when it runs.
    return std::nullopt;
  }
  return std::nullopt;
}

Tensor Iterations::valueAt(Value value, int64_t iteration) const {
  return isConstant(value)
             ? constantValue(value)
             : Counting(WhileOp(loop).getBody().front(), carried[iteration]).valueOf(value);
}

} // namespace lathe::nn
