// A squeeze without axes drops every axis of size 1, so unknown sizes leave its rank open.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

Value squeezeAll(Builder &b, Value x);

/// Runs `lowering`. If that fails on what such a squeeze gave, it is run for each rank that the
/// squeeze can give, and a branch chooses among those for which it works.
Values lowerForEachRank(Builder &b, Node &node, Lowering lowering);

} // namespace lathe::nn
