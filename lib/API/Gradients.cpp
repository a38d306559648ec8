#include "lathe/Gradients.h"

#include "API/Conversion.h"
#include "Pipeline/CheckGradients.h"
#include "Pipeline/Options.h"

namespace lathe::v1 {

Result<ConvertReport> addGradients(const std::string &model, const std::string &output,
                                   const std::vector<std::string> &of,
                                   const std::vector<std::string> &wrt, const Options &options) {
  return api::guarded([&] {
    ConvertOptions job{.model = model, .output = output, .derivation = {true, of, wrt}};
    return api::runConversion(job, writingFlags(job), options);
  });
}

Result<GradientCheck> checkGradients(const std::string &model, const std::vector<std::string> &of,
                                     const std::vector<std::string> &wrt,
                                     const NamedTensors &inputs, const Options &options) {
  return api::guarded([&] {
    nn::Selection selection;
    api::setFlags(flagsOf(selection), options);
    std::vector<lathe::NamedTensors> points(inputs.empty() ? 0 : 1);
    for (const auto &[name, tensor] : inputs) {
      if (!tensor)
        misuse(cat("the input ", quote(name), " is no tensor"));
      points[0].push_back({name, api::fromPublic(tensor)});
    }
    const autodiff::WorstEntry worst =
        lathe::checkGradients(model, selection, {true, of, wrt}, points);
    return GradientCheck{worst.passed(), worst.compared, worst.total,    worst.output, worst.input,
                         worst.row,      worst.column,   worst.analytic, worst.numeric};
  });
}

} // namespace lathe::v1
