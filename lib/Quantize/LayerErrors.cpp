#include "Quantize/LayerErrors.h"

#include "NN/Execute/Executor.h"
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
  llvm::DenseMap<Value, Closeness> closeness;
  for (auto [old, made] : llvm::zip(floats, twins)) {
    // Clipping what makes no difference is no error.
    auto relevant = [needed = quantizer.ranges->neededOf(old)](std::vector<double> values) {
      for (double &x : values)
        x = std::clamp<double>(x, needed.low, needed.high);
      return Tensor::ofDoubles(DType::F32, {std::ssize(values), 1}, values);
    };
    if (!wanted.at(old).empty())
      closeness[old].add(relevant(got.at(made)), relevant(wanted.at(old)));
  }

  std::vector<LayerError> errors;
  for (const auto &[op, outcome] : quantized.outcomes) {
    LayerError &error = errors.emplace_back(layerOf(op).str(), describe(op), outcome,
                                            weightCountOf(op, Mode::WeightInt8));
    if (op->getNumResults() == 0 || !closeness.contains(op->getResult(0)))
      continue;
    const Closeness &result = closeness.at(op->getResult(0));
    error.sqnr = result.sqnr();
    error.addedNoise = result.noiseShare();
    for (const Value operand : op->getOperands())
      error.addedNoise =
          std::min(error.addedNoise, result.noiseShare() - closeness.lookup(operand).noiseShare());
    countInto(error, wanted.at(op->getResult(0)));
  }
  return errors;
}

} // namespace lathe::quant
