// Generated classes copy every string and parse every field. The large outer messages are therefore
// only split into views of the mapped file, and just their leaves are parsed.
#pragma once

#include "Import/TensorFlow/Files/Wire.pb.h"
#include "Support/Files.h"
#include "Tensor/Shape.h"

namespace lathe::tf {

/// Calls `visit(number, bytes)` for each length-delimited field. Throws if the message is damaged.
void forEachField(StringRef message, function_ref<void(int, StringRef)> visit);
SmallVector<StringRef> fieldsOf(StringRef message, int number);
/// The last field of that number; empty if there is none.
StringRef fieldOf(StringRef message, int number);
/// The key and the value of a map's entry.
std::pair<StringRef, StringRef> entryOf(StringRef entry);
/// Consumes a varint.
uint64_t takeVarint(StringRef &bytes);

void parseInto(google::protobuf::MessageLite &message, StringRef bytes);
template <typename Message>
Message parse(StringRef bytes) {
  Message message;
  parseInto(message, bytes);
  return message;
}

/// Whether a file starts like text, as opposed to a binary message.
bool looksLikeText(StringRef file);
/// The binary form of a message of `example`'s type, which `file` holds as binary or as text.
Bytes toBinary(const Bytes &file, const google::protobuf::MessageLite &example);

/// A reference dtype is its base. Nothing for a dtype that is not supported.
std::optional<DType> findDType(int dataType);
DType dtypeOf(int dataType);
std::optional<Shape> shapeOf(const wire::TensorShapeProto &shape);

} // namespace lathe::tf
