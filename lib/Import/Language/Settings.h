#pragma once

#include "Support/Files.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

#include <filesystem>

namespace lathe::lm {

/// Throws, naming the file, unless it holds a JSON object.
llvm::json::Object readJson(const std::filesystem::path &path);
llvm::json::Object parseObject(StringRef text);

/// A JSON object that remembers which keys were asked for. A null counts as absent, and a value of
/// the wrong kind is an error that names its key.
class Settings {
public:
  explicit Settings(llvm::json::Object object = {}) : object(std::move(object)) {}

  const llvm::json::Value *find(StringRef key);
  /// Whether it is there, and null.
  [[nodiscard]] bool isNull(StringRef key) const {
    // Not getNull: Clang and GCC, which builds conda-forge's LLVM, return its type differently.
    const llvm::json::Value *value = object.get(key);
    return value && value->kind() == llvm::json::Value::Null;
  }
  int64_t count(StringRef key, std::optional<int64_t> usual = {});
  double number(StringRef key, std::optional<double> usual = {});
  bool flag(StringRef key, bool usual);
  std::string text(StringRef key, StringRef usual);
  /// One number counts as a list of one.
  std::vector<double> numbers(StringRef key);
  std::vector<std::string> texts(StringRef key);
  Settings inner(StringRef key);

  /// The keys that nobody asked for, sorted, but for those whose value is null, false or empty.
  [[nodiscard]] std::vector<std::string> unread() const;

private:
  llvm::json::Object object;
  llvm::StringSet<> asked;
};

} // namespace lathe::lm
