#include "lathe/Convert.h"

#include "API/Bridge.h"
#include "Driver/Json.h"
#include "Driver/Options.h"
#include "Support/Parallel.h"

namespace lathe::v1 {

Result<ConvertReport> convert(const std::string &model, const std::string &output,
                              const Options &options) {
  return api::guarded([&] {
    const auto start = std::chrono::steady_clock::now();
    ConvertOptions job{.model = model, .output = output};
    unsigned threads = 0;
    Flags flags = flagsOf(job);
    flags.push_back(countFlag("--threads", "", [&](int64_t n) { threads = n; }, 1, kMaxThreads));
    api::setFlags(flags, options);
    const ThreadLimit limit(threads);
    const lathe::ConvertReport report = lathe::convert(job);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return ConvertReport{report.verification.verified,
                         cat(json::Value(reportAsJson(job, report, time.count())))};
  });
}

} // namespace lathe::v1
