#include "Support/Text.h"

#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Format.h"

namespace lathe {

std::string quote(StringRef text) {
  std::string result = "'";
  for (const unsigned char c : text) {
    if (c < 0x20 || c == 0x7f)
      result += cat("\\x", llvm::format_hex_no_prefix(c, 2));
    else
      result += static_cast<char>(c);
  }
  return result + "'";
}

std::string quoteAll(ArrayRef<std::string> names, size_t limit) {
  if (names.empty())
    return "none";
  const size_t shown = std::min(names.size(), limit);
  std::string result;
  for (size_t i = 0; i < shown; ++i) {
    if (i > 0)
      result += i + 1 == names.size() ? " and " : ", ";
    result += quote(names[i]);
  }
  return shown < names.size() ? cat(result, " and ", names.size() - shown, " more") : result;
}

std::string byteSize(uint64_t bytes) {
  if (bytes < 1000)
    return counted(bytes, "byte");
  auto value = static_cast<double>(bytes) / 1000;
  StringRef prefixes = "kMGTPE";
  for (; value >= 1000; prefixes = prefixes.drop_front())
    value /= 1000;
  return cat(llvm::format("%.1f %cB", value, prefixes.front()));
}

std::string brief(double value) { return cat(llvm::format("%.3g", value)); }

std::string counted(uint64_t count, StringRef noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string asUtf8(StringRef text) {
  const ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, converted))
    return converted;
  text.consume_front("\xef\xbb\xbf");
  return text.str();
}

} // namespace lathe
