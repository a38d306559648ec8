#include "Import/Protobuf.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/LEB128.h"

namespace lathe::proto {
namespace {

constexpr const char *kDamaged = "its protobuf data is damaged or cut short";

enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

StringRef take(StringRef &bytes, uint64_t count) {
  LATHE_REQUIRE(count <= bytes.size(), kDamaged);
  return std::exchange(bytes, bytes.drop_front(count)).take_front(count);
}

void skipNumber(StringRef &bytes, uint64_t type) {
  if (type == Varint)
    takeVarint(bytes);
  else
    take(bytes, type == Fixed64 ? 8 : 4);
}

} // namespace

uint64_t takeVarint(StringRef &bytes) {
  unsigned length = 0;
  const char *error = nullptr;
  constexpr size_t kLongest = 10;
  const uint64_t value = llvm::decodeULEB128(bytes.bytes_begin(), &length,
                                             bytes.take_front(kLongest).bytes_end(), &error);
  LATHE_REQUIRE(!bytes.empty() && !error, kDamaged);
  bytes = bytes.drop_front(length);
  return value;
}

void forEachField(StringRef message, function_ref<void(int, StringRef)> visit) {
  while (!message.empty()) {
    const uint64_t tag = takeVarint(message);
    const uint64_t type = tag & 7;
    LATHE_REQUIRE(tag >= 8 && (type <= Delimited || type == Fixed32), kDamaged);
    if (type == Delimited)
      visit(static_cast<int>(tag >> 3), take(message, takeVarint(message)));
    else
      skipNumber(message, type);
  }
}

SmallVector<StringRef> fieldsOf(StringRef message, int number) {
  SmallVector<StringRef> fields;
  forEachField(message, [&](int found, StringRef bytes) {
    if (found == number)
      fields.push_back(bytes);
  });
  return fields;
}

StringRef fieldOf(StringRef message, int number) {
  const SmallVector<StringRef> fields = fieldsOf(message, number);
  return fields.empty() ? "" : fields.back();
}

std::pair<StringRef, StringRef> entryOf(StringRef entry) {
  return {fieldOf(entry, 1), fieldOf(entry, 2)};
}

std::string withoutFields(StringRef message, ArrayRef<int> numbers) {
  std::string kept;
  const char *from = message.begin();
  const char *previous = from;
  forEachField(message, [&](int number, StringRef bytes) {
    if (llvm::is_contained(numbers, number)) {
      // Between two such fields lie only numbers, and then this one's tag and length.
      StringRef rest(previous, bytes.begin() - previous);
      const char *tag = rest.begin();
      for (uint64_t type = 0; (type = takeVarint(rest) & 7) != Delimited; tag = rest.begin())
        skipNumber(rest, type);
      kept.append(from, tag);
      from = bytes.end();
    }
    previous = bytes.end();
  });
  return kept.append(from, message.end());
}

void parseInto(google::protobuf::MessageLite &message, StringRef bytes) {
  LATHE_REQUIRE(bytes.size() <= INT32_MAX &&
                    message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
                kDamaged);
}

} // namespace lathe::proto
