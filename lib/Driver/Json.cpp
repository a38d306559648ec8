#include "Driver/Json.h"

namespace lathe {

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

json::Object verdictAsJson(const Verification &verification) {
  json::Object object{{"verified", verification.verified}, {"runs", verification.runs}};
  if (verification.verified)
    object["max_error"] = verification.maxError;
  else
    object["not_verified_because"] = asText(verification.reason);
  return object;
}

json::Object reportAsJson(const ConvertOptions &job, const ConvertReport &report, double seconds) {
  json::Object object = verdictAsJson(report.verification);
  object["output"] = asText(job.output);
  object["bytes"] = report.outputBytes;
  object["source_format"] = report.sourceFormat;
  object["source_bytes"] = report.sourceBytes;
  object["signatures"] = asJson(report.signatures);
  object["operators"] = asJson(report.operators);
  object["warnings"] = asJson(report.warnings);
  object["seconds"] = seconds;
  return object;
}

} // namespace lathe
