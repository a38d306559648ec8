#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/raw_ostream.h"

#include <stdexcept>
#include <string>

namespace lathe {

using llvm::ArrayRef;
using llvm::function_ref;
using llvm::MutableArrayRef;
using llvm::SmallVector;
using llvm::StringRef;

/// Joins whatever a raw_ostream can print.
template <typename... Parts>
std::string cat(const Parts &...parts) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  (stream << ... << parts);
  return text;
}

/// A fault in the user's input, worded for the model's owner. MLIR is built without exceptions,
/// so code that MLIR calls back (patterns, passes, verifiers) catches this before it returns.
class Error : public std::runtime_error {
public:
  /// The values are the command line's exit statuses.
  enum class Kind : uint8_t { Input = 1, Usage = 2, Mismatch = 3 };

  explicit Error(const std::string &message, Kind kind = Kind::Input)
      : std::runtime_error(message), kind(kind) {}

  Kind kind;
};

/// A fault of lathe's own. It is no Error, so nothing takes it for an op that cannot be lowered, or
/// for a reason to try a slower way.
class InternalError : public std::logic_error {
public:
  explicit InternalError(const std::string &message)
      : std::logic_error("internal error: " + message) {}
};

template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  throw Error(cat(parts...));
}

/// Runs `work`, and puts "`context`: " before the message of any Error that it throws.
template <typename Work>
auto within(StringRef context, Work &&work) {
  try {
    return work();
  } catch (const Error &error) {
    throw Error(cat(context, ": ", error.what()), error.kind);
  }
}

} // namespace lathe

/// A macro, so that the message is built only on failure.
#define LATHE_REQUIRE(condition, ...) ((condition) ? void() : ::lathe::fail(__VA_ARGS__))

/// The same for what must hold whatever the input is.
#define LATHE_CHECK(condition, ...)                                                                \
  do {                                                                                             \
    if (!(condition))                                                                              \
      throw ::lathe::InternalError(::lathe::cat(__VA_ARGS__));                                     \
  } while (false)
