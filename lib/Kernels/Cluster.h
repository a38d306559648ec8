// Elementwise float32 ops, and perhaps a reduction after them, that are compiled into one loop.
#pragma once

#include "Kernels/Kinds.h"
#include "Kernels/Task.h"

#include <variant>

namespace lathe::kernels {

struct Cluster {
  static constexpr size_t kMostInputs = 12;
  static constexpr size_t kMostNodes = 32;

  /// An input, or an earlier node.
  struct Source {
    bool isInput = false;
    size_t index = 0;
  };
  struct Node {
    std::variant<Unary, Binary> kind;
    Activation activation = Activation::None;
    std::array<Source, 2> operands;
  };

  static bool takes(const Node &node);
  static bool takes(Reduction kind);

  std::vector<Node> nodes;
  /// The nodes whose values are stored.
  std::vector<size_t> outputs;
  /// Of the last node.
  std::optional<Reduction> reduction;
  /// For each input, whether it moves along a run or stays at one value. clusterTask sets it.
  std::vector<bool> moves;
};

/// Computes `count` elements from the inputs into the outputs, which follow them in `addresses`.
/// Returns their reduction; that of a mean is their sum.
using ClusterRun = float (*)(float *const *addresses, int64_t count);
/// Gives null if it cannot compile.
using ClusterCompiler = ClusterRun (*)(const Cluster &cluster);

/// The inputs have one shape, and last strides of 0 or 1. The results are the outputs, and then the
/// reduction of each run of `reducedLength` elements.
Task clusterTask(Cluster cluster, ArrayRef<View> inputs, int64_t reducedLength,
                 ClusterCompiler compiler);

} // namespace lathe::kernels
