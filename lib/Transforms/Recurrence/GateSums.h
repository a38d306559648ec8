// Reads the sum that goes into a recurrent gate as weights, whatever joins, splits, transposes and
// products the source has spelled it with. Ops that move elements are followed by running them on
// the elements' positions.
#pragma once

#include "Transforms/Recurrence/Iterations.h"

namespace lathe::nn {

/// Some elements of a tensor, as a matrix with a row for each step and each item of the batch.
struct Elements {
  Value value;
  int64_t width = 0;
  /// Row-major positions in `value`.
  std::vector<int32_t> places;

  bool operator==(const Elements &) const = default;
};

/// x * inputWeights' + state * stateWeights' + bias
struct GateSum {
  Elements x;
  std::vector<double> inputWeights, stateWeights, bias;
  /// Null if it has no part in the sum.
  Value state;
};

class GateReader {
public:
  /// Null `iterations` are for the one step of a layer that is spelled out.
  GateReader(const Iterations *iterations, int64_t batch, int64_t units)
      : iterations(iterations), batch(batch), units(units) {}

  /// `isState` is asked about the tensors that are multiplied by weights.
  std::optional<GateSum> read(Value sum, function_ref<bool(Value)> isState);
  /// The same elements in the operand of the op that moved them there. Nothing if there is no such
  /// op, or they come from several operands.
  std::optional<Elements> behind(const Elements &elements);

private:
  /// Some columns of a matrix, and which ones they are.
  struct Part {
    Elements elements;
    Shape columns;
  };
  struct Reading {
    GateSum sum;
    function_ref<bool(Value)> isState;
    int64_t visits = 0;
  };

  Tensor sourcesOf(mlir::OpResult result, int64_t step);
  SmallVector<Part, 2> partsBehind(const Part &part);
  bool addTerm(const Elements &term, Reading &reading);
  bool addProduct(const Elements &term, Reading &reading);
  bool addFactor(const Part &part, int64_t features,
                 function_ref<double(int64_t, int64_t)> weightAt, Reading &reading);

  const Iterations *iterations;
  int64_t batch, units;
  /// Of the ops that are the same at every step.
  llvm::DenseMap<Operation *, Tensors> sources;
  llvm::DenseMap<std::pair<Value, int32_t>, Tensor> numberings;
};

} // namespace lathe::nn
