#include "Verify/Roundings.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/Movement.h"
#include "Verify/Noise.h"

#include <list>

namespace lathe {
namespace {

using namespace nn;

bool isNarrow(const Tensor &tensor) {
  return isInteger(tensor.dtype()) && sizeOf(tensor.dtype()) <= 2;
}

bool rounds(Operation *op) {
  if (isa<QuantizedOp>(op))
    return !onlyMovesElements(FloatTwin(op).op) || isa<ConcatOp>(FloatTwin(op).op);
  return isa<QuantizeOp>(op) || (isa<CastOp>(op) && isFloat(dtypeOf(op->getOperand(0))));
}

/// The sum of the differences, unless rounding cannot explain them. An error in a zero point would
/// move nearly all elements the same way, and so is not explained.
std::optional<double> stepsBetween(const Tensor &a, const Tensor &b) {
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
  return isNear && std::abs(drift) <= most * (a.size() / 2 + 1)
             ? std::optional(static_cast<double>(total))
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

/// Takes out of `twins` the first that is least far from `own`, among those that have a distance.
/// Small tensors often agree by chance, so none may serve twice.
Tensor takeClosest(const Tensor &own, std::list<Tensor> &twins,
                   function_ref<std::optional<double>(const Tensor &)> distanceOf) {
  Tensor closest;
  auto taken = twins.end();
  double least = kInfinity;
  for (auto twin = twins.begin(); twin != twins.end() && least > 0; ++twin)
    for (const Tensor &other : layoutsOf(*twin, own.shape()))
      if (const std::optional<double> distance = distanceOf(other); distance && *distance < least)
        std::tie(least, closest, taken) = std::tuple(*distance, other, twin);
  if (closest)
    twins.erase(taken);
  return closest;
}

} // namespace

bool isQuantizedGraph(ModuleOp module) {
  bool hasQuantized = false;
  module.walk([&](Operation *op) { hasQuantized |= isa<QuantizeOp, QuantizedOp>(op); });
  return hasQuantized;
}

ExecutorOptions followingRoundings(Trace candidate, ExecutorOptions options, Tolerance tolerance) {
  constexpr double kNoiseMargin = 4;
  constexpr int64_t kMayAgreeByChance = 64;
  std::map<std::pair<DType, int64_t>, std::list<Tensor>> recorded;
  for (const Observation &seen : candidate)
    recorded[{seen.value.dtype(), seen.value.size()}].push_back(seen.value);
  const auto operands = std::make_shared<Tensors>();
  options.before = [operands, earlier = std::move(options.before)](Operation *op,
                                                                   MutableArrayRef<Tensor> given) {
    if (earlier)
      earlier(op, given);
    if (hasDynamicRange(op))
      operands->assign(given.begin(), given.end());
  };
  options.after = [recorded = std::move(recorded), operands, tolerance](Operation *op,
                                                                        Inputs results) mutable {
    if (results.size() != 1)
      return;
    Tensor own = results[0];
    const auto twins = recorded.find({own.dtype(), own.size()});
    if (twins == recorded.end())
      return;
    Tensor closest;
    if (hasDynamicRange(op)) {
      Tolerance wider = tolerance;
      wider.atol += kNoiseMargin * noiseOfDynamicRange(op, *operands, own);
      closest = takeClosest(own, twins->second, [&](const Tensor &other) {
        const Difference difference = compare(other, own, wider);
        return difference.problem.empty() ? std::optional(difference.error) : std::nullopt;
      });
    } else if (isNarrow(own) && rounds(op)) {
      closest = takeClosest(own, twins->second,
                            [&](const Tensor &other) { return stepsBetween(own, other); });
    } else if (isNarrow(own) && own.size() < kMayAgreeByChance) {
      takeClosest(own, twins->second, [&](const Tensor &other) {
        return other.raw() == own.raw() ? std::optional(0.0) : std::nullopt;
      });
    }
    // Nothing has read the result yet.
    if (closest)
      std::memmove(own.mutableData<char>(), closest.data<char>(), own.raw().size());
  };
  return options;
}

} // namespace lathe
