#include "Quantize/Numerics/Range.h"

#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>

namespace lathe::quant {
namespace {

/// Rounding errors cancel in the sums that follow. Clipping errors all pull one way, and hit the
/// strongest features, so they count for more.
constexpr double kClippingWeight = 4;

class ErrorModel {
public:
  ErrorModel(const Summary &values, Interval needed, const Function &then) {
    const float low = std::clamp(values.low, needed.low, needed.high);
    const float high = std::clamp(values.high, needed.low, needed.high);
    std::map<float, double> counts{{low, 0}, {high, 0}, {0, 0}};
    for (const auto &[bin, count] : values.bins)
      counts[std::clamp(centreOfBin(bin), low, high)] += count;
    for (const auto &[point, count] : counts) {
      points.push_back(point);
      weights.push_back(count);
      total += count;
    }
    auto apply = [&](double shift) {
      const auto moved = llvm::map_to_vector(points, [&](double x) { return x + shift; });
      return then ? then(Tensor::ofDoubles(DType::F32, std::ssize(moved), moved)).toDoubles()
                  : std::vector(moved.begin(), moved.end());
    };
    const double nudge = std::max(points.back() - points.front(), 1e-30) / 1024;
    images = apply(0);
    for (auto [point, image, nudged] : llvm::zip(points, images, apply(nudge)))
      gains.push_back(point == 0 ? 0 : std::pow((nudged - image) / nudge, 2));
  }

  /// For the range from points[first] to points[last].
  [[nodiscard]] double error(size_t first, size_t last) const {
    const double rounding = std::pow((points[last] - points[first]) / 255, 2) / 12;
    double sum = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      const double clipped = images[i] - images[std::clamp(i, first, last)];
      sum += weights[i] *
             (i < first || i > last ? kClippingWeight * clipped * clipped : gains[i] * rounding);
    }
    return sum / std::max(total, 1.0);
  }

  [[nodiscard]] Interval best() const {
    const size_t zero = placeOf(0);
    size_t first = 0;
    size_t last = points.size() - 1;
    double least = error(first, last);
    auto consider = [&](size_t from, size_t to) {
      if (const double found = error(from, to); found < least)
        std::tie(first, last, least) = std::tuple(from, to, found);
    };
    constexpr double kNarrowest = 1.0 / 32;
    for (int round = 0; round < 2; ++round) {
      for (size_t to = points.size() - 1; to > zero && points[to] > kNarrowest * points.back();
           --to)
        consider(first, to);
      for (size_t from = 0; from < zero && points[from] < kNarrowest * points[0]; ++from)
        consider(from, last);
    }
    return {static_cast<float>(points[first]), static_cast<float>(points[last])};
  }

private:
  [[nodiscard]] size_t placeOf(double point) const {
    return llvm::lower_bound(points, point) - points.begin();
  }

  /// Ascending, with 0 among them.
  std::vector<double> points;
  std::vector<double> weights, images, gains;
  double total = 0;
};

} // namespace

Interval leastErrorRange(const Summary &values, Interval needed, const Function &then) {
  return ErrorModel(values, needed, then).best();
}

double errorOver(const Summary &values, Interval range) {
  const double rounding = std::pow((double{range.high} - range.low) / 255, 2) / 12;
  double sum = 0;
  double total = 0;
  for (const auto &[bin, count] : values.bins) {
    const float x = std::clamp(centreOfBin(bin), values.low, values.high);
    const double clipped = x - std::clamp(x, range.low, range.high);
    sum += count * (kClippingWeight * clipped * clipped + (x == 0 ? 0 : rounding));
    total += count;
  }
  return total > 0 ? sum / total : rounding;
}

Quantization spanning(Interval range, DType storage) {
  // A tensor of zeros needs a scale too, and one that products of scales do not underflow with.
  constexpr double kLeastScale = 1e-12;
  const double low = std::min(range.low, 0.0F);
  const double high = std::max(range.high, 0.0F);
  if (storage == DType::I16)
    return {storage,
            INT16_MIN,
            INT16_MAX,
            {},
            {static_cast<float>(std::max(std::max(-low, high) / INT16_MAX, kLeastScale))},
            {0}};
  // Pixels scaled to [-1, 1] would all fall on ties, and so get the largest error there is.
  const bool isSymmetric = std::abs(high + low) < 1e-4 * high;
  const double scale = std::max((high - low) / (isSymmetric ? 254 : 255), kLeastScale);
  return {storage,
          INT8_MIN,
          INT8_MAX,
          {},
          {static_cast<float>(scale)},
          {INT8_MIN + std::lround(-low / scale)}};
}

Interval rangeOf(const Quantization &q) {
  return {static_cast<float>(q.low - q.zeroPoint()) * q.scale(),
          static_cast<float>(q.high - q.zeroPoint()) * q.scale()};
}

} // namespace lathe::quant
