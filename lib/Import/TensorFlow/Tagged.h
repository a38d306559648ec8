// A function that is tagged with `experimental_implements` stands for an op. Its body may be only a
// stub that gives results of the right types, so a call of it is read as that op.
#pragma once

#include "Import/Node.h"

namespace lathe::tf {

/// The attribute by which such an op keeps its function.
constexpr llvm::StringLiteral kTaggedFunction = "_tagged_function";

/// Makes `call`, of `function`, the op that the tag names.
void applyTag(mlir::OperationState &call, mlir::FlatSymbolRefAttr function, StringRef name,
              mlir::DictionaryAttr attributes);

/// The function's body if that is the op's meaning, and otherwise an op that is not understood.
nn::Values lowerTagged(nn::Builder &b, nn::Node &n);

} // namespace lathe::tf
