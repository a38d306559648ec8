// The rounding that quantization-aware training puts into a graph. It is a composite, so that the
// quantizer can tell its grid; for all else it means its body.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/CompositeOps.h"

namespace lathe::nn {

/// The numbers scale * (level - zero), for each whole level from 0 to `last`.
struct TrainedGrid {
  Value scale;
  Value zero;
  int64_t last;
};

/// Rounds `x` to `grid` by the arithmetic of `round`, which is given `x` and `parameters`.
Value fakeQuantize(Builder &b, Value x, const TrainedGrid &grid, ValueRange parameters,
                   function_ref<Value(Builder &, ValueRange)> round);

/// The grid, if `op` is such a rounding. Its first operand is what it rounds.
std::optional<TrainedGrid> trainedGridOf(Operation *op);

/// Replaces each such rounding by its arithmetic, unless `keeps` it.
void openFakeQuantization(ModuleOp module, function_ref<bool(Operation *)> keeps = {});

/// Replaces a composite by its body.
void openComposite(CompositeOp op);

} // namespace lathe::nn
