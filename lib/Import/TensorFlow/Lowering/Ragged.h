// Rows of different lengths, which lie one after the other.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::tf {

// Row i is from splits[i] up to splits[i + 1].
Value rowCountOf(nn::Builder &b, Value splits);
Value lengthsOf(nn::Builder &b, Value splits);
Value splitsOf(nn::Builder &b, Value lengths);
/// 0 if there are no rows.
Value longestOf(nn::Builder &b, Value lengths);

/// For each value in rows of the given int32 lengths, its row and its place in that row.
struct RowLayout {
  RowLayout(nn::Builder &b, Value lengths);

  Value splits, rows, places;
};

} // namespace lathe::tf
