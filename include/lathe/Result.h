// Errors are values: no function of this library throws, prints or exits.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace lathe::api {
struct Access;
} // namespace lathe::api

namespace lathe::v1 {

/// The first three are the command line's exit statuses.
enum class ErrorCode {
  /// The model or the data is bad or unsupported, or memory ran out.
  Input = 1,
  /// The call itself is wrong, such as an unknown option.
  Usage = 2,
  /// Verification found a difference.
  Mismatch = 3,
  /// A run passed its deadline.
  Deadline = 4,
};

struct Error {
  ErrorCode code;
  std::string message;
};

/// A value or an Error. Ask for the one that it holds.
template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : content(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : content(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return content.index() == 0; }
  T &operator*() & { return std::get<0>(content); }
  const T &operator*() const & { return std::get<0>(content); }
  T operator*() && { return std::get<0>(std::move(content)); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }
  [[nodiscard]] const Error &error() const { return std::get<1>(content); }

private:
  std::variant<T, Error> content;
};

template <>
class [[nodiscard]] Result<void> {
public:
  Result() = default;
  Result(Error error) : failure(std::move(error)) {}

  explicit operator bool() const { return !failure; }
  [[nodiscard]] const Error &error() const { return failure.value(); }

private:
  std::optional<Error> failure;
};

/// A flag of the command line, such as {"input-shape", "x=1,224,224,3"}. Leading dashes may be left
/// out, and '_' stands for '-'. A switch takes "", "true" or "false".
struct Option {
  std::string name;
  std::string value;
};
/// A flag that may repeat is given several times.
using Options = std::vector<Option>;

} // namespace lathe::v1

// Users write lathe::Tensor. The library's own sources have other classes of these names.
#ifndef LATHE_INTERNAL
namespace lathe {
using namespace v1;
} // namespace lathe
#endif
