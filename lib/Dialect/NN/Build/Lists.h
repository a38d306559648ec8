// The types of lists, and how to build their ops.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// What is known of a list. Its type is a variant scalar that holds this as its encoding.
struct ListSpec {
  /// Throws if `type` is not a list's.
  static ListSpec of(Type type);
  static ListSpec of(Value list) { return of(list.getType()); }

  [[nodiscard]] Type type(MLIRContext *context) const;
  /// What holds if either does.
  [[nodiscard]] ListSpec join(const ListSpec &other) const;
  /// What holds for an item that is read.
  [[nodiscard]] Spec item() const { return written ? declared.meet(*written) : declared; }

  int64_t length = kDynamic;
  /// What the list was made for.
  Spec declared;
  /// What holds for all that was written to it, if anything was.
  std::optional<Spec> written;
};

bool isList(Type type);
inline bool isList(Value value) { return isList(value.getType()); }

/// What is known of an `element_shape` operand, and the operand for such a shape.
std::optional<Shape> elementShapeOf(Value operand);
Value elementShape(Builder &b, const std::optional<Shape> &shape);

// A null `elementShape` says nothing.
Value makeList(Builder &b, DType dtype, Value length, Value elementShape = {});
Value listFrom(Builder &b, Value tensor);
Value listLength(Builder &b, Value list);
Value resizeList(Builder &b, Value list, Value length, bool onlyGrows = false);
/// `indices` is a scalar, a vector, or null for all items.
Value readList(Builder &b, Value list, Value indices, Value elementShape = {});
Value writeList(Builder &b, Value list, Value index, Value item);
Value appendToList(Builder &b, Value list, Value item);

} // namespace lathe::nn
