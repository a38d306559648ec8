// TensorFlow's messages as text, and its dtypes and shapes.
#pragma once

#include "Import/Protobuf.h"
#include "Import/TensorFlow/Files/Wire.pb.h"
#include "Support/Files.h"
#include "Tensor/Shape.h"

namespace lathe::tf {

using namespace proto;

/// Whether a file starts like text, as opposed to a binary message.
bool looksLikeText(StringRef file);
/// The binary form of a message of `example`'s type, which `file` holds as binary or as text.
Bytes toBinary(const Bytes &file, const google::protobuf::MessageLite &example);

/// A reference dtype is its base. Nothing for a dtype that is not supported.
std::optional<DType> findDType(int dataType);
DType dtypeOf(int dataType);
std::optional<Shape> shapeOf(const wire::TensorShapeProto &shape);

} // namespace lathe::tf
