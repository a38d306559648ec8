#include "Quantize/VersionedJson.h"

#include "Support/Nesting.h"
#include "Support/Text.h"

namespace lathe::quant {
namespace {

constexpr size_t kMaxNesting = 32;

} // namespace

bool looksLikeJson(StringRef text) {
  return text.take_front(256)
      .ltrim(StringRef(" \t\r\n\0\xef\xbb\xbf\xfe\xff", 10))
      .starts_with("{");
}

llvm::json::Object parseStored(StringRef text, StringRef format, int64_t version) {
  const std::string plain = asUtf8(text);
  requireShallow(plain, kMaxNesting);
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(plain);
  if (!parsed)
    fail("it is not valid JSON: ", llvm::toString(parsed.takeError()));
  llvm::json::Object *object = parsed->getAsObject();
  LATHE_REQUIRE(object && object->getString("format").value_or(format) == format,
                "its \"format\" is not \"", format, "\"");
  const std::optional<int64_t> found = object->getInteger("version");
  LATHE_REQUIRE(found && *found >= 1, "it needs a \"version\", such as ", version);
  LATHE_REQUIRE(*found <= version, "it has version ", *found, ", and this lathe reads up to ",
                version, "; upgrade lathe");
  object->erase("format");
  object->erase("version");
  return std::move(*object);
}

std::string asJsonText(StringRef name) {
  return llvm::json::isUTF8(name) ? name.str() : llvm::json::fixUTF8(name);
}

} // namespace lathe::quant
