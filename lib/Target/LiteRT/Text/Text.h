// The tfl dialect as TensorFlow's converter prints it.
#pragma once

#include "Import/Node.h"

namespace lathe::tfl {

/// Passes its operand on, and holds the range that calibration found for it.
constexpr llvm::StringLiteral kStatistics = "quantfork.stats";

/// On a quantize: the type of its result, with the range that the text gave it.
constexpr llvm::StringLiteral kQuantizedType = "qtype";

/// Whether MLIR text has ops of the dialect, outside its comments.
bool hasTextOps(StringRef file);
/// Lets the parser read the dialect, and the constants that the converter takes from `arith`.
void loadTextDialects(MLIRContext *context);
/// Gives parsed ops the options and the types that they have when read from a .tflite.
void adoptText(ModuleOp module);
/// For an adopted op. Null if it has no lowering.
nn::Lowering findTextLowering(Operation *op);

} // namespace lathe::tfl
