#include "Pipeline/Texts.h"

#include "Data/Passages.h"
#include "Target/LiteRT/Bundle/LiteRtLm.h"
#include "llvm/Support/JSON.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

/// More changes little, and takes minutes.
constexpr size_t kMostCalibrationSamples = 64;
constexpr size_t kMostJudgedSamples = 32;

void addText(std::string &all, const fs::path &path) {
  std::error_code problem;
  if (!fs::is_directory(path, problem)) {
    const std::string text = asUtf8(mapFile(path).view);
    LATHE_REQUIRE(!StringRef(text).contains('\0'), quote(path.native()),
                  " is no text file, which a language model takes");
    all += (llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text)) + "\n\n";
    return;
  }
  for (const fs::path &entry : std::set<fs::path>(fs::directory_iterator(path, problem), {}))
    if (!entry.filename().native().starts_with('.'))
      addText(all, entry);
}

/// Of a long text, pieces from all over it.
std::string textAt(ArrayRef<std::string> paths) {
  constexpr size_t kPieces = 128;
  constexpr size_t kPieceBytes = 4096;
  std::string all;
  for (const std::string &path : paths)
    addText(all, path);
  LATHE_REQUIRE(paths.empty() || !StringRef(all).trim().empty(), quoteAll(paths), " holds no text");
  if (all.size() <= kPieces * kPieceBytes)
    return all;
  std::string pieces;
  for (size_t i = 0; i < kPieces; ++i)
    pieces += all.substr(all.size() / kPieces * i, kPieceBytes) + "\n";
  return llvm::json::isUTF8(pieces) ? pieces : llvm::json::fixUTF8(pieces);
}

class Cutter {
public:
  Cutter(FuncOp score, const Chat &chat)
      : signature(score.getName()), length(nn::dimOf(score.getArgument(0), 1)),
        start(chat.startToken) {}

  /// A text that is too short begins again. Each token's label is the next.
  [[nodiscard]] std::function<Sample()> window(Dims tokens, size_t first, const std::string &name,
                                               Trust trust = Trust::Full) const {
    Shape own(start.has_value(), start.value_or(0));
    while (std::ssize(own) <= length)
      own.push_back(tokens[first++ % tokens.size()]);
    return [sample = Sample{signature,
                            {Tensor::ofInts(DType::I32, {1, length}, Dims(own).drop_back())},
                            Tensor::ofInts(DType::I64, {1, length}, Dims(own).drop_front()),
                            name,
                            trust}] { return sample; };
  }

  [[nodiscard]] Samples windows(Dims tokens, size_t most, StringRef source) const {
    const size_t whole = std::max<size_t>(1, tokens.size() / length);
    Samples samples;
    for (size_t i = 0; i < std::min(whole, most); ++i) {
      const size_t first = whole * i / std::min(whole, most) * length;
      samples.push_back(window(tokens, first, cat("the text from token ", first, " of ", source)));
    }
    return samples;
  }

  [[nodiscard]] std::function<Sample()> seeded(int64_t vocabulary) const {
    std::minstd_rand random(1);
    Shape tokens(length + 1);
    std::ranges::generate(tokens, [&] { return static_cast<int64_t>(random()) % vocabulary; });
    return window(tokens, 0, "seeded tokens", Trust::None);
  }

private:
  std::string signature;
  int64_t length;
  std::optional<int64_t> start;
};

/// Each exchange as a chat would hold it, and then the two given texts.
std::vector<Shape> tokenizeAll(const tfl::LiteRtLm &runtime, const Chat &chat, bool framesQuestions,
                               ArrayRef<std::string> given) {
  const size_t count = builtInExchanges().size();
  std::vector<std::string> texts(2 * count);
  for (auto [i, exchange] : llvm::enumerate(builtInExchanges())) {
    texts[i] = cat(exchange.question, framesQuestions ? "" : "\n");
    texts[count + i] = exchange.answer;
  }
  llvm::append_range(texts, given);
  std::vector<Shape> tokens = runtime.tokenize(chat, texts, framesQuestions ? count : 0);
  for (size_t i = 0; i < count; ++i)
    tokens[count + i].insert(tokens[count + i].begin(), tokens[i].begin(), tokens[i].end());
  tokens.erase(tokens.begin(), tokens.begin() + static_cast<std::ptrdiff_t>(count));
  return tokens;
}

} // namespace

TextSamples textSamplesFor(FuncOp score, const Chat &chat, bool isBundled,
                           const QuantizeOptions &options, quant::Recipe *recipe) {
  if (recipe && recipe->hasIntegerActivations())
    misuse("a language model takes --quantize dynamic, dynamic-int4, or a mode for weights alone");
  if (options.calibration.source || options.eval.source)
    misuse("a language model takes the paths of text files as its data");
  const std::array given{textAt(options.calibration.paths), textAt(options.eval.paths)};
  const Cutter cutter(score, chat);
  const int64_t vocabulary = nn::specOf(score.getResultTypes()[0]).dim(-1);
  const std::optional<tfl::LiteRtLm> runtime = tfl::LiteRtLm::find();
  std::vector<Shape> tokens;
  std::string obstacle =
      chat.tokenizer.view.empty() ? "its folder has no tokenizer.json"
      : runtime                   ? ""
                : "LiteRT-LM's tokenizer was not found; run 'pip install litert-lm-api'";
  if (obstacle.empty())
    tokens = tokenizeAll(*runtime, chat, isBundled, given);
  for (auto [i, own] : llvm::enumerate(tokens))
    if (own.empty() ? i + 2 < tokens.size() || !given[i + 2 - tokens.size()].empty()
                    : *llvm::max_element(own) >= vocabulary)
      obstacle = "its tokenizer does not suit its vocabulary";
  if (!obstacle.empty()) {
    LATHE_REQUIRE(given[0].empty() && given[1].empty(), "it cannot be given text, as ", obstacle);
    if (recipe)
      mlir::emitWarning(mlir::UnknownLoc::get(score.getContext()),
                        "its quality was not judged on text, as " + obstacle);
    return {{}, {cutter.seeded(vocabulary)}, "seeded tokens"};
  }

  TextSamples texts{{}, {}, given[1].empty() ? "built-in text" : "--eval"};
  const ArrayRef<Shape> builtIn = ArrayRef(tokens).drop_back(2);
  texts.judges = given[1].empty() ? cutter.windows(builtIn.back(), 1, "the built-in text")
                                  : cutter.windows(tokens.back(), kMostJudgedSamples, "--eval");
  if (!given[0].empty())
    texts.calibration =
        cutter.windows(tokens[builtIn.size()], kMostCalibrationSamples, "--calibration");
  if (!recipe || (recipe->mode == quant::Mode::Fp16 && recipe->rules.empty()))
    return texts;
  // 8 bits need only the channels' sizes, which one passage shows.
  const bool needsLittle = given[0].empty() && !recipe->usesFourBits();
  if (needsLittle && options.recipeFile.empty())
    recipe->methods.compensateRounding = recipe->methods.correctBias = false;
  for (const Shape &passage : builtIn.drop_back().take_front(needsLittle ? 1 : SIZE_MAX))
    texts.calibration.push_back(cutter.window(passage, 0, "the built-in text"));
  return texts;
}

} // namespace lathe
