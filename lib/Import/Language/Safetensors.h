#pragma once

#include "Dialect/NN/Build/Builder.h"

#include <filesystem>

namespace lathe::lm {

/// The weights of a model's folder, in one safetensors file or in shards. They stay mapped.
class Checkpoint {
public:
  Checkpoint(MLIRContext *context, const std::filesystem::path &folder);

  [[nodiscard]] bool has(StringRef name) const { return tensors.contains(name.str()); }
  /// As float32. Throws if it is missing or has another shape.
  Value read(nn::Builder &b, const std::string &name, Dims shape);
  [[nodiscard]] std::vector<std::string> unread() const;

  uint64_t bytes = 0;

private:
  struct Entry {
    std::string dtype;
    Shape shape;
    Bytes content;
    /// Null until it is read.
    mlir::ElementsAttr elements;
  };

  void addFile(const std::filesystem::path &path);

  MLIRContext *context;
  std::map<std::string, Entry> tensors;
};

} // namespace lathe::lm
