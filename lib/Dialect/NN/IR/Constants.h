// A constant is an nn.constant, or a pending op: one whose operands are all constants, and whose
// result is too large to keep. A pending op is evaluated whenever its values are needed, which is
// how a transposed or scaled weight stays in its mapped file.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

bool isConstant(Operation *op);
bool isConstant(Value value);
bool isPending(Operation *op);
void setPending(Operation *op, bool pending);

/// The elements of any constant.
Tensor constantValue(Value value);
/// Takes the mapped bytes behind a constant out of the resident set.
void releaseConstant(Value value);
/// The elements of a small integer constant; nothing for any other value.
std::optional<Shape> constantInts(Value value);
/// The one real number that fills a constant, or the broadcast of one.
std::optional<double> uniformValue(Value value);

/// An attribute of `type` with the elements of `tensor`, or filled with its only one. A large
/// tensor is shared, not copied.
mlir::ElementsAttr toAttribute(mlir::ShapedType type, const Tensor &tensor);
/// The same for bytes that may be misaligned, and that are not looked at now.
mlir::ElementsAttr toAttribute(mlir::ShapedType type, const Bytes &bytes);
Tensor fromAttribute(mlir::ElementsAttr attribute);

/// The results of a Computation if they are known and small. If they are known and large, the op
/// is marked pending instead.
Tensors fold(Operation *op);

} // namespace lathe::nn
