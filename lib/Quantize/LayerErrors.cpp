#include "Quantize/LayerErrors.h"

#include "Interpreter/Executor.h"
#include "Quantize/Graph.h"
#include "Quantize/Quality.h"
#include "Quantize/WeightOps.h"

namespace lathe::quant {
namespace {

using namespace nn;

constexpr int64_t kMostKept = 8192;
constexpr int64_t kBins = 32;

/// Some elements of each tensor, from the same places in both graphs.
using Excerpts = llvm::DenseMap<Value, std::vector<double>>;

void keep(std::vector<double> &kept, const Tensor &tensor, Type type) {
  if (std::ssize(kept) >= kMostKept || !isNumeric(tensor.dtype()) || isComplex(tensor.dtype()))
    return;
  const int64_t count = std::min(tensor.size(), kMostKept);
  const size_t width = sizeOf(tensor.dtype());
  Tensor part(tensor.dtype(), count);
  std::minstd_rand jitter(1);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t place =
        tensor.size() * i / count + static_cast<int64_t>(jitter() % (tensor.size() / count));
    std::copy_n(tensor.data<char>() + place * width, width, part.mutableData<char>() + i * width);
  }
  llvm::append_range(kept, asReals(part, type).toDoubles());
}

Excerpts runKeeping(ModuleOp module, const Samples &samples, ArrayRef<Value> wanted) {
  Excerpts excerpts;
  for (const Value value : wanted)
    excerpts[value];
  Executor executor(module, {.repeatsRandom = true, .after = [&](Operation *op, Inputs out) {
                               for (auto [value, tensor] : llvm::zip(op->getResults(), out))
                                 if (const auto found = excerpts.find(value);
                                     found != excerpts.end())
                                   keep(found->second, tensor, value.getType());
                             }});
  for (const auto &load : samples) {
    const Sample sample = load();
    FuncOp function = signatureOf(module, sample.signature);
    executor.run(function, inputsFor(function, sample.inputs));
  }
  return excerpts;
}

/// Clipping what lies outside `needed` makes no difference, and is no error.
Energy compare(std::vector<double> got, ArrayRef<double> wanted, Interval needed) {
  got.resize(wanted.size());
  Energy energy;
  for (auto [actual, reference] : llvm::zip(got, wanted)) {
    const double x = std::clamp<double>(reference, needed.low, needed.high);
    const double error = std::clamp<double>(actual, needed.low, needed.high) - x;
    if (std::isfinite(x))
      energy +=
          {x * x, std::pow(std::isfinite(error) ? error : std::numeric_limits<float>::max(), 2)};
  }
  return energy;
}

void countInto(LayerError &error, std::vector<double> values) {
  llvm::erase_if(values, [](double x) { return !std::isfinite(x); });
  if (values.empty())
    return;
  const auto [low, high] = std::ranges::minmax(values);
  error.range = {static_cast<float>(low), static_cast<float>(high)};
  error.histogram.resize(kBins);
  for (const double x : values)
    ++error.histogram[high > low ? std::min(kBins - 1,
                                            static_cast<int64_t>((x - low) / (high - low) * kBins))
                                 : 0];
}

} // namespace

std::vector<LayerError> layerErrors(const Quantizer &quantizer, const Quantized &quantized,
                                    const Samples &samples) {
  SmallVector<Value> floats;
  SmallVector<Value> twins;
  for (const auto &[old, made] : quantized.counterparts)
    if (isFloat32(old)) {
      floats.push_back(old);
      twins.push_back(made);
    }
  const Excerpts wanted = runKeeping(quantizer.prepared, samples, floats);
  const Excerpts got = runKeeping(*quantized.module, samples, twins);
  llvm::DenseMap<Value, Energy> energies;
  for (auto [old, made] : llvm::zip(floats, twins))
    if (!wanted.at(old).empty())
      energies[old] = compare(got.at(made), wanted.at(old), quantizer.ranges->neededOf(old));

  std::vector<LayerError> errors;
  for (const auto &[op, outcome] : quantized.outcomes) {
    LayerError &error = errors.emplace_back(layerOf(op).str(), describe(op), outcome,
                                            weightCountOf(op, Mode::WeightInt8));
    if (op->getNumResults() == 0 || !energies.contains(op->getResult(0)))
      continue;
    const Energy &result = energies.at(op->getResult(0));
    error.sqnr = result.decibels();
    error.addedNoise = result.noiseShare();
    for (const Value operand : op->getOperands())
      error.addedNoise =
          std::min(error.addedNoise, result.noiseShare() - energies.lookup(operand).noiseShare());
    countInto(error, wanted.at(op->getResult(0)));
  }
  return errors;
}

} // namespace lathe::quant
