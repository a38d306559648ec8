#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::hlo {

/// The types in a tuple at any depth, or any other type alone. Throws if there are too many.
SmallVector<Type> leavesOf(Type type);
/// Puts its leaves in the place of each tuple: in ops, regions and the types of functions.
void flattenTuples(ModuleOp edge);

} // namespace lathe::hlo
