// What the graph tells of an output's meaning, and so of how to compare it.
#pragma once

#include "Dialect/NN/IR/Module.h"

namespace lathe::quant {

struct OutputKind {
  bool mayBeLogits = false;
  /// Integers that are given as floats, such as a detector's classes.
  bool isWhole = false;
  /// Whether a ranking chooses and orders its entries: a top-k, or the suppression of boxes.
  bool isRanked = false;
  /// Whether it is ranked, and not just the values that a top-k has sorted.
  bool mayBeBoxes = false;
  /// Whether it comes from a loop that goes on from its own choices, as a decoder does. After one
  /// other choice, however good, all that follows differs.
  bool mayDiverge = false;
};

/// For each output.
SmallVector<OutputKind> kindsOf(FuncOp function);

} // namespace lathe::quant
