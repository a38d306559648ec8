#include "Quantize/Numerics/Gains.h"

#include "Quantize/Numerics/Range.h"

#include <cmath>

namespace lathe::quant {
namespace {

constexpr double kWorthwhile = 0.7;

/// A part of the rows tells as much.
int64_t rowStepOf(const Taker &taker) { return 1 + taker.matrix.dim(0) / 64; }

/// `error` is the mean squared rounding error of the amplified activation.
double outputError(const Channels &channels, ArrayRef<float> gains, double error,
                   const Taker &taker) {
  const int64_t width = taker.matrix.dim(1);
  const size_t count = gains.size();
  double total = 0;
  if (taker.isDepthwise) {
    for (auto [i, weight] : llvm::enumerate(taker.matrix.values<float>()))
      total += error * std::pow(weight / gains[i / width], 2);
    return total;
  }
  const int64_t run = taker.blockSize ? taker.blockSize : width;
  std::vector<float> inverses(width);
  std::vector<double> variances(width / run);
  for (int64_t i = 0; i < width; ++i) {
    inverses[i] = 1 / gains[i % count];
    variances[i / run] += channels.variance(i % count) * gains[i % count] * gains[i % count];
  }
  const int64_t step = rowStepOf(taker);
  for (int64_t row = 0; row < taker.matrix.dim(0); row += step)
    for (int64_t first = 0; first < width; first += run) {
      float peak = 0;
      float squares = 0;
      for (int64_t i = first; i < first + run; ++i) {
        const float weight = taker.matrix.data<float>()[row * width + i] * inverses[i];
        peak = std::max(peak, std::abs(weight));
        squares += weight * weight;
      }
      total += static_cast<double>(step) *
               (error * squares +
                variances[first / run] * std::pow(peak / static_cast<float>(taker.most), 2) / 12);
    }
  return total;
}

/// The mean squared error of rounding a usual row over its own range.
double errorByRow(const Channels &channels, ArrayRef<float> gains, bool isCentred) {
  constexpr double kDeviations = 2;
  double low = 0;
  double high = 0;
  for (auto [i, gain] : llvm::enumerate(gains)) {
    const double mean = isCentred ? 0 : channels.mean(i);
    const double reach = kDeviations * std::sqrt(channels.variance(i));
    low = std::min(low, (mean - reach) * gain);
    high = std::max(high, (mean + reach) * gain);
  }
  return std::pow((high - low) / 255, 2) / 12;
}

/// Each size over their median, within bounds, as a channel may be louder than it was seen to be.
std::vector<float> relativeSizes(std::vector<float> sizes) {
  std::vector<float> sorted = sizes;
  llvm::sort(sorted);
  const float usual = std::max(sorted[sorted.size() / 2], 1e-20F);
  for (float &size : sizes)
    size = std::clamp(size / usual, 1.0F / 4, 64.0F);
  return sizes;
}

} // namespace

std::vector<float> bestGains(const Summary &activation, ArrayRef<Taker> takers) {
  const Channels &channels = activation.channels;
  double zeros = 0;
  double all = 0;
  for (const auto &[bin, count] : activation.bins) {
    zeros += centreOfBin(bin) == 0 ? count : 0;
    all += count;
  }
  auto errorWith = [&](ArrayRef<float> gains, double error) {
    double total = 0;
    for (const Taker &taker : takers)
      total += outputError(channels, gains, error, taker);
    return total;
  };
  double least = kWorthwhile * errorWith(std::vector(channels.size(), 1.0F),
                                         errorOver(activation, leastErrorRange(activation, {})));
  std::vector<float> best;
  // Powers below 1 leave a channel that was quiet in calibration room to be louder.
  for (const float power : {0.25F, 0.5F, 0.75F}) {
    std::vector<float> gains;
    for (auto [low, high] : llvm::zip(channels.lows, channels.highs))
      gains.push_back(
          std::pow(std::min(activation.peak() / std::max({-low, high, 1e-30F}), 64.0F), power));
    const Summary after = amplified(activation, gains);
    const double error =
        errorWith(gains, (1 - zeros / all) * errorOver(after, {after.low, after.high}));
    if (error < least && activation.peak() > 0)
      std::tie(least, best) = std::pair(error, gains);
  }
  return best;
}

std::vector<float> balancingGains(const Channels &inputs, const Tensor &maker,
                                  const Summary &activation, ArrayRef<Taker> takers) {
  const size_t count = activation.channels.size();
  std::vector<float> rowPeaks(count);
  for (auto [i, weight] : llvm::enumerate(maker.values<float>()))
    rowPeaks[i / inputs.size()] = std::max(rowPeaks[i / inputs.size()], std::abs(weight));
  std::vector<float> columnPeaks(count);
  std::vector<double> columnSquares(count);
  double outputs = 0;
  for (const Taker &taker : takers) {
    outputs += static_cast<double>(taker.matrix.dim(0));
    for (auto [i, weight] : llvm::enumerate(taker.matrix.values<float>())) {
      columnPeaks[i % count] = std::max(columnPeaks[i % count], std::abs(weight));
      columnSquares[i % count] += weight * weight;
    }
  }
  double inputVariance = 0;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputVariance += inputs.variance(i);
  auto errorWith = [&](ArrayRef<float> gains) {
    float makerStep = 0;
    float takerStep = 0;
    double sensitivity = 0;
    double variance = 0;
    for (auto [i, gain] : llvm::enumerate(gains)) {
      makerStep = std::max(makerStep, rowPeaks[i] * gain / 127);
      takerStep = std::max(takerStep, columnPeaks[i] / gain / 127);
      sensitivity += columnSquares[i] / (gain * gain);
      variance += activation.channels.variance(i) * gain * gain;
    }
    const Summary after = amplified(activation, gains);
    const double step = (after.high - after.low) / 255;
    return sensitivity * (makerStep * makerStep * inputVariance + step * step) +
           outputs * takerStep * takerStep * variance;
  };
  double least = kWorthwhile * errorWith(std::vector(count, 1.0F));
  std::vector<float> best;
  const std::vector<float> rows = relativeSizes(rowPeaks);
  const std::vector<float> columns = relativeSizes(columnPeaks);
  for (const float ofRows : {0.0F, 0.25F, 0.5F, 0.75F, 1.0F})
    for (const float ofColumns : {0.0F, 0.25F, 0.5F}) {
      std::vector<float> gains;
      for (auto [row, column] : llvm::zip(rows, columns))
        gains.push_back(std::pow(column, ofColumns) / std::pow(row, ofRows));
      if (const double error = errorWith(gains); error < least)
        std::tie(least, best) = std::pair(error, gains);
    }
  return best;
}

Smoothing bestSmoothing(const Channels &channels, ArrayRef<Taker> takers, double worthwhile) {
  const size_t count = channels.size();
  std::vector<float> deviations(count);
  std::vector<float> columns(count);
  for (size_t i = 0; i < count; ++i)
    deviations[i] = static_cast<float>(std::sqrt(channels.variance(i)));
  for (const Taker &taker : takers)
    for (int64_t row = 0; row < taker.matrix.dim(0); row += rowStepOf(taker))
      for (size_t i = 0; i < count; ++i)
        columns[i] += std::abs(taker.matrix.data<float>()[row * count + i]);
  deviations = relativeSizes(deviations);
  columns = relativeSizes(columns);
  auto errorWith = [&](ArrayRef<float> gains, bool isCentred) {
    double total = 0;
    for (const Taker &taker : takers)
      total += outputError(channels, gains, errorByRow(channels, gains, isCentred), taker);
    return total;
  };
  const std::vector<float> ones(count, 1);
  Smoothing best;
  double least = worthwhile * errorWith(ones, true);
  for (const float ofInputs : {0.0F, 0.25F, 0.5F, 0.75F})
    for (const float ofWeights : {0.0F, 0.5F}) {
      std::vector<float> gains;
      for (auto [deviation, column] : llvm::zip(deviations, columns))
        gains.push_back(std::pow(column, ofWeights) / std::pow(deviation, ofInputs));
      if (const double error = errorWith(gains, true); error < least)
        std::tie(least, best.gains) = std::pair(error, gains);
    }
  const ArrayRef<float> gains = best.gains.empty() ? ones : best.gains;
  if (errorWith(gains, true) < worthwhile * errorWith(gains, false))
    for (size_t i = 0; i < count; ++i)
      best.centres.push_back(static_cast<float>(channels.mean(i)));
  return best;
}

Summary amplified(const Summary &activation, ArrayRef<float> gains) {
  Summary after{.samples = activation.samples,
                .low = 0,
                .high = 0,
                .channels = activation.channels,
                .shape = activation.shape};
  for (auto [i, gain] : llvm::enumerate(gains)) {
    after.low = std::min(after.low, after.channels.lows[i] *= gain);
    after.high = std::max(after.high, after.channels.highs[i] *= gain);
    after.channels.sums[i] *= gain;
    after.channels.squares[i] *= gain * gain;
  }
  return after;
}

Summary lowered(Summary activation, ArrayRef<float> offsets) {
  Channels &channels = activation.channels;
  for (auto [i, offset] : llvm::enumerate(offsets)) {
    channels.lows[i] -= offset;
    channels.highs[i] -= offset;
    channels.squares[i] += offset * (offset * channels.rows - 2 * channels.sums[i]);
    channels.sums[i] -= offset * channels.rows;
  }
  return amplified(activation, std::vector(offsets.size(), 1.0F));
}

} // namespace lathe::quant
