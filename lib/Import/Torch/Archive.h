// The members of a .pt2 file, and checked access to its JSON.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Support/Files.h"

namespace lathe::torch {

/// A JSON value. An accessor throws if it is of another kind.
class Json {
public:
  explicit Json(const llvm::json::Value &value) : value(&value) {}

  [[nodiscard]] std::optional<Json> find(StringRef key) const;
  Json operator[](StringRef key) const;
  /// A union is an object of one key.
  [[nodiscard]] std::pair<StringRef, Json> alternative() const;
  [[nodiscard]] std::vector<Json> items() const;
  [[nodiscard]] StringRef text() const;
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] bool flag() const;
  [[nodiscard]] bool isText() const { return value->kind() == llvm::json::Value::String; }

private:
  const llvm::json::Value *value;
};

llvm::json::Value parseJson(StringRef text);

/// By PyTorch's number in a .pt2 file.
std::optional<DType> findScalarType(int64_t number);

/// How a tensor lies in its storage.
struct TensorMeta {
  explicit TensorMeta(Json meta);

  /// Its axes as (size, stride), with those merged that lie in one run. A result that has the same
  /// as its operand is a view of it.
  [[nodiscard]] SmallVector<std::pair<int64_t, int64_t>> runs() const;

  std::optional<DType> dtype;
  /// With kDynamic for a symbolic size.
  Shape shape;
  /// As they were for the example's inputs.
  Shape exampleSizes, strides;
  int64_t offset = 0;
};

/// The elements of a vector that sizes, strides and an offset name.
Value stridedView(nn::Builder &b, Value storage, Dims shape, Dims strides, int64_t offset);

class Archive {
public:
  /// Throws, with advice, for a TorchScript file or a pickle.
  explicit Archive(const Bytes &file);

  [[nodiscard]] Json program() const { return Json(model); }
  /// Parameters, buffers and constants that are tied have the same one.
  [[nodiscard]] std::string identityOf(StringRef name) const;
  [[nodiscard]] std::string storageOf(StringRef name) const;
  Value tensor(nn::Builder &b, StringRef name) const;

private:
  [[nodiscard]] const Bytes &member(const std::string &name) const;
  /// Its folder, and its entry there.
  [[nodiscard]] std::pair<StringRef, Json> entryOf(StringRef name) const;

  std::map<std::string, Bytes> members;
  llvm::json::Value model = nullptr, weights = nullptr, constants = nullptr;
};

bool isTorchFile(StringRef file);

} // namespace lathe::torch
