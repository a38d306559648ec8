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

/// Corners, from centres and sizes that are relative to the anchors'.
Tensor decodeBoxes(const Tensor &encodings, const Tensor &anchors, ArrayRef<float> scales) {
  Tensor boxes(DType::F32, anchors.shape());
  for (int64_t i = 0; i < anchors.dim(0); ++i) {
    const float *code = encodings.data<float>() + i * encodings.dim(2);
    const float *anchor = anchors.data<float>() + 4 * i;
    float *box = boxes.mutableData<float>() + 4 * i;
    for (const int axis : {0, 1}) {
      const double size = anchor[axis + 2];
      const auto centre =
          static_cast<float>(double{code[axis]} / scales[axis] * size + anchor[axis]);
      const auto half =
          static_cast<float>(std::exp(double{code[axis + 2]} / scales[axis + 2]) * size / 2);
      box[axis] = centre - half;
      box[axis + 2] = centre + half;
    }
  }
  return boxes;
}

/// Unlike nonMaxSuppression, it keeps a score or an overlap that equals its threshold.
Shape survivorsOf(const Tensor &boxes, function_ref<float(int64_t)> scoreOf, int64_t limit,
                  const Detection &settings) {
  Tensor scores(DType::F32, boxes.dim(0));
  for (int64_t i = 0; i < scores.size(); ++i)
    scores.mutableData<float>()[i] = scoreOf(i);
  const Tensors kept =
      nonMaxSuppression(boxes, scores,
                        {limit, std::nextafter(settings.overlapThreshold, INFINITY),
                         std::nextafter(settings.scoreThreshold, -INFINITY), 0});
  return kept[0].part(0, kept[2].toInts()).toInts();
}

} // namespace

Tensors detect(const Tensor &encodings, const Tensor &scores, const Tensor &anchors,
               const Detection &settings) {
  const Tensor boxes = decodeBoxes(encodings, anchors, settings.scales);
  auto scoreOf = [&](int64_t box, int64_t label) {
    return scores.data<float>()[(box + 1) * scores.dim(2) - settings.classes + label];
  };
  const int64_t rows = settings.limit * settings.classesPerBox;
  Tensors results{Tensor::zeros(DType::F32, {1, rows, 4}), Tensor::zeros(DType::F32, {1, rows}),
                  Tensor::zeros(DType::F32, {1, rows}), Tensor::zeros(DType::F32, 1)};
  auto write = [&](int64_t row, int64_t box, int64_t label) {
    std::copy_n(boxes.data<float>() + 4 * box, 4, results[0].mutableData<float>() + 4 * row);
    results[1].mutableData<float>()[row] = static_cast<float>(label);
    results[2].mutableData<float>()[row] = scoreOf(box, label);
  };
  int64_t count = 0;
  if (settings.perClass) {
    std::vector<std::pair<int64_t, int64_t>> found;
    for (int64_t label = 0; label < settings.classes; ++label)
      for (const int64_t box : survivorsOf(
               boxes, [&](int64_t i) { return scoreOf(i, label); },
               std::min(*settings.perClass, settings.limit), settings))
        found.emplace_back(box, label);
    // Among equal scores, the earlier class goes first.
    std::ranges::sort(found, {}, [&](const auto &one) {
      return std::tuple(-scoreOf(one.first, one.second), one.second, one.first);
    });
    for (const auto &[box, label] : ArrayRef(found).take_front(settings.limit))
      write(count++, box, label);
  } else {
    const Shape labels = iota(0, settings.classes);
    auto bestScoreOf = [&](int64_t box) {
      return scoreOf(box, std::ranges::max(labels, {}, [&](int64_t l) { return scoreOf(box, l); }));
    };
    for (const int64_t box : survivorsOf(boxes, bestScoreOf, settings.limit, settings)) {
      Shape ranked = labels;
      // NaN has no place in an order.
      std::ranges::sort(ranked, {}, [&](int64_t l) {
        return std::pair(-std::fmax(scoreOf(box, l), -INFINITY), l);
      });
      for (int64_t i = 0; i < std::min(settings.classesPerBox, settings.classes); ++i)
        write(count * settings.classesPerBox + i, box, ranked[i]);
      ++count;
    }
  }
  *results[3].mutableData<float>() = static_cast<float>(count);
  return results;
}

Tensors nonMaxSuppression(const Tensor &boxes, const Tensor &scores, const Suppression &settings) {
  Tensor positions = Tensor::zeros(DType::I32, settings.limit);
  Tensor keptScores = Tensor::zeros(DType::F32, settings.limit);
  std::vector<std::pair<float, int32_t>> candidates;
  for (int32_t i = 0; i < scores.size(); ++i)
    candidates.emplace_back(scores.data<float>()[i], i);
  auto isLow = [&](const auto &c) { return !(c.first > settings.scoreThreshold); };
  std::erase_if(candidates, isLow);
  // Even with repeats, no more are kept than there are candidates.
  const int64_t limit = std::min<int64_t>(settings.limit, std::ssize(candidates));
  int64_t count = 0;
  for (; count < limit; ++count) {
    std::erase_if(candidates, isLow);
    if (candidates.empty())
      break;
    const auto [bestScore, best] = *llvm::max_element(candidates, llvm::less_first());
    positions.mutableData<int32_t>()[count] = best;
    keptScores.mutableData<float>()[count] = bestScore;
    for (auto &[score, position] : candidates) {
      const float overlap = intersectionOverUnion(boxes.data<float>() + int64_t{4} * best,
                                                  boxes.data<float>() + int64_t{4} * position);
      if ((position == best && !settings.repeatsEmpty) || overlap >= settings.overlapThreshold)
        score = NAN;
      else if (settings.sigma > 0)
        score *= std::exp(-0.5F / settings.sigma * overlap * overlap);
    }
  }
  return {positions, keptScores, Tensor::ofInts(DType::I32, {}, count)};
}

} // namespace lathe::kernels
