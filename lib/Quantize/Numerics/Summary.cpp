#include "Quantize/Numerics/Summary.h"

#include <cmath>

namespace lathe::quant {
namespace {

constexpr int kDroppedBits = 18;

Channels channelsOf(const float *values, int64_t rows, int64_t width) {
  Channels made{static_cast<double>(rows), std::vector(width, kInfinity),
                std::vector(width, -kInfinity), std::vector(width, 0.0), std::vector(width, 0.0)};
  float *__restrict lows = made.lows.data();
  float *__restrict highs = made.highs.data();
  double *__restrict sums = made.sums.data();
  double *__restrict squares = made.squares.data();
  for (int64_t row = 0; row < rows; ++row, values += width)
    for (int64_t i = 0; i < width; ++i) {
      lows[i] = std::min(lows[i], values[i]);
      highs[i] = std::max(highs[i], values[i]);
      sums[i] += values[i];
      squares[i] += double{values[i]} * values[i];
    }
  return made;
}

/// Nothing if a value is not finite.
std::optional<Interval> finiteRangeOf(ArrayRef<float> values) {
  // The bits of a float, with those of a negative one flipped, order as integers do.
  auto ordered = [](int32_t bits) { return bits ^ ((bits >> 31) & INT32_MAX); };
  int32_t least = INT32_MAX;
  int32_t most = INT32_MIN;
  for (const float value : values) {
    least = std::min(least, ordered(std::bit_cast<int32_t>(value)));
    most = std::max(most, ordered(std::bit_cast<int32_t>(value)));
  }
  const Interval range{std::bit_cast<float>(ordered(least)), std::bit_cast<float>(ordered(most))};
  return std::isfinite(range.low) && std::isfinite(range.high) ? std::optional(range)
                                                               : std::nullopt;
}

/// Of a large tensor, a part tells as much. The step is a prime that misses no channel.
size_t stepThrough(const Tensor &values) {
  for (const int64_t step : {13, 11, 5})
    if (values.size() / step >= 1 << 14 && values.dim(-1) % step != 0)
      return step;
  return 1;
}

} // namespace

double Channels::variance(size_t i) const {
  return std::max(0.0, squares[i] / rows - mean(i) * mean(i));
}

void Channels::merge(const Channels &other) {
  if (size() != other.size()) {
    if (other.rows > rows)
      *this = other;
    return;
  }
  rows += other.rows;
  for (size_t i = 0; i < size(); ++i) {
    lows[i] = std::min(lows[i], other.lows[i]);
    highs[i] = std::max(highs[i], other.highs[i]);
    sums[i] += other.sums[i];
    squares[i] += other.squares[i];
  }
}

void Summary::add(const Tensor &values, bool byChannel) {
  if (values.size() == 0)
    return;
  const ArrayRef<float> numbers = values.values<float>();
  const std::optional<Interval> range = finiteRangeOf(numbers);
  if (!range) {
    Tensor finite(DType::F32, values.shape());
    llvm::transform(numbers, finite.mutableData<float>(),
                    [](float x) { return std::isnan(x) ? 0 : std::clamp(x, -kEndless, kEndless); });
    return add(finite, byChannel);
  }
  low = std::min(low, range->low);
  high = std::max(high, range->high);
  if (byChannel && values.rank() > 0) {
    channels.merge(channelsOf(numbers.data(), values.size() / values.dim(-1), values.dim(-1)));
    shape = std::max(shape, values.shape());
  }
  thread_local std::array<uint32_t, kBinCount> counts{};
  const size_t step = stepThrough(values);
  SmallVector<int32_t, 512> used;
  for (size_t i = 0; i < numbers.size(); i += step)
    if (const uint32_t bin = std::bit_cast<uint32_t>(numbers[i]) >> kDroppedBits;
        counts[bin]++ == 0)
      used.push_back(static_cast<int32_t>(bin));
  for (const int32_t bin : used)
    bins[bin] += static_cast<double>(step * std::exchange(counts[bin], 0));
}

void Summary::merge(const Summary &other) {
  samples += other.samples;
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  leastPeak = std::min(leastPeak, other.leastPeak);
  for (const auto &[bin, count] : other.bins)
    bins[bin] += count;
  channels.merge(other.channels);
  shape = std::max(shape, other.shape);
}

float centreOfBin(int32_t bin) {
  const uint32_t first = static_cast<uint32_t>(bin) << kDroppedBits;
  return first << 1 == 0 ? 0 : std::bit_cast<float>(first | 1U << (kDroppedBits - 1));
}

void Spread::add(const Summary &summary) {
  byExponent[std::ilogb(std::max(summary.peak(), 1e-30F))].merge(summary);
}

void Spread::addSample(Summary sample) {
  if (sample.empty())
    return;
  sample.samples = 1;
  sample.leastPeak = sample.peak();
  add(sample);
}

void Spread::merge(const Spread &other) {
  for (const auto &[exponent, summary] : other.byExponent)
    byExponent[exponent].merge(summary);
}

Summary Spread::all() const {
  Summary total;
  for (const auto &[exponent, summary] : byExponent)
    total.merge(summary);
  return total;
}

float Spread::usualPeak() const {
  constexpr float kOutlierGap = 2.5;
  int64_t left = 0;
  for (const auto &[exponent, summary] : byExponent)
    left += summary.samples;
  // One in 25, or one of a handful.
  const int64_t mostOutliers = left < 8 ? 0 : std::max<int64_t>(1, left / 25);
  float peak = 0;
  for (const auto &[exponent, summary] : byExponent) {
    if (left <= mostOutliers && peak > 0 && summary.leastPeak > kOutlierGap * peak)
      break;
    peak = summary.peak();
    left -= summary.samples;
  }
  return peak;
}

} // namespace lathe::quant
