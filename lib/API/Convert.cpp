#include "lathe/Convert.h"

#include "API/Conversion.h"
#include "Pipeline/Options.h"
#include "Report/Json.h"
#include "Support/Parallel.h"

namespace lathe::api {

v1::ConvertReport runConversion(const ConvertOptions &job, Flags flags,
                                const v1::Options &options) {
  const auto start = std::chrono::steady_clock::now();
  unsigned threads = 0;
  flags.push_back(countFlag("--threads", "", [&](int64_t n) { threads = n; }, 1, kMaxThreads));
  setFlags(flags, options);
  const ThreadLimit limit(threads);
  const ConvertReport report = convert(job);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  return {report.verification.verified, cat(json::Value(reportAsJson(report, time.count())))};
}

} // namespace lathe::api

namespace lathe::v1 {

Result<ConvertReport> convert(const std::string &model, const std::string &output,
                              const Options &options) {
  return api::guarded([&] {
    ConvertOptions job{.model = model, .output = output};
    return api::runConversion(job, flagsOf(job), options);
  });
}

} // namespace lathe::v1
