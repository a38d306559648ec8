#include "Quantize/Calibrate.h"

#include "Dialect/NN/IR/Module.h"
#include "Interpreter/Executor.h"
#include "Kernels/Window.h"
#include "Quantize/Graph.h"
#include "Quantize/Masks.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// The moments of a layer come from about this many of its input vectors.
constexpr int64_t kRowsWanted = 4096;

bool hasMoments(Operation *op) {
  return isDense(op) || (isa<ConvOp, DepthwiseConvOp>(op) && weightedLayer(op) &&
                         dimOf(op->getOperand(0), -1) == dimOf(op->getOperand(1), -1));
}

/// Adds `wanted` of the vectors that the layer multiplies, spread evenly but not in a pattern. The
/// channels of a depthwise convolution share their moments.
void addRows(Moments &moments, Operation *op, const Tensor &x, int64_t wanted) {
  const int64_t channels = x.dim(-1);
  std::optional<kernels::Window> window;
  llvm::TypeSwitch<Operation *>(op).Case<ConvOp, DepthwiseConvOp>([&](auto conv) {
    window.emplace(kernels::spatial(x.shape()), kernels::spatial(shapeOf(conv.getWeights())),
                   conv.getStrides(), conv.getDilations(), conv.getPadding());
  });
  const int64_t count = window ? x.dim(0) * window->outputCount() : x.size() / channels;
  const int64_t taken = isa<DepthwiseConvOp>(op) ? 1 : channels;
  wanted = std::min(wanted, count);
  std::minstd_rand jitter(moments.rowsAdded() + 1);
  for (int64_t i = 0; i < wanted; ++i) {
    const int64_t row = count * i / wanted + static_cast<int64_t>(jitter() % (count / wanted));
    const float *first = x.data<float>() + jitter() % (channels / taken);
    float *out = moments.addRow();
    auto copy = [&](int64_t tap, int64_t pixel) {
      std::copy_n(first + pixel * channels, taken, out + tap * taken);
    };
    if (window)
      window->forTaps(row, copy);
    else
      copy(0, row);
  }
}

void note(Extremes &extremes, const Summary &values, size_t sample) {
  if (values.low < extremes.range.low)
    std::tie(extremes.lowest, extremes.range.low) = std::pair(sample, values.low);
  if (values.high > extremes.range.high)
    std::tie(extremes.highest, extremes.range.high) = std::pair(sample, values.high);
}

class Calibrator {
public:
  Calibrator(ModuleOp module, const CalibrationOptions &options, size_t sampleCount)
      : module(module), options(options),
        rowsPerRun(std::max<int64_t>(8, (options.wantsFineMoments ? 3 : 1) * kRowsWanted /
                                            static_cast<int64_t>(sampleCount))) {
    for (const auto &[value, key] : keysOf(module)) {
      const bool byChannel = llvm::any_of(value.getUsers(), weightedLayer);
      const bool isScores = llvm::all_of(value.getUsers(), [](Operation *user) {
        return isa<SoftmaxOp>(user) && !cast<SoftmaxOp>(user).getLog();
      });
      if (byChannel || options.everyTensor)
        watches[value] = {&statistics[key], byChannel, isScores, isScores && isMasked(value)};
    }
  }

  Statistics run(const Samples &samples) {
    Executor executor(
        module, {.keepsWeights = samples.size() > 1 && canKeepWeights(module),
                 .repeatsRandom = true,
                 .before = [&](Operation *op, MutableArrayRef<Tensor> in) { observeLayer(op, in); },
                 .after = [&](Operation *op, Inputs out) { observe(op->getResults(), out); }});
    for (auto [i, load] : llvm::enumerate(samples)) {
      if (options.progress)
        options.progress(cat("calibrating on sample ", i + 1, " of ", samples.size()));
      const Sample sample = load();
      FuncOp function = signatureOf(module, sample.signature);
      observe(function.getArguments(), sample.inputs);
      for (const Value input : function.getArguments())
        if (const auto watch = watches.find(input); watch != watches.end())
          peaks[input].emplace_back(watch->second.current.peak(), sample.name);
      within("the model fails on " + sample.name, [&] { executor.run(function, sample.inputs); });
      for (auto &[value, watch] : watches) {
        if (options.extremes)
          note((*options.extremes)[value], watch.current, i);
        watch.total->addSample(std::exchange(watch.current, {}));
      }
    }
    if (options.moments)
      for (auto &[op, moments] : *options.moments)
        moments.flush();
    warnOfOutliers();
    return std::move(statistics);
  }

private:
  struct Watch {
    Spread *total;
    bool byChannel;
    bool isScores;
    bool isMasked;
    /// Of the sample that is running; a loop adds to it on each iteration.
    Summary current;
  };

  void observe(ValueRange values, Inputs tensors) {
    for (auto [value, tensor] : llvm::zip(values, tensors))
      if (const auto found = watches.find(value); found != watches.end()) {
        Watch &watch = found->second;
        watch.current.add(watch.isScores ? relevantScores(tensor, watch.isMasked) : tensor,
                          watch.byChannel);
      }
  }

  void observeLayer(Operation *op, Inputs in) {
    if (!options.moments || !hasMoments(op) || in[0].size() == 0)
      return;
    Moments &moments = options.moments
                           ->try_emplace(op, in[1].size() / Layer(op).channels(),
                                         options.wantsFineMoments && isDense(op))
                           .first->second;
    if (moments.rows < 4 * kRowsWanted)
      addRows(moments, op, in[0], rowsPerRun);
  }

  void warnOfOutliers() {
    for (const auto &[input, found] : peaks) {
      const float usual = watches[input].total->usualPeak();
      const auto count = llvm::count_if(found, [&](const auto &one) { return one.first > usual; });
      if (count == 0)
        continue;
      auto argument = cast<mlir::BlockArgument>(input);
      const FuncOp function = cast<FuncOp>(argument.getOwner()->getParentOp());
      const auto &[peak, name] = *llvm::max_element(found);
      mlir::emitWarning(
          mlir::UnknownLoc::get(module.getContext()),
          cat("in ", name, " the input ", quote(inputsOf(function)[argument.getArgNumber()].name),
              " reaches ", brief(peak), ", but all but ", counted(count, "sample"), " stay within ",
              brief(usual), "; the ranges cover it, so take it out if it is a fault of the data"));
    }
  }

  ModuleOp module;
  const CalibrationOptions &options;
  int64_t rowsPerRun;
  Statistics statistics;
  llvm::DenseMap<Value, Watch> watches;
  llvm::MapVector<Value, std::vector<std::pair<float, std::string>>> peaks;
};

} // namespace

Statistics calibrate(ModuleOp module, const Samples &samples, const CalibrationOptions &options) {
  return samples.empty() ? Statistics() : Calibrator(module, options, samples.size()).run(samples);
}

} // namespace lathe::quant
