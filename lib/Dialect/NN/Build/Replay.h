#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::nn {

/// A copy of a region's ops at the builder, on other arguments.
struct Replay {
  Replay(Builder &b, mlir::Region &region, ValueRange arguments) {
    mlir::IRMapping copies;
    copies.map(region.getArguments(), arguments);
    for (Operation &op : region.front().without_terminator())
      ops.push_back(b.ops.clone(op, copies));
    for (const Value result : region.front().back().getOperands())
      results.push_back(copies.lookupOrDefault(result));
  }

  SmallVector<Operation *> ops;
  Values results;
};

} // namespace lathe::nn
