// A detector lists its boxes by score, so rounding reorders them, and changes which make the list.
#pragma once

#include "Tensor/Tensor.h"

namespace lathe::quant {

struct Matching {
  /// Which of the outputs holds the boxes.
  size_t boxes = 0;
  /// Boxes that have a twin, and that could have had one.
  int64_t matched = 0, total = 0;
  /// Whether each output has an entry for each box.
  SmallVector<bool> isPerBox;
};

/// Pairs the boxes of two runs, and leaves just the pairs, in one order, in each output that has an
/// entry for each box. Nothing if no output is [..., boxes, 4 or more] floats.
std::optional<Matching> matchBoxes(Tensors &got, Tensors &reference);

} // namespace lathe::quant
