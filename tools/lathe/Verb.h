#pragma once

#include "Pipeline/Options.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/JSON.h"

namespace lathe::cli {

/// Who hears what a verb has to say: the terminal, or Python.
class Listener {
public:
  virtual ~Listener() = default;
  virtual void result(llvm::json::Object object) = 0;
  virtual void warning(StringRef text) = 0;
  /// Told each stage of long work as it begins, and "" at the end, which must not throw.
  virtual void progress(StringRef stage) = 0;
  /// Throws if what was said did not arrive.
  virtual void flush() {}
};

/// One of `lathe`'s subcommands. Each has a file of its own.
class Verb {
public:
  Verb(const char *name, const char *summary) : name(name), summary(summary) {}
  virtual ~Verb() = default;

  /// Prints the result, or gives it to the listener as one JSON object if asked, or throws.
  virtual void run(bool printsJson) = 0;

  const char *name;
  const char *summary;
  /// Those of its own; every verb also takes --json and --threads.
  Flags flags;
  Listener *listener = nullptr;

protected:
  void print(llvm::json::Object object) const { listener->result(std::move(object)); }
  void printWarnings(ArrayRef<std::string> warnings) const {
    for (const std::string &warning : warnings)
      listener->warning(warning);
  }
  /// Converts, and prints the result. In JSON, `more` joins it.
  void convertAndPrint(const ConvertOptions &job, bool printsJson,
                       const llvm::json::Object &more = {}) const;

  /// Replaces the files and then calls `announce`. If the user cannot be told, they are put back.
  void commit(ArrayRef<AtomicFile *> files, function_ref<void()> announce) const {
    AtomicFile::commitAll(files, [&] {
      announce();
      listener->flush();
    });
  }

  /// The same for work that commits its own files.
  template <typename Report, typename Result>
  void showingProgress(ConvertOptions job,
                       Result (&work)(const ConvertOptions &, function_ref<void(const Report &)>),
                       std::type_identity_t<function_ref<void(const Report &)>> announce) const {
    job.progress = [this](StringRef stage) { listener->progress(stage); };
    const llvm::scope_exit end([this] { listener->progress(""); });
    work(job, [&](const Report &report) {
      listener->progress("");
      announce(report);
      listener->flush();
    });
  }
};
using Verbs = std::vector<std::unique_ptr<Verb>>;

Flag modelFlag(std::string &path);

std::unique_ptr<Verb> convertVerb(const ConvertHooks &hooks);
std::unique_ptr<Verb> calibrateVerb();
std::unique_ptr<Verb> runVerb();
std::unique_ptr<Verb> verifyVerb();
std::unique_ptr<Verb> inspectVerb();
std::unique_ptr<Verb> benchVerb();
std::unique_ptr<Verb> gradVerb();
Verbs allVerbs(const ConvertHooks &hooks = {});

/// The whole of `lathe`; returns its exit status.
int run(int argc, char **argv, const ConvertHooks &hooks = {});

} // namespace lathe::cli
