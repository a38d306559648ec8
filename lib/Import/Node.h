#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

class Importer;

/// An op of an edge dialect as its lowering sees it: with nn operands, and checked access to its
/// attributes. An accessor without a fallback throws if the attribute is missing.
class Node {
public:
  Node(Operation *op, Values operands, Importer &importer)
      : op(op), operands(std::move(operands)), importer(importer) {}

  Operation *op;
  /// Null where the format leaves an optional operand out.
  Values operands;
  Importer &importer;
  /// If set, it gets the name of each attribute that has a fallback and is asked for.
  std::vector<std::string> *optionalAttributes = nullptr;

  /// Throws if there is no such operand.
  Value operator[](size_t index) const;
  /// Null if there is no such operand.
  [[nodiscard]] Value optional(size_t index) const;
  /// `count` operands from `first` on; by default all the rest.
  [[nodiscard]] Values range(size_t first, std::optional<size_t> count = std::nullopt) const;
  /// The elements of an operand that has to be constant; `what` names it in the error.
  [[nodiscard]] Shape constantInts(size_t index, StringRef what) const;
  [[nodiscard]] int64_t constantInt(size_t index, StringRef what) const;

  [[nodiscard]] int64_t integer(StringRef name, std::optional<int64_t> fallback = {}) const;
  [[nodiscard]] double real(StringRef name, std::optional<double> fallback = {}) const;
  [[nodiscard]] bool flag(StringRef name, bool fallback = false) const;
  [[nodiscard]] StringRef text(StringRef name, std::optional<StringRef> fallback = {}) const;
  [[nodiscard]] DType dtype(StringRef name, std::optional<DType> fallback = {}) const;
  [[nodiscard]] Shape ints(StringRef name, std::optional<Shape> fallback = {}) const;

  template <typename Attr>
  [[nodiscard]] Attr attribute(StringRef name) const {
    auto found = op->getAttrOfType<Attr>(name);
    LATHE_REQUIRE(found, "its attribute ", quote(name), " is missing or of the wrong kind");
    return found;
  }

private:
  [[nodiscard]] bool lacksOptional(StringRef name) const;
};

/// Builds the nn ops that mean the same as the node. Throws if it cannot.
using Lowering = Values (*)(Builder &, Node &);

/// Inlines the function that the attribute `name` refers to.
Values call(Builder &b, const Node &node, StringRef name, ValueRange arguments);

} // namespace lathe::nn
