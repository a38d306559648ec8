#include "Quantize/Numerics/Gains.h"

#include "Quantize/Numerics/Range.h"

#include <cmath>

namespace lathe::quant {
namespace {

constexpr double kWorthwhile = 0.7;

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
  std::vector<float> inverses(width);
  double variance = 0;
  for (int64_t i = 0; i < width; ++i) {
    inverses[i] = 1 / gains[i % count];
    variance += channels.variance(i % count) * gains[i % count] * gains[i % count];
  }
  // A part of the rows tells as much.
  const int64_t step = 1 + taker.matrix.dim(0) / 64;
  for (int64_t row = 0; row < taker.matrix.dim(0); row += step) {
    float peak = 0;
    float squares = 0;
    for (int64_t i = 0; i < width; ++i) {
      const float weight = taker.matrix.data<float>()[row * width + i] * inverses[i];
      peak = std::max(peak, std::abs(weight));
      squares += weight * weight;
    }
    total +=
        static_cast<double>(step) * (error * squares + variance * std::pow(peak / 127, 2) / 12);
  }
  return total;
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

} // namespace lathe::quant
