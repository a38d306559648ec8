#include "Report/Json.h"

namespace lathe {
namespace {

json::Object layerAsJson(const quant::LayerError &layer) {
  json::Object object{{"layer", asText(layer.layer)},
                      {"op", layer.op},
                      {"mode", quant::nameOf(layer.outcome.mode)}};
  if (layer.sqnr)
    object["sqnr_db"] = *layer.sqnr;
  if (layer.outcome.obstacle != quant::Outcome::Obstacle::None)
    object["because"] = quant::explain(layer.outcome.obstacle);
  return object;
}

json::Object outputAsJson(const quant::OutputQuality &output, const QuantizeReport &report) {
  const quant::Closeness &closeness = output.closeness;
  json::Array worst;
  for (const auto &[place, sqnr] : output.worstSamples(QuantizeReport::kWorstSamples))
    worst.push_back(
        json::Object{{"sample", asText(report.sampleNames.at(place))}, {"sqnr_db", sqnr}});
  json::Object object{
      {"signature", asText(output.signature)},
      {"name", asText(output.name)},
      {"sqnr_db", closeness.sqnr()},
      {"cosine", closeness.cosine()},
      {"top1_agreement", closeness.agreement()},
      {"kl_divergence", closeness.holdsClassScores() ? closeness.divergence() : std::nullopt},
      {"matched_boxes", output.matchedShare()},
      {"worst_samples", std::move(worst)},
      {"collapsed", quant::isJudged(output) && !quant::ruinOf(output).empty()}};
  if (const quant::Part part = closeness.weakest(); !part.name.empty())
    object["worst_part"] = json::Object{{"part", part.name}, {"sqnr_db", part.sqnr}};
  return object;
}

json::Object quantizationAsJson(const QuantizeReport &report) {
  json::Array leftFloat;
  for (const quant::LayerError &layer : report.layers)
    if (layer.outcome.obstacle != quant::Outcome::Obstacle::None)
      leftFloat.push_back(layerAsJson(layer));
  json::Object object{{"mode", report.wasSearched ? "auto" : quant::nameOf(report.recipe.mode)},
                      {"calibration_samples", report.calibrationSamples},
                      {"ops_by_mode", asJson(report.opsByMode())},
                      {"left_float", std::move(leftFloat)}};
  json::Array repaired;
  for (const quant::Rule &rule : report.repairs)
    repaired.push_back(json::Object{{"layer", rule.layer}, {"mode", quant::nameOf(rule.mode)}});
  object["repaired"] = std::move(repaired);
  if (!report.repairs.empty())
    object["repaired_because"] = asText(report.repairedBecause);
  if (!report.recipeFile.empty())
    object["recipe"] = asText(report.recipeFile);
  if (!report.quality)
    return object;
  json::Array outputs;
  for (const quant::OutputQuality &output : report.quality->outputs)
    outputs.push_back(outputAsJson(output, report));
  json::Array worst;
  for (const quant::LayerError &layer : report.worstLayers(5))
    worst.push_back(layerAsJson(layer));
  object["outputs"] = std::move(outputs);
  object["worst_layers"] = std::move(worst);
  object["measured_on"] = report.measuredOn;
  object["measured_samples"] = report.quality->samples;
  if (report.quality->accuracy) {
    object["accuracy"] = report.quality->accuracy->quantized;
    object["float_accuracy"] = report.quality->accuracy->source;
  }
  return object;
}

} // namespace

std::string asText(StringRef name) { return json::isUTF8(name) ? name.str() : json::fixUTF8(name); }

json::Array asJson(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, asText));
}

json::Object asJson(const Counts &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object[asText(name)] = count;
  return object;
}

json::Array asJson(ArrayRef<nn::Port> ports) {
  json::Array array;
  for (const auto &[name, type] : ports) {
    json::Object port{{"name", asText(name)}, {"dtype", nullptr}, {"shape", nullptr}};
    if (nn::findDType(type))
      port["dtype"] = nameOf(nn::dtypeOf(type));
    if (auto ranked = dyn_cast<mlir::RankedTensorType>(type))
      port["shape"] = json::Array(llvm::map_range(ranked.getShape(), [](int64_t size) {
        return size == kDynamic ? json::Value(nullptr) : json::Value(size);
      }));
    array.push_back(std::move(port));
  }
  return array;
}

void addRequirements(json::Object &object, const Requirements &requirements) {
  if (!requirements.minRuntime.empty())
    object["min_runtime_version"] = requirements.minRuntime;
  if (!requirements.arena)
    return;
  const Arena &arena = *requirements.arena;
  json::Array peak;
  for (const auto &[name, bytes] : arena.peak)
    peak.push_back(json::Object{{"name", asText(name)}, {"bytes", bytes}});
  object["arena_bytes"] = arena.bytes;
  object["arena_tensor_bytes"] = arena.tensorBytes;
  object["arena_peak"] = std::move(peak);
  object["offline_plan"] = arena.hasOfflinePlan;
}

json::Object verdictAsJson(const Verification &verification) {
  json::Object object{{"verified", verification.verified}, {"runs", verification.runs}};
  object["verified_with"] =
      verification.runner.empty() ? json::Value(nullptr) : verification.runner;
  if (verification.verified)
    object["max_error"] = verification.maxError;
  else
    object["not_verified_because"] = asText(verification.reason);
  return object;
}

json::Object reportAsJson(const ConvertReport &report, double seconds) {
  json::Object object = verdictAsJson(report.verification);
  object["output"] = asText(report.output);
  object["bytes"] = report.outputBytes;
  object["source_format"] = report.sourceFormat;
  object["source_bytes"] = report.sourceBytes;
  object["signatures"] = asJson(report.signatures);
  object["operators"] = asJson(report.operators);
  if (report.delegation) {
    object["partitions"] = report.delegation->partitions;
    object["outside_partitions"] = asJson(report.delegation->outside);
  }
  addRequirements(object, report.requirements);
  object["warnings"] = asJson(report.warnings);
  if (report.quantization)
    object["quantization"] = quantizationAsJson(*report.quantization);
  object["seconds"] = seconds;
  return object;
}

} // namespace lathe
