#include "Pipeline/Options.h"

#include "Target/LiteRT/LiteRT.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe {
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
    misuse(cat("--input-shape takes NAME=1,224,?,3, not ", quote(text)));
  selection.inputShapes[name.str()] = shape;
}

void addPrefillSizes(nn::Selection &selection, StringRef text) {
  for (const StringRef size : llvm::split(text, ','))
    if (size.trim().getAsInteger(10, selection.prefillSizes.emplace_back()) ||
        selection.prefillSizes.back() < 1)
      misuse(cat("--prefill-sizes takes counts such as 32,128, not ", quote(text)));
}

} // namespace

Flags flagsOf(nn::Selection &selection) {
  return {
      listFlag("--signature", "KEY", "A signature to use; may repeat (default: all)",
               selection.signatures),
      namesFlag("--tags", "The tags of a SavedModel's graph", selection.tags),
      namesFlag("--inputs", "Inputs, or layers to cut at", selection.inputs),
      namesFlag("--outputs", "Outputs, or layers to end at, such as y,split:1", selection.outputs),
      {.name = "--input-shape",
       .valueName = "NAME=1,224,?,3",
       .help = "An input's sizes; ? stays dynamic; may repeat",
       .take = [&selection](StringRef text) { addInputShape(selection, text); },
       .repeats = true},
      choiceFlag("--io-layout", "nhwc puts the channels of an NCHW model's images last",
                 {"source", "nhwc"},
                 [&selection](size_t index) { selection.putsChannelsLast = index == 1; }),
      countFlag(
          "--context-length", "How many tokens a language model's caches hold (default: 2048)",
          [&selection](int64_t count) { selection.contextLength = count; }, 2),
      {.name = "--prefill-sizes",
       .valueName = "32,128",
       .help = "How many tokens each of its prefill signatures takes (default: 128)",
       .take = [&selection](StringRef text) { addPrefillSizes(selection, text); },
       .repeats = true},
      listFlag("--op-library", "FILE", "An .mlir file that defines ops; may repeat",
               selection.opLibraries),
      switchFlag("--keep-composite", "Keep a model's composites whole, and a library's ops",
                 [&selection] { selection.keepsComposites = true; }),
      switchFlag(
          "--pipeline-embeddings",
          "Overlap a loop's lookups, dense work and updates, which then come two iterations late",
          [&selection] { selection.pipelinesEmbeddings = true; })};
}

Flags flagsOf(VerifyOptions &options) {
  return {
      listFlag("--data", "FILE", "An .npz file of inputs to verify on (default: seeded inputs)",
               options.data.paths),
      {.name = "--verify-with",
       .valueName = "RUNNER",
       .help = "litert, builtin, session, or the path of libLiteRt.so (default: litert if found)",
       .take =
           [&options](StringRef runner) {
             tfl::requireLibrary(runner);
             options.runner = runner;
           }},
      numberFlag("--rtol", "R",
                 "The error allowed, relative to the values beside it (default: 1e-3)",
                 [&options](double rtol) { options.rtol = rtol; }),
      numberFlag("--atol", "A", "The error allowed on top of that (default: 1e-5)",
                 [&options](double atol) { options.atol = atol; })};
}

Flags writingFlags(ConvertOptions &options) {
  Flags flags{
      formatFlag(options),
      switchFlag("--allow-precision-loss",
                 "Let float64 and 64-bit integer arithmetic be done in 32 bits",
                 [&options] { options.allowsPrecisionLoss = true; }),
      switchFlag("--strict", "Fail on any warning, or if the result is not verified",
                 [&options] { options.strict = true; }),
      textFlag("--report", "FILE.html", "Also write a page of sizes, errors and the graph",
               options.reportFile),
      switchFlag("--no-verify", "Do not run the result", [&options] { options.verify = false; })};
  for (const auto &target : options.targets)
    llvm::append_range(flags, target->flags());
  llvm::append_range(flags, flagsOf(options.verification));
  llvm::append_range(flags, flagsOf(options.selection));
  llvm::append_range(flags, flagsOf(options.passes));
  return flags;
}

Flag formatFlag(ConvertOptions &options) {
  std::vector<std::string> names;
  for (const auto &target : options.targets)
    names.push_back(target->name().str());
  return choiceFlag("--to", cat("The format to write (default: ", names[0], ")"), names,
                    [&options, names](size_t index) { options.target = names[index]; });
}

Flags flagsOf(ConvertOptions &options) {
  Flags flags = writingFlags(options);
  llvm::append_range(flags, flagsOf(options.quantization));
  llvm::append_range(flags, trainingFlags(options.derivation));
  return flags;
}

} // namespace lathe
