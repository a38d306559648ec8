#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Transforms/Rules.h"

namespace lathe::nn {

/// An op with a bias or an activation -> the bare op, then those.
Values splitEpilogue(Builder &b, Operation *op);

} // namespace lathe::nn
