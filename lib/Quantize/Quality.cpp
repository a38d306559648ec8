#include "Quantize/Quality.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Interpreter/Executor.h"
#include "Quantize/Graph.h"
#include "Quantize/Numerics/Boxes.h"
#include "Support/Interrupt.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Quantization can keep a loop from ever meeting its condition.
constexpr std::chrono::seconds kLoopTimeLimit(100);
constexpr int64_t kKeptBytes = 16 << 20;

ExecutorOptions optionsFor(ModuleOp reference, size_t runs) {
  return {.keepsWeights = runs > 2 && canKeepWeights(reference),
          .repeatsRandom = true,
          .loopTimeLimit = kLoopTimeLimit};
}

Tensors runAsReals(Executor &executor, ModuleOp module, const Sample &sample) {
  FuncOp function = signatureOf(module, sample.signature);
  Tensors outputs = executor.run(function, inputsFor(function, sample.inputs));
  for (auto [tensor, type] : llvm::zip(outputs, function.getResultTypes()))
    tensor = asReals(tensor, type);
  return outputs;
}

/// Labels are held against the output that the float model gets most of them right with.
class Scorer {
public:
  void add(size_t firstOutput, const Tensors &got, const Tensors &wanted, const Tensor &labels) {
    for (size_t k = 0; labels && k < got.size(); ++k)
      // A single score may be a probability or a logit.
      for (const double threshold : {0.5, 0.0}) {
        Counts &own = counts[{firstOutput + k, threshold}];
        const std::optional<int64_t> right = countCorrect(wanted[k], labels, threshold);
        own.fits = own.fits && right;
        if (!own.fits)
          continue;
        own.source += static_cast<double>(*right);
        own.quantized += static_cast<double>(countCorrect(got[k], labels, threshold).value_or(0));
        own.total += static_cast<double>(labels.size());
        own.classes =
            std::max({own.classes, *llvm::max_element(labels.toDoubles()) + 1,
                      static_cast<double>(wanted[k].size()) / static_cast<double>(labels.size())});
      }
  }

  [[nodiscard]] std::optional<Accuracy> best() const {
    std::optional<Accuracy> best;
    for (const auto &[key, own] : counts)
      if (own.fits && (!best || 100 * own.source / own.total > best->source)) {
        const double guess = 1 / own.classes;
        const double luck = std::min(2 * std::sqrt(guess * (1 - guess) / own.total), 0.15);
        best = {100 * own.quantized / own.total, 100 * own.source / own.total,
                100 * (1.1 * guess + luck)};
      }
    return best;
  }

private:
  struct Counts {
    bool fits = true;
    double quantized = 0, source = 0, total = 0, classes = 2;
  };
  std::map<std::pair<size_t, double>, Counts> counts;
};

void addOutputs(Quality &quality, FuncOp function, const Sample &sample, size_t place) {
  for (auto [port, kind] : llvm::zip(outputsOf(function), kindsOf(function)))
    quality.outputs.push_back({sample.signature, port.name, kind,
                               Closeness({kind.mayBeLogits, kind.isRanked}), sample.trust, place});
}

void matchRanked(MutableArrayRef<OutputQuality> outputs, Tensors &got, Tensors &wanted) {
  SmallVector<size_t> places;
  Tensors ys;
  Tensors xs;
  for (auto [k, output] : llvm::enumerate(outputs))
    if (output.kind.isRanked) {
      places.push_back(k);
      ys.push_back(output.kind.isWhole ? got[k].cast(DType::I64) : got[k]);
      xs.push_back(output.kind.isWhole ? wanted[k].cast(DType::I64) : wanted[k]);
    }
  const bool hasBoxes =
      llvm::any_of(outputs, [](const OutputQuality &o) { return o.kind.mayBeBoxes; });
  const std::optional<Matching> matching = hasBoxes ? matchBoxes(ys, xs) : std::nullopt;
  for (auto [i, k] : llvm::enumerate(places)) {
    std::tie(got[k], wanted[k]) = std::pair(ys[i], xs[i]);
    outputs[k].followsBoxes |= matching && !matching->isPerBox[i];
  }
  if (matching) {
    outputs[places[matching->boxes]].matchedBoxes += matching->matched;
    outputs[places[matching->boxes]].boxes += matching->total;
  }
}

} // namespace

