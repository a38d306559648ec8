// The syntax of the MLIR text that TensorFlow prints. Its ops need no classes here either.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tf {

/// Lets the parser read the dialects tf_type, tf_executor and tf_saved_model.
void loadTextDialects(MLIRContext *context);

inline bool is(Operation *op, StringRef name) { return op && op->getName().getStringRef() == name; }

/// Whether `type` is that of a control edge.
bool isControl(Type type);
bool isVariant(Type type);
/// The type of what a resource or a variant holds; null if `type` does not say.
Type subtypeOf(Type type);

} // namespace lathe::tf
