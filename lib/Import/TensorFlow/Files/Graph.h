#pragma once

#include "Import/TensorFlow/Files/Message.h"
#include "llvm/ADT/DenseMap.h"

#include <map>

namespace lathe::tf {

/// A reference to a tensor: "node", "node:1", "node:output_name:1", or "^node" for control.
struct Edge {
  explicit Edge(StringRef text);

  StringRef node;
  /// Only inside functions. Without an index it means all of that output's tensors.
  StringRef output;
  std::optional<unsigned> index;
  bool isControl = false;
};

/// A NodeDef, as views of the file.
struct GraphNode {
  explicit GraphNode(StringRef message);

  /// The AttrValue message; empty if there is none.
  [[nodiscard]] StringRef attribute(StringRef key) const;

  StringRef name;
  StringRef op;
  SmallVector<Edge, 2> inputs;
  SmallVector<std::pair<StringRef, StringRef>, 2> attributes;
};

/// The nodes of a graph or of a function. Each is parsed when first asked for.
class Nodes {
public:
  explicit Nodes(ArrayRef<StringRef> messages);

  [[nodiscard]] size_t size() const { return messages.size(); }
  const GraphNode &operator[](size_t position);
  [[nodiscard]] std::optional<size_t> positionOf(StringRef name) const;
  /// Null if there is none.
  const GraphNode *find(StringRef name);

private:
  std::vector<StringRef> messages;
  std::vector<std::unique_ptr<GraphNode>> parsed;
  llvm::DenseMap<StringRef, size_t> positions;
};

struct GraphFunction {
  explicit GraphFunction(StringRef message);

  wire::OpDef signature;
  Nodes nodes;
  /// In the signature's order.
  std::vector<Edge> results;
  /// The nodes that must run though no result needs them.
  std::vector<Edge> effects;
  /// The AttrValue that names the op which it stands for; empty if there is none.
  StringRef implements;
};

/// A GraphDef: its nodes and its library.
class Graph {
public:
  /// `opList` is an OpList that may describe some of the ops.
  explicit Graph(Bytes message, StringRef opList = "");

  [[nodiscard]] bool hasFunction(StringRef name) const { return library.contains(name); }
  /// Throws if there is none.
  GraphFunction &function(StringRef name);
  [[nodiscard]] std::optional<wire::OpDef> opDef(StringRef op) const;

  Bytes bytes;
  Nodes nodes;
  int producer;

private:
  llvm::DenseMap<StringRef, StringRef> library;
  std::map<StringRef, GraphFunction> functions;
  StringRef opList;
};

} // namespace lathe::tf
