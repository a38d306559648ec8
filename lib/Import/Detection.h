// The last steps of a detector, which several formats hold.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

constexpr llvm::StringLiteral kDetection = "TFLite_Detection_PostProcess";

/// From the op's three inputs, as floats, and its own options.
Values detect(Builder &b, ValueRange inputs, mlir::DictionaryAttr options);
/// The options that give this nn.detect.
mlir::DictionaryAttr detectionOptionsOf(Operation *op);

/// Hard suppression of one set of boxes: `limit` positions, and how many of them are kept.
std::pair<Value, Value> suppressOnce(Builder &b, Value boxes, Value scores, Value limit,
                                     float overlap, Value lowestScore);

} // namespace lathe::nn
