// TFLITE_METADATA tells Android's and MediaPipe's task libraries what a model's inputs and outputs
// mean, by their positions. It is changed in place, so fields that are not known here stay.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tfl {

constexpr llvm::StringLiteral kDescription = "TFLITE_METADATA";

/// For the first signature of a source. Declares the range of each image input, as its pixels are
/// normalized.
void declarePixelRanges(StringRef description, FuncOp signature);

/// With no word on the inputs, or on the outputs.
std::string withoutPorts(StringRef description, bool dropsInputs, bool dropsOutputs);

/// For a signature whose float ports may have become integers since it had the type `source`.
/// Throws if the libraries would fill an input wrongly.
std::string describingPortsOf(FuncOp signature, mlir::FunctionType source, StringRef description);

} // namespace lathe::tfl
