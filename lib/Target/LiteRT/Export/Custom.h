#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tfl {

/// How an op that has no builtin form is written, if at all.
enum class Fallback : uint8_t { Refuse, Custom, Flex };

/// Turns TensorFlow ops whose meaning is not known into custom or Flex operators, and returns their
/// names. One that cannot be written so stays opaque, and its reason says why.
std::vector<std::string> keepUnknownOps(ModuleOp module, Fallback fallback);

/// The plain values among `attributes`, as the FlexBuffer map that a custom operator holds.
std::string encodeOptions(mlir::DictionaryAttr attributes);
/// The inverse. Options that are no such map give no attributes.
mlir::DictionaryAttr decodeOptions(MLIRContext *context, StringRef options);

} // namespace lathe::tfl
