#include "Verify/Generation.h"

#include "Dialect/NN/IR/Module.h"
#include "Import/Language/Language.h"
#include "Kernels/Movement.h"
#include "Support/Memory.h"
#include "Verify/Noise.h"

namespace lathe {
namespace {

using namespace nn;
using Named = std::map<std::string, Tensor>;

constexpr std::chrono::seconds kTimeLimit(600);

double distance(const Tensor &a, const Tensor &b) {
  double sum = 0;
  for (auto [x, y] : llvm::zip(a.values<float>(), b.values<float>()))
    sum += std::pow(double{x} - y, 2);
  return std::sqrt(sum);
}

double normOf(const Tensor &x) { return distance(x, Tensor::zeros(DType::F32, x.shape())); }

Tensor along(const Tensor &x, int64_t axis, int64_t first, int64_t count) {
  Shape starts(x.rank(), 0);
  Shape sizes = x.shape();
  std::tie(starts[axis], sizes[axis]) = std::pair(first, count);
  return kernels::slice(x, starts, sizes);
}

[[noreturn]] void refuse(const std::string &problem) {
  throw Error("verification failed: " + problem, Error::Kind::Mismatch);
}

class GenerationCheck {
public:
  GenerationCheck(ModuleOp reference, ModuleOp candidate, uint64_t candidateBytes, Runner &runner,
                  const Tensor &text, const VerifyOptions &options)
      : reference(reference), candidate(candidate), runner(runner), text(text), options(options),
        executor(reference, {.keepsWeights = candidateBytes < memoryLimit() / 8,
                             .before =
                                 [this](Operation *op, MutableArrayRef<Tensor> operands) {
                                   if (noise)
                                     noise(op, operands);
                                 }}),
        wanted(score()) {}

  /// Gives the largest error of a logit.
  double check(FuncOp prefill) {
    // The prompt leaves room for padding, as most do.
    const int64_t room = dimOf(prefill.getArgument(0), 1);
    const int64_t count = std::max<int64_t>(1, std::min(room, text.size()) * 3 / 4);
    const Named caches = step(prefill, 0, count, {});
    const Named after = step(signatureOf(candidate, lm::kDecode), count, 1, caches);
    for (const auto &[name, before] : caches) {
      const int64_t axis = StringRef(name).starts_with(lm::kKeyCache) ? 2 : 3;
      if (along(after.at(name), axis, 0, count).raw() != along(before, axis, 0, count).raw() ||
          (along(after.at(name), axis, count, 1).raw() == along(before, axis, count, 1).raw() &&
           normOf(along(before, axis, count, 1)) > 0 && !isPaddingAt(count)))
        refuse(cat(quote(lm::kDecode), " does not add its token to ", quote(name)));
    }
    const Tensor &got = after.at(lm::kLogits.str());
    const Tensor row = along(wanted, 1, count, 1);
    const double error = distance(got, row);
    const double allowed = options.rtol.value_or(1e-3) * normOf(row) +
                           options.atol.value_or(1e-5) * std::sqrt(row.size());
    if (!(error <= allowed) && !(error <= allowed + kNoiseMargin * noiseAt(count)))
      refuse(cat(runner.runtime.empty() ? "" : cat("in ", runner.runtime, ", "),
                 quote(prefill.getName()), " and then ", quote(lm::kDecode),
                 " give logits that are ", brief(100 * error / normOf(row)),
                 "% off those of one pass over the same tokens"));
    return compare(got, row, {0, 0}).error;
  }

private:
  static constexpr double kNoiseMargin = 2;

  Tensor score() { return executor.run(signatureOf(reference, lm::kScore), text)[0]; }

  /// Whether the token there is the one that padding has, and so leaves the same keys.
  [[nodiscard]] bool isPaddingAt(int64_t place) const { return text.toInts()[place] == 0; }

  /// How far the logits move when each layer rounds its input another way. One position may be
  /// lucky, so the mean of all counts too.
  double noiseAt(int64_t place) {
    if (!noise) {
      noise = withDynamicRangeNoise().before;
      disturbed = score();
    }
    return std::max(distance(along(disturbed, 1, place, 1), along(wanted, 1, place, 1)),
                    distance(disturbed, wanted) / std::sqrt(text.size()));
  }

  /// Gives `count` tokens from `first` on to `function`. Missing caches are zeros.
  Named step(FuncOp function, int64_t first, int64_t count, const Named &caches) {
    Call call{function.getName().str()};
    std::map<Shape, Tensor> zeros;
    for (const auto &[name, type] : inputsOf(function)) {
      const Shape shape = *specOf(type).shape;
      if (name == lm::kTokens || name == lm::kPositions) {
        Shape numbers = name == lm::kTokens ? along(text, 1, first, count).toInts()
                                            : iota(first, first + count);
        numbers.resize(shape.back());
        call.inputs.push_back(Tensor::ofInts(DType::I32, shape, numbers));
      } else if (name == lm::kMask) {
        std::vector<double> mask(elementCount(shape), -0.7 * std::numeric_limits<float>::max());
        for (int64_t i = 0; i < count; ++i)
          std::fill_n(&mask[i * shape.back()], first + i + 1, 0);
        call.inputs.push_back(Tensor::ofDoubles(DType::F32, shape, mask));
      } else {
        if (caches.empty() && !zeros.contains(shape))
          zeros[shape] = Tensor::zeros(DType::F32, shape);
        call.inputs.push_back(caches.empty() ? zeros[shape] : caches.at(name));
      }
    }
    const RunResult run = runner.run(call, false, kTimeLimit);
    if (!run.failure.empty())
      refuse(run.failure);
    Named outputs;
    for (auto [port, tensor] : llvm::zip(outputsOf(function), run.outputs[0]))
      outputs[port.name] = tensor;
    return outputs;
  }

  ModuleOp reference;
  ModuleOp candidate;
  Runner &runner;
  const Tensor &text;
  const VerifyOptions &options;
  decltype(ExecutorOptions::before) noise;
  Executor executor;
  const Tensor wanted;
  Tensor disturbed;
};

} // namespace

Verification verifyGeneration(ModuleOp reference, const Candidate &candidate, const Tensor &text,
                              const VerifyOptions &options) {
  const auto runners = runnersFor(candidate, options.runner);
  GenerationCheck generation(reference, candidate.module, candidate.file.view.size(), *runners[0],
                             text, options);
  Verification outcome{
      .verified = true, .runner = runners[0]->name.str(), .runtime = runners[0]->runtime.str()};
  for (FuncOp function : signaturesOf(candidate.module))
    if (function.getName().starts_with(lm::kPrefill)) {
      outcome.maxError = std::max(outcome.maxError, generation.check(function));
      outcome.runs += 2;
    }
  return outcome;
}

} // namespace lathe
