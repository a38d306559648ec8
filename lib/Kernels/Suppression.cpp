#include "Kernels/Suppression.h"

namespace lathe::kernels {
namespace {

/// A box is two opposite corners, in either order.
float intersectionOverUnion(const float *a, const float *b) {
  float areaA = 1;
  float areaB = 1;
  float shared = 1;
  for (const int axis : {0, 1}) {
    const auto [lowA, highA] = std::minmax(a[axis], a[axis + 2]);
    const auto [lowB, highB] = std::minmax(b[axis], b[axis + 2]);
    areaA *= highA - lowA;
    areaB *= highB - lowB;
    shared *= std::max(0.0F, std::min(highA, highB) - std::max(lowA, lowB));
  }
  return areaA <= 0 || areaB <= 0 ? 0 : shared / (areaA + areaB - shared);
}

} // namespace

Tensors nonMaxSuppression(const Tensor &boxes, const Tensor &scores, const Suppression &settings) {
  Tensor positions = Tensor::zeros(DType::I32, settings.limit);
  Tensor keptScores = Tensor::zeros(DType::F32, settings.limit);
  std::vector<std::pair<float, int32_t>> candidates;
  for (int32_t i = 0; i < scores.size(); ++i)
    candidates.emplace_back(scores.data<float>()[i], i);
  int64_t count = 0;
  for (; count < settings.limit; ++count) {
    std::erase_if(candidates, [&](const auto &c) { return !(c.first > settings.scoreThreshold); });
    if (candidates.empty())
      break;
    const auto [bestScore, best] = *llvm::max_element(candidates, llvm::less_first());
    positions.mutableData<int32_t>()[count] = best;
    keptScores.mutableData<float>()[count] = bestScore;
    for (auto &[score, position] : candidates) {
      const float overlap = intersectionOverUnion(boxes.data<float>() + int64_t{4} * best,
                                                  boxes.data<float>() + int64_t{4} * position);
      if (position == best || overlap >= settings.overlapThreshold)
        score = NAN;
      else if (settings.sigma > 0)
        score *= std::exp(-0.5F / settings.sigma * overlap * overlap);
    }
  }
  return {positions, keptScores, Tensor::ofInts(DType::I32, {}, count)};
}

} // namespace lathe::kernels