std::optional<double> OutputQuality::matchedShare() const {
  return boxes > 0 ? std::optional(static_cast<double>(matchedBoxes) / static_cast<double>(boxes))
                   : std::nullopt;
}

std::vector<std::pair<size_t, double>> OutputQuality::worstSamples(size_t most) const {
  std::vector<std::pair<size_t, double>> worst;
  for (auto [i, sample] : llvm::enumerate(closeness.bySample()))
    worst.emplace_back(firstSample + i, sample.decibels());
  std::ranges::sort(worst, llvm::less_second());
  worst.resize(std::min(most, worst.size()));
  return worst;
}

Evaluator Evaluator::only(std::vector<size_t> places) const {
  llvm::sort(places);
  places.erase(llvm::unique(places), places.end());
  Samples chosen;
  for (const size_t place : places)
    chosen.push_back(samples[place]);
  Evaluator evaluator(reference, chosen);
  evaluator.room = kKeptBytes;
  return evaluator;
}

Evaluator Evaluator::spread(size_t count, std::vector<size_t> also) const {
  count = std::min(count, samples.size());
  for (size_t i = 0; i < count; ++i)
    also.push_back(count == 1 ? 0 : i * (samples.size() - 1) / (count - 1));
  return only(std::move(also));
}

std::vector<Evaluator> Evaluator::folds(size_t count) const {
  llvm::MapVector<std::string, std::vector<size_t>, llvm::StringMap<unsigned>> bySignature;
  for (auto [i, load] : llvm::enumerate(samples))
    bySignature[load().signature].push_back(i);
  for (const auto &[signature, places] : bySignature)
    count = std::min(count, places.size());
  std::vector<Evaluator> parts;
  for (size_t part = 0; part < count; ++part) {
    std::vector<size_t> own;
    for (const auto &[signature, places] : bySignature)
      for (size_t i = places.size() * part / count; i < places.size() * (part + 1) / count; ++i)
        own.push_back(places[i]);
    parts.push_back(only(own));
  }
  return parts;
}

Quality Evaluator::measure(ModuleOp quantized) const {
  Quality quality{std::ssize(samples)};
  Executor source(reference, optionsFor(reference, samples.size()));
  Executor executor(quantized, optionsFor(reference, samples.size()));
  const bool knowsAll = kept.size() == samples.size();
  Scorer scorer;
  size_t first = 0;
  for (auto [i, load] : llvm::enumerate(samples)) {
    pollInterrupt();
    const Sample sample = load();
    if (quality.outputs.empty() || quality.outputs.back().signature != sample.signature) {
      first = quality.outputs.size();
      addOutputs(quality, signatureOf(reference, sample.signature), sample, i);
    }
    Tensors wanted = knowsAll ? kept[i] : within("the model fails on " + sample.name, [&] {
      return runAsReals(source, reference, sample);
    });
    if (!knowsAll) {
      for (const Tensor &tensor : wanted)
        room -= std::ssize(tensor.raw());
      room > 0 ? kept.push_back(wanted) : kept.clear();
    }
    Tensors got = within("the quantized model fails on " + sample.name,
                         [&] { return runAsReals(executor, quantized, sample); });
    scorer.add(first, got, wanted, sample.labels);
    const auto outputs = MutableArrayRef(quality.outputs).drop_front(first);
    matchRanked(outputs, got, wanted);
    for (auto [output, y, x] : llvm::zip(outputs, got, wanted))
      output.closeness.add(y, x);
  }
  quality.accuracy = scorer.best();
  return quality;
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
