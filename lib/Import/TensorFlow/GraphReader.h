#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Import/TensorFlow/Files/Graph.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::tf {

/// A part of a graph that is run as one function.
struct EntryPoint {
  struct Tensor {
    /// The name that users know.
    std::string name;
    /// "node" or "node:1"
    std::string tensor;
    /// Only for an input.
    Spec spec;
  };

  std::string key;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  /// Nodes that run for their effects.
  std::vector<std::string> targets;
};

/// Spells parts of a graph in the tf dialect. Only the nodes and functions that they need are read.
class GraphReader {
public:
  GraphReader(Graph &graph, MLIRContext *context);

  /// A placeholder that the entry point needs but does not list becomes a further input.
  FuncOp addEntryPoint(const EntryPoint &entry);
  /// The module, with all the functions that the entry points call.
  mlir::OwningOpRef<ModuleOp> finish();

  /// The file that each of these nodes names, whatever the graph says.
  llvm::StringMap<std::string> assets;

private:
  class Body;

  Graph &graph;
  mlir::OwningOpRef<ModuleOp> module;
  llvm::SetVector<StringRef> called;
  llvm::DenseMap<StringRef, Attribute> attributesByBytes;
};

/// What a Placeholder or a PlaceholderWithDefault takes; nothing for any other node.
std::optional<Spec> placeholderSpec(const Graph &graph, const GraphNode &node);

} // namespace lathe::tf
