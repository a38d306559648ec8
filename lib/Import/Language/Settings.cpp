#include "Import/Language/Settings.h"

#include "Support/Nesting.h"
#include "Support/Text.h"

namespace lathe::lm {
namespace {

namespace json = llvm::json;

template <typename T>
T checked(const json::Value *value, std::optional<T> (json::Value::*as)() const, StringRef key,
          std::optional<T> usual, StringRef kind) {
  LATHE_REQUIRE(value || usual, "the key ", quote(key), " is missing");
  const std::optional<T> found = value ? (value->*as)() : usual;
  LATHE_REQUIRE(found, "the key ", quote(key), " must be ", kind);
  return *found;
}

ArrayRef<json::Value> itemsOf(const json::Value *value) {
  if (const json::Array *list = value ? value->getAsArray() : nullptr)
    return {list->data(), list->size()};
  return {value, value != nullptr};
}

} // namespace

json::Object parseObject(StringRef text) {
  constexpr size_t kDeepest = 32;
  const std::string plain = asUtf8(text);
  requireShallow(plain, kDeepest);
  llvm::Expected<json::Value> parsed = json::parse(plain);
  if (!parsed)
    fail("it is not valid JSON: ", llvm::toString(parsed.takeError()));
  LATHE_REQUIRE(parsed->getAsObject(), "it holds no JSON object");
  return std::move(*parsed->getAsObject());
}

json::Object readJson(const std::filesystem::path &path) {
  const Bytes file = mapFile(path);
  return within(quote(path.filename().native()), [&] { return parseObject(file.view); });
}

const json::Value *Settings::find(StringRef key) {
  asked.insert(key);
  return isNull(key) ? nullptr : object.get(key);
}

int64_t Settings::count(StringRef key, std::optional<int64_t> usual) {
  const int64_t found =
      checked(find(key), &json::Value::getAsInteger, key, usual, "a whole number");
  LATHE_REQUIRE(found >= 0 && found <= INT32_MAX, "the key ", quote(key), " cannot be ", found);
  return found;
}

double Settings::number(StringRef key, std::optional<double> usual) {
  return checked(find(key), &json::Value::getAsNumber, key, usual, "a number");
}

bool Settings::flag(StringRef key, bool usual) {
  return checked<bool>(find(key), &json::Value::getAsBoolean, key, usual, "true or false");
}

std::string Settings::text(StringRef key, StringRef usual) {
  return checked<StringRef>(find(key), &json::Value::getAsString, key, usual, "a text").str();
}

std::vector<double> Settings::numbers(StringRef key) {
  std::vector<double> all;
  for (const json::Value &item : itemsOf(find(key)))
    all.push_back(checked<double>(&item, &json::Value::getAsNumber, key, {}, "numbers"));
  return all;
}

std::vector<std::string> Settings::texts(StringRef key) {
  std::vector<std::string> all;
  for (const json::Value &item : itemsOf(find(key)))
    all.push_back(checked<StringRef>(&item, &json::Value::getAsString, key, {}, "texts").str());
  return all;
}

Settings Settings::inner(StringRef key) {
  const json::Value *value = find(key);
  LATHE_REQUIRE(!value || value->getAsObject(), "the key ", quote(key), " must be an object");
  return Settings(value ? *value->getAsObject() : json::Object());
}

std::vector<std::string> Settings::unread() const {
  std::vector<std::string> keys;
  for (const auto &[key, value] : object)
    if (!asked.contains(key) && !llvm::is_contained({"null", "false", "[]", "{}"}, cat(value)))
      keys.push_back(key.str());
  llvm::sort(keys);
  return keys;
}

} // namespace lathe::lm
