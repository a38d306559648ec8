// What the ops on sparse tensors have in common.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::tf {

Value columnOf(nn::Builder &b, Value indices, int64_t column);
/// Where a vector is true.
Value placesOf(nn::Builder &b, Value mask);
int64_t sparseRank(Value shape);
/// The positions that sort integers that are not negative, with equal ones kept in order.
Value sortingOrder(nn::Builder &b, Value keys);
/// The row-major position of each entry. A sparse tensor's size may be far beyond int32.
Value widePositions(nn::Builder &b, Value indices, Value shape);

} // namespace lathe::tf
