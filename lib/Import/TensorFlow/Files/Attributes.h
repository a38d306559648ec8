#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/TensorFlow/Files/Message.h"

namespace lathe::tf {

/// An AttrValue message as an attribute; null for a kind or a dtype that has no form here.
/// A dtype is a TypeAttr; a shape is a DenseI64ArrayAttr with -1 for an unknown size, or a UnitAttr
/// for an unknown rank; a function is a symbol. A large tensor stays in the file.
Attribute convertAttribute(MLIRContext *context, const Bytes &attrValue);

/// A TensorProto message.
mlir::ElementsAttr convertTensor(MLIRContext *context, const Bytes &tensorProto);

} // namespace lathe::tf
