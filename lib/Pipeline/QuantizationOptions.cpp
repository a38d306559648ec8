#include "Pipeline/Quantization.h"
#include "Quantize/Search.h"

namespace lathe {
namespace {

using quant::Mode;

/// With a budget but no --eval, every fourth sample judges.
constexpr int64_t kHoldOutEvery = 4;

Flag modeFlag(QuantizeOptions &options) {
  std::vector<std::string> names = quant::modeNames();
  names[static_cast<size_t>(Mode::Float)] = "auto";
  return choiceFlag("--quantize",
                    "How to quantize; auto searches for the smallest model within a budget", names,
                    [&options](size_t index) {
                      options.mode = static_cast<Mode>(index);
                      options.searches = options.mode == Mode::Float;
                    });
}

Flag typeFlag(StringRef name, StringRef help, std::optional<DType> &type) {
  return choiceFlag(name, help, quant::ioTypeNames(),
                    [&type](size_t index) { type = quant::ioTypeAt(index); });
}

void checkUnused(const QuantizeOptions &options) {
  for (const auto &[isGiven, flag] :
       {std::pair(!options.calibration.empty(), "--calibration"),
        {!options.eval.empty(), "--eval"},
        {options.budget.minSqnr.has_value(), "--min-sqnr"},
        {options.budget.minCosine.has_value(), "--min-cosine"},
        {options.budget.minTop1.has_value(), "--min-top1"},
        {options.budget.maxKl.has_value(), "--max-kl"},
        {options.budget.maxAccuracyDrop.has_value(), "--max-accuracy-drop"},
        {options.ioType.value_or(DType::F32) != DType::F32, "--io-type"},
        {options.inputType.value_or(DType::F32) != DType::F32, "--input-type"},
        {options.outputType.value_or(DType::F32) != DType::F32, "--output-type"},
        {options.integerOnly, "--integer-only"},
        {options.blockSize.has_value(), "--block-size"},
        {options.minElements.has_value(), "--min-elements"},
        {!options.recipeToWrite.empty(), "--write-recipe"}})
    if (isGiven)
      misuse(cat(flag, " needs --quantize or --recipe"));
}

void check(const QuantizeOptions &options, const quant::Recipe &recipe) {
  if (options.searches && !options.budget)
    misuse("--quantize auto needs a budget: --min-sqnr, --min-cosine, --min-top1, --max-kl or "
           "--max-accuracy-drop");
  if (options.budget.minCosine > 1)
    misuse("--min-cosine takes a number up to 1");
  if (options.budget.minTop1 > 1)
    misuse("--min-top1 takes a share up to 1, or a percentage up to 100");
  if (options.budget.maxAccuracyDrop && options.eval.empty())
    misuse("--max-accuracy-drop needs labelled samples: give --eval");
  if (options.searches && !options.recipeFile.empty())
    misuse("--quantize auto finds a recipe, and --recipe replays one; give one of them");
  if (!recipe.hasIntegerActivations() && (recipe.integerOnly || recipe.hasIntegerPorts()))
    misuse(cat(recipe.integerOnly ? "--integer-only" : "--io-type",
               " needs --quantize int8, int16x8, or auto with --integer-only"));
  if (options.blockSize && !recipe.usesFourBits())
    misuse("--block-size needs --quantize weight-int4, dynamic-int4 or auto");
  if (recipe.blockSize % 32 != 0)
    misuse(cat("LiteRT needs a block size that is a multiple of 32, not ", recipe.blockSize));
}

} // namespace

Flags flagsOf(CalibrationData &data) {
  Flags flags{listFlag("--calibration", "DATA",
                       "Typical inputs: an .npz or .csv file, a folder of arrays, images or sound, "
                       "or statistics; may repeat",
                       data.paths)};
  llvm::append_range(flags, flagsOf(data.images));
  return flags;
}

Flags flagsOf(QuantizeOptions &options) {
  Flags flags{
      modeFlag(options),
      typeFlag("--io-type", "The dtype of float inputs and outputs (default: float)",
               options.ioType),
      typeFlag("--input-type", "The same for inputs alone", options.inputType),
      typeFlag("--output-type", "The same for outputs alone", options.outputType),
      switchFlag("--integer-only", "Fail if an op would compute on floats",
                 [&options] { options.integerOnly = true; }),
      countFlag("--min-elements", "Smaller weights stay float in the weight modes (default: 1024)",
                [&options](int64_t count) { options.minElements = count; }),
      countFlag("--block-size",
                "How many 4-bit weights share a scale (default: 32, or in weight-int4 a channel)",
                [&options](int64_t count) { options.blockSize = count; }),
      numberFlag(
          "--min-sqnr", "DB",
          "A budget: the least signal-to-noise ratio of any output; 0 takes any model",
          [&options](double least) { options.budget.minSqnr = least; }, -kInfinity),
      numberFlag(
          "--min-cosine", "C", "A budget: the least mean cosine between an output's vectors",
          [&options](double least) { options.budget.minCosine = least; }, -1),
      numberFlag(
          "--min-top1", "SHARE", "A budget: how often the top class must stay, as 0.99 or 99",
          [&options](double least) { options.budget.minTop1 = least > 1 ? least / 100 : least; }),
      numberFlag("--max-kl", "NATS", "A budget: the largest mean KL divergence of class scores",
                 [&options](double most) { options.budget.maxKl = most; }),
      numberFlag("--max-accuracy-drop", "POINTS", "A budget: the most accuracy to lose on --eval",
                 [&options](double most) { options.budget.maxAccuracyDrop = most; }),
      listFlag("--eval", "DATA", "Samples to judge on, perhaps with 'labels'; may repeat",
               options.eval.paths),
      textFlag("--recipe", "FILE", "Quantize as this JSON file says", options.recipeFile),
      textFlag("--write-recipe", "FILE",
               "Where to write the recipe (default for auto: OUT.recipe.json)",
               options.recipeToWrite)};
  llvm::append_range(flags, flagsOf(options.calibration));
  return flags;
}

std::optional<quant::Recipe> recipeOf(const QuantizeOptions &options) {
  if (!options.mode && options.recipeFile.empty()) {
    checkUnused(options);
    return std::nullopt;
  }
  quant::Recipe recipe;
  if (!options.recipeFile.empty()) {
    const Bytes text = mapFile(options.recipeFile);
    recipe = within("the recipe " + quote(options.recipeFile),
                    [&] { return quant::parseRecipe(text.view); });
  }
  recipe.integerOnly |= options.integerOnly;
  recipe.mode = options.searches ? quant::cheapestMode(recipe.integerOnly)
                                 : options.mode.value_or(recipe.mode);
  recipe.minElements = options.minElements.value_or(recipe.minElements);
  recipe.blockSize = options.blockSize.value_or(recipe.blockSize);
  recipe.inputType = options.inputType.value_or(options.ioType.value_or(recipe.inputType));
  recipe.outputType = options.outputType.value_or(options.ioType.value_or(recipe.outputType));
  if (options.budget.binds() && options.eval.empty() && recipe.holdOutEvery == 0)
    recipe.holdOutEvery = kHoldOutEvery;
  check(options, recipe);
  return recipe;
}

} // namespace lathe
