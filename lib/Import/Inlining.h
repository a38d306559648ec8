#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// How deep calls and regions may nest. Import recurses for each.
constexpr size_t kMaxNesting = 200;

/// Throws if `region` would be too large with its calls inlined. A few functions that each call the
/// next twice stand for more ops than any machine holds.
void requireInlinable(mlir::Region &region, const mlir::SymbolTable &symbols);

/// Erases, from the last to the first, each op whose results nothing uses, if `mayErase` it.
void eraseUnused(Operation *root, function_ref<bool(Operation *)> mayErase);

} // namespace lathe::nn
