#include "Pipeline/Remedies.h"

namespace lathe {
namespace {

using namespace quant;

struct Remedy {
  std::string flags;
  Recipe recipe;
};

void addIntegerRemedies(std::vector<Remedy> &remedies, const Recipe &asked) {
  auto withPorts = [&](DType input, DType output) {
    Recipe recipe = asked;
    recipe.inputType = asked.inputType == DType::F32 ? DType::F32 : input;
    recipe.outputType = asked.outputType == DType::F32 ? DType::F32 : output;
    return recipe;
  };
  const bool hasInput = asked.inputType != DType::F32;
  const bool hasOutput = asked.outputType != DType::F32;
  for (const DType type : {DType::I16, DType::F32}) {
    const StringRef name = type == DType::I16 ? "int16" : "float";
    if (hasOutput && asked.outputType != type)
      remedies.push_back({cat("--output-type ", name), withPorts(asked.inputType, type)});
    if (hasInput && asked.inputType != type)
      remedies.push_back({cat("--input-type ", name), withPorts(type, asked.outputType)});
    if (hasInput && hasOutput && asked.inputType != type && asked.outputType != type)
      remedies.push_back(
          {cat("--input-type ", name, " --output-type ", name), withPorts(type, type)});
  }
  if (!asked.integerOnly)
    return;
  remedies.push_back({"leaving out --integer-only", asked});
  remedies.back().recipe.integerOnly = false;
  if (asked.hasIntegerPorts()) {
    remedies.push_back({"leaving out --integer-only and the integer inputs and outputs",
                        withPorts(DType::F32, DType::F32)});
    remedies.back().recipe.integerOnly = false;
  }
}

std::vector<Remedy> remediesFor(const Recipe &asked, bool isFromFile) {
  std::vector<Remedy> remedies;
  Recipe plain = asked;
  plain.rules.clear();
  if (isFromFile && plain.mode != Mode::Float)
    remedies.push_back(
        {cat("--quantize ", nameOf(plain.mode), " in the place of --recipe"), plain});
  if (plain.hasIntegerActivations())
    addIntegerRemedies(remedies, plain);
  if (plain.mode == Mode::WeightInt4 && plain.blockSize != 32) {
    remedies.push_back({"--block-size 32", plain});
    remedies.back().recipe.blockSize = 32;
  }
  if (plain.mode == Mode::DynamicInt4)
    remedies.push_back(
        {"--quantize dynamic", {.mode = Mode::Dynamic, .minElements = plain.minElements}});
  for (const Mode mode : {Mode::WeightInt8, Mode::Fp16})
    if (plain.mode != mode && plain.mode != Mode::Fp16)
      remedies.push_back(
          {"--quantize " + nameOf(mode), {.mode = mode, .minElements = plain.minElements}});
  return remedies;
}

} // namespace

const OutputQuality *weakestOf(const Quality &quality) {
  auto rank = [](const OutputQuality &output) {
    return std::pair(ruinOf(output).empty(), output.closeness.weakest().sqnr);
  };
  const OutputQuality *weakest = nullptr;
  for (const OutputQuality &output : quality.outputs)
    if (needsRepair(output) && (!weakest || rank(output) < rank(*weakest)))
      weakest = &output;
  return weakest;
}

std::string describeFlaw(const OutputQuality &output) {
  const Part part = output.closeness.weakest();
  return part.sqnr < kFloor
             ? cat(describe(output, part), " has an SQNR of ", brief(part.sqnr), " dB")
             : cat("in ", describe(output, {}), ", ", ruinOf(output));
}

std::string remedyFor(Repairer &repairer, const Recipe &recipe, bool isFromFile) {
  for (const Remedy &remedy : remediesFor(recipe, isFromFile))
    if (repairer.mends(remedy.recipe))
      return remedy.flags + " mends it";
  return "no other mode mends it, so leave this model in float";
}

} // namespace lathe
