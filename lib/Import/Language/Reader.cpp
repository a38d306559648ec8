#include "Import/Importer.h"
#include "Import/Language/Decoder.h"
#include "Import/Language/Language.h"
#include "Import/Language/Tokenizer.h"

namespace lathe::lm {
namespace {

/// Each token is scored against the whole cache, so a longer one makes every answer slower.
constexpr int64_t kUsualContext = 2048;
constexpr int64_t kUsualPrefill = 128;
constexpr int64_t kScoredTokens = 128;

/// Buffers that older checkpoints hold, and the copy of a tied head.
bool isRedundant(StringRef tensor) {
  return tensor.ends_with(".inv_freq") || tensor.ends_with(".attn.bias") ||
         tensor.ends_with(".masked_bias") || tensor == "lm_head.weight";
}

std::vector<Step> stepsFor(const Architecture &architecture, const nn::Selection &selection) {
  const int64_t most = std::min({architecture.mostTokens, architecture.rotaries[0].mostTokens,
                                 architecture.rotaries[1].mostTokens});
  const int64_t context =
      selection.contextLength ? selection.contextLength : std::min(most, kUsualContext);
  LATHE_REQUIRE(context > 1 && context <= most, "--context-length can be from 2 to ", most,
                " for it, not ", context);
  std::set<int64_t> sizes(selection.prefillSizes.begin(), selection.prefillSizes.end());
  if (sizes.empty())
    sizes.insert(std::min(kUsualPrefill, context / 2));
  LATHE_REQUIRE(*sizes.rbegin() <= context, "--prefill-sizes cannot be over the context length, ",
                context);
  std::vector<Step> steps;
  for (const int64_t size : sizes)
    steps.push_back({cat(kPrefill, size), size, context, false});
  steps.push_back({kDecode.str(), 1, context, true});
  if (selection.scoresText && selection.signatures.empty())
    steps.push_back({kScore.str(), std::min(kScoredTokens, context), 0, true});
  return steps;
}

void read(MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
          LoadedModel &model) {
  const std::filesystem::path folder = std::filesystem::path(file.path).parent_path();
  LATHE_REQUIRE(
      selection.inputs.empty() && selection.outputs.empty() && selection.inputShapes.empty(),
      "a language model is not cut or reshaped; see --context-length and --prefill-sizes");
  Settings config(parseObject(file.content.view));
  const Architecture architecture = architectureOf(config);
  const std::vector<Step> steps = stepsFor(architecture, selection);
  Checkpoint weights(context, folder);
  model.module = ModuleOp::create(mlir::UnknownLoc::get(context));
  for (const Step &step : steps)
    addSignature(*model.module, architecture, weights, step);
  std::vector<std::string> unused = weights.unread();
  llvm::erase_if(unused, isRedundant);
  LATHE_REQUIRE(unused.empty(), "the config has no place for the tensors ", quoteAll(unused, 3));
  if (!selection.signatures.empty())
    model.module =
        nn::importModule(*model.module, [](Operation *) { return nn::Lowering(); }, selection);
  model.bytes += weights.bytes;
  model.chat = chatIn(folder, config);
  model.chat->contextLength = steps[0].context;
}

} // namespace

Reader reader() {
  return {"language model",
          [](const ModelFile &file) {
            return std::filesystem::path(file.path).filename() == kConfigFile.str();
          },
          read};
}

} // namespace lathe::lm
