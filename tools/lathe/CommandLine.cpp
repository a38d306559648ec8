#include "Support/Parallel.h"
#include "lathe/Commands.h"
#include "llvm/ADT/StringExtras.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <malloc.h>

namespace lathe::cli {
namespace {

/// "NAME=1,?,3"
void addInputShape(nn::Selection &selection, StringRef text) {
  const auto [name, sizes] = text.rsplit('=');
  bool valid = text.contains('=') && !name.empty();
  Shape shape;
  for (const StringRef size : llvm::split(sizes, ',')) {
    if (size.trim() == "?" || size.trim() == "-1")
      shape.push_back(kDynamic);
    else if (!sizes.empty())
      valid = valid && !size.trim().getAsInteger(10, shape.emplace_back()) && shape.back() >= 0;
  }
  if (!valid)
    throw Error(cat("--input-shape takes NAME=1,224,?,3, not ", quote(text)), Error::Kind::Usage);
  selection.inputShapes[name.str()] = shape;
}

class Parser {
public:
  explicit Parser(Arguments &arguments) : arguments(arguments), job(arguments.job) {
    app.set_version_flag("--version", "lathe " LATHE_VERSION);
    app.require_subcommand(1);

    CLI::App &convert =
        addVerb("convert", "Convert a model, and verify the result by running it", convertModel);
    convert.add_option("-o,--output", job.output, "The file to write")->required();
    convert.add_option("--to", format, "The format to write (default: tflite)")
        ->type_name("FORMAT")
        ->check(CLI::IsMember({"tflite", "stablehlo", "mlir"}));
    convert.add_flag("--fuse-rnn", job.fuseRnn, "Write LSTMs as LiteRT's fused operator");
    convert.add_flag_callback(
        "--no-verify", [this] { job.verify = false; }, "Do not run the result");
    addTarget(convert);
    addVerification(convert);

    CLI::App &run = addVerb("run", "Run a model on arrays", runModel);
    addList(run, "--data", job.verification.dataFiles,
            "An .npz file of inputs; several run in order on one loaded model");
    addList(run, "-o,--output", arguments.results, "The .npz file of outputs, one for each --data")
        ->required();

    CLI::App &verify =
        addVerb("verify", "Check that two models give the same results", verifyModels);
    verify.add_option("OTHER", arguments.other, "The model to hold against MODEL")->required();
    addVerification(verify);

    addVerb("inspect", "Show a model's signatures and operators", inspectModel);
  }

  int run(int argc, char **argv) {
    try {
      app.parse(argc, argv);
    } catch (const CLI::Success &request) {
      return app.exit(request);
    } catch (const CLI::ParseError &error) {
      throw Error(cat(error.what(), "; see lathe --help"), Error::Kind::Usage);
    }
    for (const std::string &text : inputShapes)
      addInputShape(job.selection, text);
    if (format == "stablehlo")
      job.format = Format::StableHlo;
    else if (format == "mlir")
      job.format = Format::Mlir;
    else if (format.empty() && job.output.ends_with(".mlir"))
      throw Error("say with --to what kind of .mlir file to write", Error::Kind::Usage);
    if (job.fuseRnn && job.format != Format::TFLite)
      throw Error("--fuse-rnn applies only to .tflite output", Error::Kind::Usage);
    setThreadCount(threads);
    verbs.at(app.get_subcommands().at(0))(arguments);
    return 0;
  }

private:
  using Verb = void (*)(const Arguments &);

  /// A flag that may repeat. It takes one word each time, so that it cannot swallow MODEL.
  static CLI::Option *addList(CLI::App &verb, const char *flag, std::vector<std::string> &list,
                              const char *help) {
    return verb.add_option(flag, list, help)->allow_extra_args(false);
  }

  CLI::App &addVerb(const char *name, const char *summary, Verb action) {
    CLI::App &verb = *app.add_subcommand(name, summary);
    verbs[&verb] = action;
    nn::Selection &selection = job.selection;
    verb.add_option("MODEL", job.model, "A SavedModel folder, a GraphDef or a .tflite file")
        ->required();
    addList(verb, "--signature", selection.signatures,
            "A signature to use; may repeat (default: all)");
    addList(verb, "--tags", selection.tags, "The tags of a SavedModel's graph: a,b")
        ->delimiter(',');
    addList(verb, "--inputs", selection.inputs, "Inputs, or layers to cut at: a,b")->delimiter(',');
    addList(verb, "--outputs", selection.outputs, "Outputs, or layers to end at: y,split:1")
        ->delimiter(',');
    addList(verb, "--input-shape", inputShapes, "NAME=1,224,?,3; ? stays dynamic; may repeat");
    verb.add_option("--threads", threads, "How many threads to use (default: one per core)")
        ->check(CLI::Range(1, 1024));
    verb.add_flag("--json", arguments.json, "Print one JSON object");
    return verb;
  }

  void addTarget(CLI::App &verb) {
    static const std::map<std::string, tfl::Platform> platforms{{"litert", tfl::Platform::LiteRt},
                                                                {"micro", tfl::Platform::Micro},
                                                                {"gpu", tfl::Platform::Gpu}};
    verb.add_option_function<std::string>(
            "--target", [this](const std::string &name) { job.platform = platforms.at(name); },
            "What will run the result; litert by default")
        ->check(CLI::IsMember(platforms));
    verb.add_flag("--strict", job.strict, "Fail rather than give up precision or range");
    CLI::Option *custom = verb.add_flag_callback(
        "--allow-custom-ops", [this] { job.fallback = tfl::Fallback::Custom; },
        "Write TensorFlow ops that have no builtin form as custom operators");
    verb.add_flag_callback(
            "--allow-flex", [this] { job.fallback = tfl::Fallback::Flex; },
            "Write such ops as Flex operators, which need TensorFlow's kernels at run time")
        ->excludes(custom);
  }

  void addVerification(CLI::App &verb) {
    VerifyOptions &options = job.verification;
    addList(verb, "--data", options.dataFiles,
            "An .npz file of inputs to verify on (default: seeded inputs)");
    verb.add_option("--rtol", options.rtol,
                    "The error allowed, relative to an output's largest value (default: 1e-3)")
        ->check(CLI::NonNegativeNumber);
    verb.add_option("--atol", options.atol, "The error allowed on top of that (default: 1e-5)")
        ->check(CLI::NonNegativeNumber);
  }

  Arguments &arguments;
  ConvertOptions &job;
  CLI::App app{"Tensorlathe compiles models into small, fast, verified .tflite files.", "lathe"};
  std::map<const CLI::App *, Verb> verbs;
  std::vector<std::string> inputShapes;
  std::string format;
  unsigned threads = 0;
};

/// Tensors come and go by the megabyte. Handing each back to the kernel, to fault it in again
/// for the next, would cost more than computing it.
void keepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_TOP_PAD, 4 << 20);
}

} // namespace

int run(int argc, char **argv, const ConvertHooks &hooks) {
  keepFreedMemory();
  // A file size limit then fails the write, instead of killing the process.
  (void)std::signal(SIGXFSZ, SIG_IGN);
  try {
    Arguments arguments;
    arguments.job.hooks = hooks;
    return Parser(arguments).run(argc, argv);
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
