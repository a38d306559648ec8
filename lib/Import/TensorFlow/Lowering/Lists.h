// What TensorList, TensorArray and dataset ops have in common.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/Build/Lists.h"

namespace lathe::tf {

/// How one item gets into a list.
struct WriteMode {
  bool grows = false;
  /// Adds the item to the one that is there.
  bool accumulates = false;
};

Value writeItem(nn::Builder &b, Value list, Value index, Value item, WriteMode mode);
/// Writes the slices of `rows` at `indices`.
Value scatterItems(nn::Builder &b, Value list, Value indices, Value rows, WriteMode mode);
/// Cuts `rows` into pieces of `lengths`, and writes them from index 0 on.
Value splitIntoItems(nn::Builder &b, Value list, Value rows, Value lengths, WriteMode mode);
/// The items joined along their first axis, and their int64 sizes along it.
nn::Values concatItems(nn::Builder &b, Value list, const std::optional<Shape> &itemShape);
/// The last item's list without it, and that item.
nn::Values popItem(nn::Builder &b, Value list, Value elementShape);

} // namespace lathe::tf
