#include "API/Bridge.h"
#include "Graph.h"
#include "Native.h"
#include "Support/Parallel.h"
#include "Target/LiteRT/Runtime/Library.h"
#include "lathe/Verb.h"

#include <cxxabi.h>
#include <unistd.h>

namespace lathe::python {
namespace {

struct Transcript : cli::Listener {
  void result(llvm::json::Object object) override {
    json = cat(llvm::json::Value(std::move(object)));
  }
  /// At once, so that a warning that is turned into an error undoes the work.
  void warning(StringRef text) override {
    const nb::gil_scoped_acquire acquire;
    try {
      nb::module_::import_("tensorlathe._errors").attr("warn")(bytesOf(text));
    } catch (nb::python_error &error) {
      error.restore();
      throw Interrupted();
    }
  }
  void progress(StringRef stage) override {
    if (!stage.empty() && isInterrupted())
      throw Interrupted();
  }

  std::string json;
};

cli::Verb &verbNamed(const cli::Verbs &verbs, StringRef name) {
  for (const auto &verb : verbs)
    if (verb->name == name)
      return *verb;
  misuse(cat("there is no command ", quote(name)));
}

/// Options are named as in Python; positional ones in capitals.
Transcript runVerb(StringRef name, const v1::Options &options) {
  const cli::Verbs verbs = cli::allVerbs();
  cli::Verb &verb = verbNamed(verbs, name);
  unsigned threads = 0;
  verb.flags.push_back(countFlag("--threads", "", [&](int64_t n) { threads = n; }, 1, kMaxThreads));
  std::set<std::string> seen;
  for (const auto &[key, value] : options) {
    const Flag &flag = findFlag(verb.flags, key);
    if (!seen.insert(key).second && !flag.repeats)
      misuse(cat(key, " takes only one value"));
    flag.take(value);
  }
  Transcript transcript;
  verb.listener = &transcript;
  const ThreadLimit limit(threads);
  verb.run(true);
  return transcript;
}

nb::bytes call(const char *verb, const RawOptions &raw) {
  const v1::Options options = optionsOf(raw);
  return bytesOf(
      detached([&] { return api::guarded([&] { return runVerb(verb, options); }); }).json);
}

void saveGraph(const nb::bytes &text, const nb::bytes &path) {
  detached([graph = textOf(text), file = textOf(path)] {
    return api::guarded([&] {
      Transcript transcript;
      writeGraph(graph, file, [&](StringRef warning) { transcript.warning(warning); });
      return transcript;
    });
  });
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
  if (gettid() != getpid())
    return false;
  const nb::gil_scoped_acquire acquire;
  return PyErr_Occurred() || PyErr_CheckSignals() != 0;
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
  nb::set flags;
  for (const auto &verb : lathe::cli::allVerbs())
    for (const lathe::Flag &flag : verb->flags)
      if (!flag.valueName.empty())
        flags.add(flag.name.c_str());
  module.attr("flags_with_values") = flags;
  module.def("call", call);
  module.def("suggest_litert",
             [](const nb::bytes &path) { lathe::tfl::suggestLiteRt(textOf(path)); });
  module.def("main", runCommandLine);
  module.def("save_graph", saveGraph);
  module.def("print_graph", printGraph);
  bindSession(module);
}
