#include "Support/Parallel.h"
#include "Support/Signals.h"
#include "Support/Suggest.h"
#include "lathe/Help.h"
#include "lathe/Terminal.h"
#include "lathe/TfliteConvert.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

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

/// CLI11 would first ask for what is missing, which a slip in its name is the cause of.
void checkSpelling(const Words &words, const Verbs &verbs) {
  if (words.empty() || words[0].starts_with("-"))
    return;
  std::vector<std::string> names;
  for (const auto &verb : verbs)
    names.emplace_back(verb->name);
  const size_t chosen = llvm::find(names, words[0]) - names.begin();
  if (chosen == names.size())
    misuse(cat("there is no command ", quote(words[0]), "; the commands are ",
               quoteAll(names, names.size()), suggestion(words[0], names)));
  for (size_t i = 1; i < words.size() && words[i] != "--"; ++i) {
    const StringRef name = StringRef(words[i]).split('=').first;
    if (name.starts_with("--") && name != "--help" &&
        !findFlag(verbs[chosen]->flags, name).valueName.empty() && name == words[i])
      ++i;
  }
}

int parseAndRun(const Words &words, const ConvertHooks &hooks, Terminal &terminal) {
  Verbs verbs = allVerbs(hooks);
  bool printsJson = false;
  for (const auto &verb : verbs)
    verb->flags.insert(verb->flags.end(),
                       {countFlag("--threads", "How many threads to use (default: one per core)",
                                  setThreadCount, 1, kMaxThreads),
                        switchFlag("--json", "Print one JSON object", [&] { printsJson = true; })});
  verbs.push_back(completionVerb(verbs));
  checkSpelling(words, verbs);

  CLI::App app("Tensorlathe compiles models into small, fast, verified .tflite files.", "lathe");
  app.set_version_flag("--version", "lathe " LATHE_VERSION);
  app.require_subcommand(1);
  app.footer(examplesOf(""));
  for (const auto &verb : verbs) {
    CLI::App &command = *app.add_subcommand(verb->name, verb->summary);
    command.footer(examplesOf(verb->name));
    for (const Flag &flag : verb->flags)
      addFlag(command, flag);
  }
  try {
    app.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    const bool hasVerb = !words.empty() && !words[0].starts_with("-");
    misuse(cat(error.what(), "; see lathe ", hasVerb ? words[0] + " " : "", "--help"));
  }
  for (const auto &verb : verbs) {
    verb->listener = &terminal;
    if (app.got_subcommand(verb->name))
      verb->run(printsJson);
  }
  return 0;
}

/// Tensors come and go by the megabyte. Handing each back to the kernel, to fault it in again
/// for the next, would cost more than computing it.
void keepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
}

/// A file that is opened later must not take the place of a closed stream, and be printed into.
void occupyClosedStreams() {
  int descriptor = 0;
  while ((descriptor = open("/dev/null", O_RDONLY)) >= 0 && descriptor <= STDERR_FILENO)
    continue;
  close(descriptor);
}

} // namespace

Flag modelFlag(std::string &path) {
  return required(textFlag("MODEL", "PATH",
                           "A SavedModel, .pt2, ONNX, .tflite, StableHLO or GraphDef, a language "
                           "model's folder, or an archive of one",
                           path));
}

Verbs allVerbs(const ConvertHooks &hooks) {
  Verbs verbs;
  verbs.push_back(convertVerb(hooks));
  for (const auto make : {calibrateVerb, runVerb, verifyVerb, inspectVerb, gradVerb, benchVerb})
    verbs.push_back(make());
  return verbs;
}

int run(int argc, char **argv, const ConvertHooks &hooks) {
  keepFreedMemory();
  occupyClosedStreams();
  // A file size limit then fails the write, instead of killing the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  // A closed pipe still ends it quietly, but only once the old files are back.
  const DeferredSignals deferred({SIGPIPE});
  Terminal terminal;
  const llvm::scope_exit forgetErrors([] {
    llvm::outs().flush();
    llvm::outs().clear_error();
    llvm::errs().clear_error();
  });
  try {
    Words words(argv + std::min(argc, 1), argv + argc);
    if (speaksTfliteConvert(words) || (argc > 0 && StringRef(argv[0]).ends_with("tflite-convert")))
      words = fromTfliteConvert(words, terminal);
    const int status = parseAndRun(words, hooks, terminal);
    terminal.flush();
    return status;
  } catch (const Error &error) {
    if (!deferred.hasArrived())
      terminal.error(error.what());
    return static_cast<int>(error.kind);
  } catch (const std::bad_alloc &) {
    terminal.error("out of memory");
  } catch (const std::exception &error) {
    terminal.error(error.what());
  }
  return static_cast<int>(Error::Kind::Input);
}

} // namespace lathe::cli
