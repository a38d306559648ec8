#include "Driver/Verify/Roundings.h"

#include "Kernels/Movement.h"
#include "NN/IR/Ops.h"
#include "NN/IR/Quantization.h"
#include "NN/IR/QuantizedOps.h"

namespace lathe {
namespace {

using namespace nn;

constexpr size_t kRecordedBytes = size_t{1} << 30;

bool isNarrow(const Tensor &tensor) {
  return isInteger(tensor.dtype()) && sizeOf(tensor.dtype()) <= 2;
}

bool rounds(Operation *op) {
  if (isa<QuantizedOp>(op))
    return !onlyMovesElements(FloatTwin(op).op) || describe(op) == "quantized concat";
  return isa<QuantizeOp>(op) || (isa<CastOp>(op) && isFloat(dtypeOf(op->getOperand(0))));
}

/// The sum of the differences, unless rounding cannot explain them. An error in a zero point would
/// move nearly all elements the same way, and so is not explained.
std::optional<int64_t> stepsBetween(const Tensor &a, const Tensor &b) {
  // LiteRT cuts the multipliers of 16-bit products to 16 bits.
  const int64_t most = sizeOf(a.dtype()) == 1 ? 1 : 2;
  int64_t total = 0;
  int64_t drift = 0;
  bool isNear = true;
  visitNumeric(a.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>)
      for (int64_t i = 0; i < a.size() && isNear; ++i) {
        const int64_t step =
            static_cast<int64_t>(a.data<T>()[i]) - static_cast<int64_t>(b.data<T>()[i]);
        isNear = std::abs(step) <= most;
        total += std::abs(step);
        drift += step;
      }
  });
  return isNear && std::abs(drift) <= most * (a.size() / 2 + 1) ? std::optional(total)
                                                                : std::nullopt;
}

/// `twin` in each layout that gives it `shape`.
Tensors layoutsOf(const Tensor &twin, Dims shape) {
  Tensors layouts{twin.reshaped(shape)};
  Shape order = iota(0, twin.rank());
  while (twin.rank() <= 4 && std::ranges::next_permutation(order).found)
    if (permute(twin.shape(), order) == shape)
      layouts.push_back(kernels::transpose(twin, order));
  return layouts;
}

} // namespace

ExecutorOptions followingRoundings(ModuleOp reference, ModuleOp candidate, Replay replay,
                                   ExecutorOptions options) {
  bool hasQuantized = false;
  for (ModuleOp module : {reference, candidate})
    module.walk([&](Operation *op) { hasQuantized |= isa<QuantizeOp, QuantizedOp>(op); });
  if (!hasQuantized)
    return options;
  std::map<std::pair<DType, int64_t>, std::vector<Tensor>> recorded;
  size_t bytes = 0;
  ExecutorOptions recording = options;
  recording.before = nullptr;
  recording.after = [&](Operation *op, Inputs results) {
    for (const Tensor &result : results)
      if (isNarrow(result) && !isConstant(op) && (bytes += result.raw().size()) < kRecordedBytes)
        recorded[{result.dtype(), result.size()}].push_back(result);
  };
  replay(recording);
  options.after = [recorded = std::move(recorded)](Operation *op, Inputs results) {
    if (results.size() != 1 || !isNarrow(results[0]) || !rounds(op))
      return;
    Tensor own = results[0];
    const auto twins = recorded.find({own.dtype(), own.size()});
    if (twins == recorded.end())
      return;
    Tensor closest = own;
    int64_t fewest = INT64_MAX;
    for (const Tensor &twin : twins->second)
      for (const Tensor &other : layoutsOf(twin, own.shape()))
        if (const std::optional<int64_t> steps = stepsBetween(own, other);
            steps && *steps < fewest) {
          fewest = *steps;
          closest = other;
        }
    // Nothing has read the result yet.
    std::memmove(own.mutableData<char>(), closest.data<char>(), own.raw().size());
  };
  return options;
}

} // namespace lathe
