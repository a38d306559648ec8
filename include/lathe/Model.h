#pragma once

#include "lathe/Tensor.h"

namespace lathe::api {
class ModelState;
} // namespace lathe::api

namespace lathe::v1 {

/// An input or an output.
struct Port {
  std::string name;
  DType dtype;
  /// -1 is a dynamic size. Absent if even the rank is dynamic.
  std::optional<Shape> shape;
};

struct Signature {
  std::string key;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A model that is ready to run. Copies share it, and any thread may use it.
class Model {
public:
  /// Reads any format that `lathe` reads. The options are signature, tags, inputs, outputs,
  /// input-shape, op-library and pipeline-embeddings.
  static Result<Model> load(const std::string &path, const Options &options = {});
  /// The same for the content of a file.
  static Result<Model> fromBytes(std::string content, const Options &options = {});

  [[nodiscard]] const std::vector<Signature> &signatures() const;

private:
  friend api::Access;
  Model() = default;
  std::shared_ptr<api::ModelState> state;
};

} // namespace lathe::v1
