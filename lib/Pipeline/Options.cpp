#include "Pipeline/Options.h"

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

Flag fallbackFlag(StringRef name, StringRef help, ConvertOptions &options, tfl::Fallback fallback) {
  return switchFlag(name, help, [&options, fallback] {
    if (options.fallback != tfl::Fallback::Refuse && options.fallback != fallback)
      misuse("--allow-flex excludes --allow-custom-ops");
    options.fallback = fallback;
  });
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
      listFlag("--op-library", "FILE", "An .mlir file that defines ops; may repeat",
               selection.opLibraries),
      switchFlag("--keep-composite", "Keep each op of a library whole, as a named composite",
                 [&selection] { selection.keepsComposites = true; }),
      switchFlag(
          "--pipeline-embeddings",
          "Overlap a loop's lookups, dense work and updates, which then come two iterations late",
          [&selection] { selection.pipelinesEmbeddings = true; })};
}

Flags flagsOf(VerifyOptions &options) {
  return {
      listFlag("--data", "FILE", "An .npz file of inputs to verify on (default: seeded inputs)",
               options.dataFiles),
      {.name = "--verify-with",
       .valueName = "RUNNER",
       .help = "litert, builtin, session, or the path of libLiteRt.so (default: litert if found)",
       .take =
           [&options](StringRef runner) {
             requireRunner(runner);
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
      enumFlag<Format>("--to", "The format to write (default: tflite)",
                       {"tflite", "stablehlo", "mlir"}, options.format),
      targetFlag(options.platform),
      switchFlag("--sparsify", "Store pruned weights as sparse blocks where that is smaller",
                 [&options] { options.sparsify = true; }),
      switchFlag("--no-xnnpack", "Choose no form for XNNPACK's sake, and verify without it",
                 [&options] { options.countsOnXnnpack = false; }),
      switchFlag("--weights-first", "Write wide dense layers in a form that only XNNPACK runs fast",
                 [&options] { options.putsWeightsFirst = true; }),
      switchFlag("--fuse-rnn", "Write LSTMs as LiteRT's fused operator",
                 [&options] { options.fuseRnn = true; }),
      switchFlag("--allow-precision-loss",
                 "Let float64 and 64-bit integer arithmetic be done in 32 bits",
                 [&options] { options.allowsPrecisionLoss = true; }),
      switchFlag("--strict", "Fail on any warning, or if the result is not verified",
                 [&options] { options.strict = true; }),
      fallbackFlag("--allow-custom-ops",
                   "Write TensorFlow ops that have no builtin form as custom operators", options,
                   tfl::Fallback::Custom),
      fallbackFlag("--allow-flex",
                   "Write such ops as Flex operators, which need TensorFlow's kernels at run time",
                   options, tfl::Fallback::Flex),
      textFlag("--report", "FILE.html", "Also write a page of sizes, errors and the graph",
               options.reportFile),
      switchFlag("--no-verify", "Do not run the result", [&options] { options.verify = false; })};
  llvm::append_range(flags, flagsOf(options.stableHlo));
  llvm::append_range(flags, flagsOf(options.verification));
  llvm::append_range(flags, flagsOf(options.selection));
  return flags;
}

Flag targetFlag(tfl::Platform &platform) {
  return enumFlag<tfl::Platform>("--target", "What will run the result (default: litert)",
                                 {"litert", "micro", "gpu"}, platform);
}

Flags flagsOf(ConvertOptions &options) {
  Flags flags = writingFlags(options);
  llvm::append_range(flags, flagsOf(options.quantization));
  llvm::append_range(flags, trainingFlags(options.derivation));
  return flags;
}

} // namespace lathe
