#include "API/Bridge.h"
#include "Graph.h"
#include "Native.h"
#include "Target/LiteRT/Runtime/Library.h"
#include "lathe/Verb.h"

#include <cxxabi.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace lathe::python {
namespace {

void saveGraph(const nb::bytes &text, const nb::bytes &path) {
  detached([graph = textOf(text), file = textOf(path)] {
    return api::guarded([&] { return writeGraph(graph, file, warn), true; });
  });
}

nb::bytes lowerGraph(const nb::bytes &text) {
  return bytesOf(detached(
      [graph = textOf(text)] { return api::guarded([&] { return graphAsText(graph, warn); }); }));
}

nb::bytes printGraph(const nb::bytes &text) {
  return bytesOf(
      detached([graph = textOf(text)] { return api::guarded([&] { return showGraph(graph); }); }));
}

int runCommandLine(const std::vector<nb::bytes> &raw) {
  std::vector<std::string> words;
  llvm::transform(raw, std::back_inserter(words), textOf);
  auto argv = llvm::map_to_vector(words, [](std::string &word) { return word.data(); });
  const InterruptScope scope(isInterrupted);
  const int status = cli::run(static_cast<int>(argv.size()), argv.data());
  if (PyErr_Occurred())
    throw nb::python_error();
  return status;
}

} // namespace

v1::Options optionsOf(const RawOptions &options) {
  v1::Options all;
  for (const auto &[name, value] : options)
    all.push_back({textOf(name), textOf(value)});
  return all;
}

Detached::~Detached() {
  try {
    PyEval_RestoreThread(state);
  } catch (abi::__forced_unwind &) {
    // Python ends a daemon thread here at exit. Our frames would then touch it without the GIL.
    for (;;)
      pause();
  }
}

bool isInterrupted() {
  // Python handles signals on its main thread alone, so no other need wait for the GIL.
  if (syscall(SYS_gettid) != getpid())
    return false;
  const nb::gil_scoped_acquire acquire;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

void warn(StringRef text) {
  const nb::gil_scoped_acquire acquire;
  try {
    nb::module_::import_("tensorlathe._errors").attr("warn")(bytesOf(text));
  } catch (nb::python_error &error) {
    error.restore();
    throw Interrupted();
  }
}

void raise(const v1::Error &error) {
  if (!PyErr_Occurred()) {
    const nb::object exception =
        nb::module_::import_("tensorlathe._errors")
            .attr("error_for")(static_cast<int>(error.code), bytesOf(error.message));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
  throw nb::python_error();
}

} // namespace lathe::python

NB_MODULE(_native, module) {
  using namespace lathe::python;
  // A session that a daemon thread or a traceback still holds at exit is no fault of the user's.
  nb::set_leak_warnings(false);
  module.attr("version") = LATHE_VERSION;
  module.def("suggest_litert",
             [](const nb::bytes &path) { lathe::tfl::suggestLiteRt(textOf(path)); });
  module.def("main", runCommandLine);
  module.def("save_graph", saveGraph);
  module.def("print_graph", printGraph);
  module.def("lower_graph", lowerGraph);
  bindVerbs(module);
  bindSession(module);
}
