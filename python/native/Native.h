// What the parts of the module tensorlathe._native share. All text crosses as bytes, since paths
// and the names in a model need not be UTF-8.
#pragma once

#include "Support/Error.h"
#include "Support/Interrupt.h"
#include "lathe/Tensor.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace lathe::python {

namespace nb = nanobind;

using RawOptions = std::vector<std::pair<nb::bytes, nb::bytes>>;

/// A name, a dtype's number, a shape, and the elements: an array of bytes, or a list of strings.
using RawTensor = std::tuple<nb::bytes, int, v1::Shape, nb::object>;
/// A path, or else the content of a file.
using RawModel = std::pair<nb::bytes, std::optional<nb::bytes>>;

inline std::string textOf(const nb::bytes &bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytesOf(std::string_view text) { return nb::bytes(text.data(), text.size()); }
v1::Options optionsOf(const RawOptions &options);

/// Runs Python's signal handlers. True if one has raised, which stays the pending exception.
bool isInterrupted();
/// Raises the pending exception, or else the error as tensorlathe.Error.
[[noreturn]] void raise(const v1::Error &error);

/// Lets go of the GIL while it lives.
class Detached {
public:
  Detached() : state(PyEval_SaveThread()) {}
  Detached(const Detached &) = delete;
  ~Detached();

private:
  PyThreadState *state;
};

/// Runs `work`, which gives a Result, without the GIL, and so that Ctrl-C stops it.
template <typename Work>
auto detached(Work &&work) {
  auto result = [&] {
    const Detached release;
    const InterruptScope scope(isInterrupted);
    return work();
  }();
  if (!result)
    raise(result.error());
  if (PyErr_Occurred())
    throw nb::python_error();
  return *std::move(result);
}

/// Numbers are used in place.
v1::Tensor borrow(v1::DType dtype, const v1::Shape &shape, const nb::object &elements);

/// Issues a ConversionWarning, from any thread state. Throws Interrupted if that raises.
void warn(StringRef text);

void bindVerbs(nb::module_ &module);
void bindSession(nb::module_ &module);

} // namespace lathe::python
