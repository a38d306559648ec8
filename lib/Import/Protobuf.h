// Generated classes copy every string and parse every field. The large outer messages are therefore
// only split into views of the mapped file, and just their leaves are parsed.
#pragma once

#include "Support/Error.h"

#include <google/protobuf/message_lite.h>

namespace lathe::proto {

/// Calls `visit(number, bytes)` for each length-delimited field. Throws if the message is damaged.
void forEachField(StringRef message, function_ref<void(int, StringRef)> visit);
SmallVector<StringRef> fieldsOf(StringRef message, int number);
/// The last field of that number; empty if there is none.
StringRef fieldOf(StringRef message, int number);
/// The key and the value of a map's entry.
std::pair<StringRef, StringRef> entryOf(StringRef entry);
/// A copy of `message` without the length-delimited fields of those numbers.
std::string withoutFields(StringRef message, ArrayRef<int> numbers);
/// Consumes a varint.
uint64_t takeVarint(StringRef &bytes);

void parseInto(google::protobuf::MessageLite &message, StringRef bytes);
template <typename Message>
Message parse(StringRef bytes) {
  Message message;
  parseInto(message, bytes);
  return message;
}

} // namespace lathe::proto
