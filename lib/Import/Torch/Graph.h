// From the JSON of an exported graph to the aten dialect.
#pragma once

#include "Import/Torch/Aliases.h"
#include "Import/Torch/Archive.h"

namespace lathe::torch {

/// The name in an argument that is a tensor or a symbolic number; else empty.
StringRef nameIn(Json argument);

class GraphReader {
public:
  using Slot = Aliases::Slot;

  GraphReader(mlir::OpBuilder &ops, Aliases &aliases, Json graph, StringRef outerPath = "")
      : ops(ops), aliases(aliases), graph(graph), outerPath(outerPath) {}

  /// Gives a slot for each output of the graph; null for one that is None.
  SmallVector<Slot *> read(ArrayRef<Slot *> inputs);
  /// A none type if its dtype is not supported.
  [[nodiscard]] Type typeOf(Json argument) const;

private:
  /// A node's arguments as operands and attributes.
  struct Arguments {
    mlir::OperationState state;
    llvm::StringMap<Slot *> tensors;
    /// The name of the first tensor, if that is the first argument.
    StringRef self;
  };

  Slot *slotOf(StringRef name) const;
  /// A number becomes a constant.
  Slot *slotOf(StringRef kind, Json value);
  [[nodiscard]] Type tensorTypeOf(StringRef name) const;
  [[nodiscard]] std::optional<TensorMeta> metaOf(StringRef name) const;
  Attribute attributeOf(StringRef kind, Json value, Arguments &arguments);
  [[nodiscard]] SmallVector<std::pair<StringRef, Type>> outputsOf(Json node) const;
  [[nodiscard]] bool isView(StringRef op, const Arguments &arguments, StringRef result) const;
  void spoilStatistics(const Arguments &arguments);
  void readCall(Json node, Location location);
  void readRegion(Json subgraph, ArrayRef<Value> captured, size_t carried, mlir::Region &region,
                  StringRef path);
  void readHigherOrder(Json node, StringRef name, Location location);

  mlir::OpBuilder &ops;
  Aliases &aliases;
  Json graph;
  StringRef outerPath;
  llvm::StringMap<Slot *> slots;
};

} // namespace lathe::torch
