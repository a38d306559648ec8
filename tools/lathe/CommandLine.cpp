#include "Support/Parallel.h"
#include "lathe/Verb.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <malloc.h>

namespace lathe::cli {
namespace {

void addFlag(CLI::App &app, const Flag &flag) {
  const std::string names = flag.name == "--output" ? "-o,--output" : flag.name;
  if (flag.valueName.empty()) {
    app.add_flag_callback(names, [flag] { flag.take(""); }, flag.help);
    return;
  }
  // One word each time, so that a flag that repeats cannot swallow MODEL.
  app.add_option(names, flag.help)
      ->each(flag.take)
      ->type_name(flag.valueName)
      ->required(flag.required)
      ->multi_option_policy(flag.repeats ? CLI::MultiOptionPolicy::TakeAll
                                         : CLI::MultiOptionPolicy::Throw);
}

int parseAndRun(int argc, char **argv, const ConvertHooks &hooks) {
  const std::array verbs{
      convertVerb(hooks), //
      calibrateVerb(),    //
      runVerb(),          //
      verifyVerb(),       //
      inspectVerb(),      //
      gradVerb(),         //
      benchVerb(),        //
  };
  CLI::App app("Tensorlathe compiles models into small, fast, verified .tflite files.", "lathe");
  app.set_version_flag("--version", "lathe " LATHE_VERSION);
  app.require_subcommand(1);
  bool printsJson = false;
  const Flags common{countFlag("--threads", "How many threads to use (default: one per core)",
                               setThreadCount, 1, kMaxThreads),
                     switchFlag("--json", "Print one JSON object", [&] { printsJson = true; })};
  for (const auto &verb : verbs) {
    CLI::App &command = *app.add_subcommand(verb->name, verb->summary);
    for (const Flag &flag : llvm::concat<const Flag>(verb->flags, common))
      addFlag(command, flag);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    misuse(cat(error.what(), "; see lathe --help"));
  }
  for (const auto &verb : verbs)
    if (app.got_subcommand(verb->name))
      verb->run(printsJson);
  return 0;
}

/// Tensors come and go by the megabyte. Handing each back to the kernel, to fault it in again
/// for the next, would cost more than computing it.
void keepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
}

} // namespace

Flag modelFlag(std::string &path) {
  return required(
      textFlag("MODEL", "PATH", "A SavedModel, a GraphDef, a .tflite file or StableHLO", path));
}

int run(int argc, char **argv, const ConvertHooks &hooks) {
  keepFreedMemory();
  // A file size limit then fails the write, instead of killing the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  try {
    return parseAndRun(argc, argv, hooks);
  } catch (const Error &error) {
    llvm::errs() << "error: " << error.what() << "\n";
    return static_cast<int>(error.kind);
  } catch (const std::bad_alloc &) {
    llvm::errs() << "error: out of memory\n";
  } catch (const std::exception &error) {
    llvm::errs() << "error: " << error.what() << "\n";
  }
  return static_cast<int>(Error::Kind::Input);
}

} // namespace lathe::cli
