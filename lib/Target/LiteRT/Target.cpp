#include "Dialect/NN/Analysis/Costs.h"
#include "Dialect/NN/Analysis/Equivalence.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Import/Importer.h"
#include "Target/LiteRT/Bundle/Bundle.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/Files/Metadata.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Micro/Arena.h"
#include "Target/LiteRT/Micro/Firmware.h"
#include "Target/LiteRT/Platforms.h"
#include "Target/LiteRT/Releases.h"
#include "Target/LiteRT/Runtime/LiteRt.h"
#include "Target/LiteRT/Xnnpack.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Passes.h"
#include "Transforms/Recurrence/Recurrence.h"

namespace lathe::tfl {
namespace {

constexpr llvm::StringLiteral kName = "tflite";
constexpr int64_t kMostUnrolled = 32;

/// One line for each cause, with its layers.
std::vector<std::string> describeFallbacks(ArrayRef<nn::Blocker> fallbacks) {
  std::map<std::string, std::vector<std::string>> layersByCause;
  for (const nn::Blocker &fallback : fallbacks)
    layersByCause[fallback.cause].push_back(fallback.layer);
  std::vector<std::string> lines;
  for (const auto &[cause, layers] : layersByCause)
    lines.push_back(cat(cause, "; ", counted(layers.size(), "operator"),
                        " will run on the CPU, in ", quoteAll(layers, 3)));
  return lines;
}

void sparsifyOrWarn(ModuleOp module) {
  if (sparsify(module) == 0)
    mlir::emitWarning(mlir::UnknownLoc::get(module.getContext()),
                      "--sparsify found no weights with enough zeros to gain from it");
}

void fuseRnns(ModuleOp module) {
  nn::fuseLstms(module);
  for (FuncOp function : nn::signaturesOf(module))
    for (nn::WhileOp loop : function.getOps<nn::WhileOp>())
      mlir::emitWarning(loop.getLoc(), "--fuse-rnn left a loop, as it is no unmasked float32 LSTM "
                                       "of fixed sizes that starts from zeros");
}

/// Micro takes room in its arena for every subgraph, whether it runs or not.
void shareSubgraphs(ModuleOp module) {
  llvm::MapVector<FuncOp, SmallVector<Attribute>> originals;
  for (FuncOp function : nn::signaturesOf(module)) {
    auto *same = llvm::find_if(
        originals, [&](const auto &known) { return nn::doTheSame(known.first, function); });
    if (same == originals.end()) {
      originals.insert({function, {}});
      continue;
    }
    same->second.push_back(function.getNameAttr());
    same->first->setAttr(kOtherKeys, mlir::ArrayAttr::get(module.getContext(), same->second));
    function.erase();
  }
}

class LiteRtTarget : public Target {
public:
  [[nodiscard]] StringRef name() const override { return kName; }

  Flags flags() override {
    return {
        choiceFlag("--target", "What will run the result (default: litert)",
                   {"litert", "micro", "gpu"},
                   [this](size_t index) {
                     platform = static_cast<Platform>(index);
                     isPlatformGiven = true;
                   }),
        {.name = "--min-runtime",
         .valueName = "VERSION",
         .help = "Write only what TensorFlow Lite gets right from this release on, such as 2.14",
         .take = [this](StringRef text) { oldest = parseRelease(text); }},
        switchFlag(
            "--per-tensor-dense",
            "Give a quantized dense layer one scale, not one per output, for a smaller arena",
            [this] { hasPerTensorDense = true; }),
        countFlag("--max-unroll",
                  "For micro, unroll quantized loops of up to N steps, for an NPU (default: 32)",
                  [this](int64_t count) { mostUnrolled = count; }),
        switchFlag("--no-memory-plan",
                   "For micro, write no offline memory plan; a file for Vela needs this",
                   [this] { plansMemory = false; }),
        switchFlag("--sparsify", "Store pruned weights as sparse blocks where that is smaller",
                   [this] { sparsifies = true; }),
        switchFlag("--no-xnnpack", "Choose no form for XNNPACK's sake, and verify without it",
                   [this] { usesXnnpack = false; }),
        switchFlag("--weights-first",
                   "Write wide dense layers in a form that only XNNPACK runs fast",
                   [this] { putsWeightsFirst = true; }),
        switchFlag("--fuse-rnn", "Write LSTMs as LiteRT's fused operator",
                   [this] { fusesRnns = true; }),
        switchFlag("--allow-custom-ops",
                   "Write TensorFlow ops that have no builtin form as custom operators",
                   [this] { allow(Fallback::Custom); }),
        switchFlag("--allow-flex",
                   "Write such ops as Flex operators, which need TensorFlow's kernels at run time",
                   [this] { allow(Fallback::Flex); })};
  }

  void adaptTo(StringRef output) override {
    writesFirmware = !headerBeside(output).empty();
    if (writesFirmware && !isPlatformGiven)
      platform = Platform::Micro;
  }

