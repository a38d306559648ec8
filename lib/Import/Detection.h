// TFLite_Detection_PostProcess, which TensorFlow's graphs and .tflite files both hold.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

constexpr llvm::StringLiteral kDetection = "TFLite_Detection_PostProcess";

/// From the op's three inputs, as floats, and its own options.
Values detect(Builder &b, ValueRange inputs, mlir::DictionaryAttr options);
/// The options that give this nn.detect.
mlir::DictionaryAttr detectionOptionsOf(Operation *op);

} // namespace lathe::nn
