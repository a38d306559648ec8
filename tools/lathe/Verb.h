#pragma once

#include "Driver/Options.h"
#include "llvm/Support/JSON.h"

namespace lathe::cli {

/// One of `lathe`'s subcommands. Each has a file of its own.
class Verb {
public:
  Verb(const char *name, const char *summary) : name(name), summary(summary) {}
  virtual ~Verb() = default;

  /// Prints the result, as one JSON object if asked, or throws.
  virtual void run(bool printsJson) = 0;

  const char *name;
  const char *summary;
  /// Those of its own; every verb also takes --json and --threads.
  Flags flags;
};

Flag modelFlag(std::string &path);
/// Converts, and prints the result. In JSON, `more` joins it.
void convertAndPrint(ConvertOptions job, bool printsJson, const llvm::json::Object &more = {});

std::unique_ptr<Verb> convertVerb(const ConvertHooks &hooks);
std::unique_ptr<Verb> calibrateVerb();
std::unique_ptr<Verb> runVerb();
std::unique_ptr<Verb> verifyVerb();
std::unique_ptr<Verb> inspectVerb();
std::unique_ptr<Verb> benchVerb();
std::unique_ptr<Verb> gradVerb();

/// The whole of `lathe`; returns its exit status.
int run(int argc, char **argv, const ConvertHooks &hooks = {});

} // namespace lathe::cli