  void check(const Request &request) const override {
    const bool isChosen = request.target == kName;
    if (writesFirmware && (!isChosen || platform != Platform::Micro))
      misuse("a C++ file is written for TensorFlow Lite Micro, so it goes with no other --target "
             "or --to");
    if (oldest && (!isChosen || platform == Platform::Micro))
      misuse(
          "--min-runtime applies only to .tflite output, and not to Micro, which has no releases");
    if (hasPerTensorDense && (!isChosen || !request.quantizes))
      misuse("--per-tensor-dense needs --quantize or --recipe, and .tflite output");
    if ((mostUnrolled || !plansMemory) && platform != Platform::Micro)
      misuse(cat(mostUnrolled ? "--max-unroll" : "--no-memory-plan", " needs --target micro"));
    if ((fusesRnns || !usesXnnpack) && !isChosen)
      misuse(cat(fusesRnns ? "--fuse-rnn" : "--no-xnnpack", " applies only to .tflite output"));
    // The GPU delegate and the sparse kernels need the weights of a product in its second operand.
    if (putsWeightsFirst &&
        (!isChosen || !usesXnnpack || platform != Platform::LiteRt || sparsifies))
      misuse("--weights-first is for a .tflite that XNNPACK runs, so it goes with none of --to, "
             "--target, --no-xnnpack and --sparsify");
    if (sparsifies && (!isChosen || platform == Platform::Micro))
      misuse("--sparsify applies only to .tflite output, and not to --target micro");
    // Text may yet become a .tflite.
    if (!isChosen && request.target != "mlir" &&
        (platform != Platform::LiteRt || fallback != Fallback::Refuse))
      misuse("--target, --allow-custom-ops and --allow-flex are for .tflite output");
    if (fusesRnns && request.quantizes && platform != Platform::Micro)
      misuse("--fuse-rnn writes a float operator, so it does not go with quantization; --target "
             "micro writes the integer one");
    if (platform == Platform::Micro && request.usesHybridOps)
      misuse(
          "TensorFlow Lite Micro takes only --quantize int8, int16x8, or auto with --integer-only");
  }

  /// Micro has no dynamic sizes, and runs one sample at a time.
  [[nodiscard]] bool needsFixedBatch() const override { return platform == Platform::Micro; }
  [[nodiscard]] nn::TargetRules quantizerRules() const override {
    nn::TargetRules rules = legalizerRules();
    if (runsOnXnnpack())
      rules.isDelegated = staysOnXnnpack;
    if (hasPerTensorDense)
      rules.perTensorDense = DTypeSet::all();
    if (platform == Platform::Micro)
      rules.prepareRecurrence = [most = mostUnrolled.value_or(kMostUnrolled)](ModuleOp module) {
        adoptLstms(module);
        nn::fuseLstms(module);
        nn::unrollLoops(module, most);
      };
    return rules;
  }

  [[nodiscard]] nn::Passes passes(bool all) const override {
    nn::Passes passes;
    if (all || fusesRnns)
      passes.push_back(
          {"nn-fuse-rnns", "Make LiteRT's fused operator of each plain LSTM", fuseRnns});
    if (all || putsWeightsFirst)
      passes.push_back({"nn-put-weights-first", "Turn the products of wide transformers around",
                        nn::putWeightsFirst});
    if (all || platform == Platform::Micro)
      passes.push_back({"nn-share-subgraphs", "Let signatures that do the same be one subgraph",
                        [](ModuleOp module) {
                          shareSubgraphs(module);
                          // The bodies of a file's composites have constants of their own.
                          restoreWholeOps(module);
                          shareSubgraphs(module);
                        }});
    if (all || platform == Platform::LiteRt)
      passes.push_back({"nn-tile-loops",
                        "Let long loops hold few rows of their sequences at a time",
                        nn::tileLoops});
    passes.push_back({"nn-legalize-litert", "Rewrite what LiteRT's builtins do not take",
                      [this](ModuleOp module) {
                        restoreWholeOps(module);
                        keepUnknownOps(module, fallback);
                        nn::legalize(module, legalizerRules());
                      }});
    if (all || platform != Platform::Micro)
      passes.push_back({"nn-add-gpu-barriers",
                        "Keep apart the ops that the GPU would merge wrongly", addGpuBarriers});
    passes.push_back({"nn-schedule", "Order ops for a low peak of memory", nn::schedule});
    passes.push_back({"nn-to-tfl", "Turn a legal module into the tfl dialect", exportModule});
    if (all || sparsifies)
      passes.push_back({"tfl-sparsify", "Store pruned weights as sparse blocks", sparsifyOrWarn});
    return passes;
  }

