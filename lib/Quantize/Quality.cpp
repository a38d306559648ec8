#include "Quantize/Quality.h"

#include "NN/Execute/Executor.h"
#include "NN/IR/Quantization.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Quantization can keep a loop from ever meeting its condition.
constexpr std::chrono::seconds kLoopTimeLimit(100);

ExecutorOptions optionsFor(size_t runs) {
  return {.keepsWeights = runs > 2, .repeatsRandom = true, .loopTimeLimit = kLoopTimeLimit};
}

} // namespace

double Quality::sqnr() const {
  double worst = Closeness::kPerfect;
  for (const OutputQuality &output : outputs)
    worst = std::min(worst, output.closeness.sqnr().value_or(worst));
  return worst;
}

std::string Budget::missedBy(const Quality &quality) const {
  LATHE_REQUIRE(!minSqnr || llvm::any_of(quality.outputs,
                                         [](const OutputQuality &o) {
                                           return o.closeness.sqnr().has_value();
                                         }),
                "--min-sqnr needs a float output; use --max-accuracy-drop");
  LATHE_REQUIRE(!maxAccuracyDrop || quality.accuracy,
                "--max-accuracy-drop needs --eval data with an array 'labels', which holds a class "
                "for each row of an output");
  for (const OutputQuality &output : quality.outputs)
    if (const std::optional<double> sqnr = output.closeness.sqnr();
        minSqnr && sqnr == quality.sqnr() && *sqnr < *minSqnr)
      return cat("the output ", quote(output.name), " has an SQNR of ", brief(*sqnr),
                 " dB, under --min-sqnr ", brief(*minSqnr));
  if (maxAccuracyDrop && *quality.floatAccuracy - *quality.accuracy > *maxAccuracyDrop + 1e-9)
    return cat("accuracy falls from ", brief(*quality.floatAccuracy), "% to ",
               brief(*quality.accuracy), "%, by more than --max-accuracy-drop ",
               brief(*maxAccuracyDrop));
  return "";
}

Meter::Meter(ModuleOp reference, Samples given) : samples(std::move(given)) {
  Executor executor(reference, optionsFor(samples.size()));
  for (const auto &load : samples) {
    const Sample sample = load();
    expected.push_back(within("the model fails on " + sample.name, [&] {
      FuncOp function = signatureOf(reference, sample.signature);
      Tensors outputs = executor.run(function, sample.inputs);
      for (auto [tensor, type] : llvm::zip(outputs, function.getResultTypes()))
        tensor = asReals(tensor, type);
      return outputs;
    }));
    labels.push_back(sample.labels);
  }
}

Quality Meter::measure(ModuleOp quantized, size_t most) const {
  const size_t count = std::min(most, samples.size());
  Quality quality{static_cast<int64_t>(count)};
  Executor executor(quantized, optionsFor(count));
  std::map<std::string, size_t> firstOutputs;
  std::vector<Tensors> results;
  for (size_t i = 0; i < count; ++i) {
    const Sample sample = samples[i]();
    FuncOp function = signatureOf(quantized, sample.signature);
    const auto [first, isNew] = firstOutputs.try_emplace(sample.signature, quality.outputs.size());
    if (isNew)
      for (const Port &port : outputsOf(function))
        quality.outputs.push_back({sample.signature, port.name});
    Tensors outputs = within("the quantized model fails on " + sample.name, [&] {
      return executor.run(function, inputsFor(function, sample.inputs));
    });
    for (auto [k, tensor, type] : llvm::enumerate(outputs, function.getResultTypes())) {
      tensor = asReals(tensor, type);
      quality.outputs[first->second + k].closeness.add(tensor, expected[i][k]);
    }
    results.push_back(labels[i] ? outputs : Tensors());
  }
  score(quality, results);
  return quality;
}

/// The labels are held against the output that the float model gets most of them right with.
void Meter::score(Quality &quality, ArrayRef<Tensors> results) const {
  auto accuracyOf = [&](ArrayRef<Tensors> runs, size_t output,
                        double threshold) -> std::optional<double> {
    double correct = 0;
    double total = 0;
    for (auto [outputs, classes] : llvm::zip(runs.take_front(results.size()), labels)) {
      if (!classes)
        continue;
      const auto count = output < outputs.size() ? countCorrect(outputs[output], classes, threshold)
                                                 : std::nullopt;
      if (!count)
        return std::nullopt;
      correct += static_cast<double>(*count);
      total += static_cast<double>(classes.size());
    }
    return total > 0 ? std::optional(100 * correct / total) : std::nullopt;
  };
  for (size_t output = 0; output < quality.outputs.size(); ++output)
    // A single score may be a probability or a logit.
    for (const double threshold : {0.5, 0.0})
      if (const std::optional<double> found = accuracyOf(expected, output, threshold);
          found > quality.floatAccuracy) {
        quality.floatAccuracy = found;
        quality.accuracy = accuracyOf(results, output, threshold).value_or(0);
      }
}

Tensors inputsFor(FuncOp function, Tensors inputs) {
  for (auto [tensor, type] : llvm::zip(inputs, function.getArgumentTypes()))
    if (isQuantized(type) && isFloat(tensor.dtype()))
      tensor = kernels::quantize(tensor, quantizationOf(type));
  return inputs;
}

Tensor asReals(const Tensor &tensor, Type type) {
  return isQuantized(type) ? kernels::dequantize(tensor, quantizationOf(type)) : tensor;
}

} // namespace lathe::quant