  [[nodiscard]] Written write(ModuleOp module, const Output &output) const override {
    const std::vector<nn::Blocker> outside = operatorsOutside(
        platform, module,
        {.takesStoredSizes = platform == Platform::Gpu,
         .takesCustomOps = platform == Platform::Micro && fallback != Fallback::Refuse});
    if (platform == Platform::Micro)
      nn::refuseIfBlocked(outside);
    if (oldest)
      nn::refuseIfBlocked(operatorsAfter(*oldest, module));
    auto writeModel = [&](uint64_t offset) {
      writeFile(module, output.file, offset, output.progress);
    };
    if (output.name.ends_with(kBundleExtension)) {
      const std::vector<Section> others = carriedSections(module);
      LATHE_REQUIRE(!others.empty(), "only a language model's folder or a bundle can become a ",
                    kBundleExtension, " file");
      writeBundle(output.file, others, writeModel);
    } else {
      writeModel(0);
    }
    auto written = [&] { return decoderIn(mapFile(output.file.draftPath())); };
    Requirements requirements{minRuntimeOf(module)};
    if (platform == Platform::Micro) {
      const bool plans = plansMemory && !output.name.ends_with(kBundleExtension);
      // The second file is the longer one, so nothing is left of the first.
      if (const std::string plan = plans ? offlinePlanFor(module.getContext(), written()) : "";
          !plan.empty()) {
        setMetadata(module, kOfflinePlan, plan);
        writeModel(0);
      }
      requirements.arena = arenaOf(module.getContext(), written());
    }
    return {countOperators(written()), describeFallbacks(outside),
            runsOnXnnpack() ? std::optional(delegationOf(module)) : std::nullopt, requirements};
  }

  [[nodiscard]] Requirements requirementsOf(MLIRContext *context,
                                            const Bytes &file) const override {
    const mlir::OwningOpRef<ModuleOp> graph = graphOf(context, file);
    const bool suitsMicro =
        operatorsOutside(Platform::Micro, *graph, {.takesStoredSizes = true}).empty();
    return {minRuntimeOf(*graph), suitsMicro ? arenaOf(context, decoderIn(file)) : std::nullopt};
  }

  [[nodiscard]] mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context,
                                                     const Bytes &file) const override {
    return nn::importModule(*graphOf(context, file), findLowering, {});
  }

  [[nodiscard]] mlir::OwningOpRef<ModuleOp> graphOf(MLIRContext *context,
                                                    const Bytes &file) const override {
    return readFile(context, decoderIn(file));
  }

  [[nodiscard]] Shown show(Operation *op) const override {
    if (op->getName().getDialectNamespace() != "tfl")
      return Target::show(op);
    return {op->getName().stripDialect().upper(),
            llvm::is_contained<StringRef>(
                {kNoValue, kVariable, kSparse, "tfl.dequantize", "tfl.densify"},
                op->getName().getStringRef())};
  }

  [[nodiscard]] std::unique_ptr<Runner> runner(const Bytes &file, StringRef choice) const override {
    return choice.empty() && platform == Platform::Micro
               ? nullptr
               : runnerFor(decoderIn(file), choice, usesXnnpack);
  }

private:
  [[nodiscard]] bool runsOnXnnpack() const { return usesXnnpack && platform == Platform::LiteRt; }

  [[nodiscard]] nn::TargetRules legalizerRules() const {
    nn::TargetRules rules = rulesFor(platform);
    if (oldest)
      restrictTo(*oldest, rules);
    return rules;
  }

  void allow(Fallback wanted) {
    if (fallback != Fallback::Refuse && fallback != wanted)
      misuse("--allow-flex excludes --allow-custom-ops");
    fallback = wanted;
  }

  Platform platform = Platform::LiteRt;
  Fallback fallback = Fallback::Refuse;
  bool sparsifies = false;
  bool usesXnnpack = true;
  bool putsWeightsFirst = false;
  bool fusesRnns = false;
  bool isPlatformGiven = false;
  bool writesFirmware = false;
  bool hasPerTensorDense = false;
  bool plansMemory = true;
  std::optional<int64_t> mostUnrolled;
  std::optional<Release> oldest;
};

void readModel(MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
               LoadedModel &model) {
  const mlir::OwningOpRef<ModuleOp> edge = readFile(context, file.content);
  model.operators = countOperators(file.content);
  model.target = kName;
  if (selection.inputs.empty() && selection.outputs.empty() && !selection.isWeight)
    model.file = file.content;
  model.module = nn::importModule(*edge, findLowering, selection);
  carryMetadata(*edge, *model.module);
}

} // namespace

Reader reader() {
  return {"TFLite", [](const ModelFile &file) { return isTFLite(file.content.view); }, readModel};
}

Reader bundleReader() {
  return {"LiteRT-LM bundle", [](const ModelFile &file) { return isBundle(file.content.view); },
          [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
             LoadedModel &model) {
            const std::vector<Section> sections = readBundle(file.content);
            for (const Section &section : sections)
              model.parts.emplace_back(section.describe(), section.content.view.size());
            readModel(context, {file.path, decoderIn(file.content)}, selection, model);
            carrySections(*model.module, sections);
          }};
}

std::unique_ptr<Target> target() { return std::make_unique<LiteRtTarget>(); }

} // namespace lathe::tfl
