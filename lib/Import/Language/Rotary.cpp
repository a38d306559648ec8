#include "Import/Language/Rotary.h"

#include "Support/Text.h"

#include <numbers>

namespace lathe::lm {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// Slows each pair by `factor`, but for the share of its speed that it keeps.
void stretch(Rotary &rotary, double factor, function_ref<double(size_t)> keptShare) {
  for (auto [i, frequency] : llvm::enumerate(rotary.frequencies))
    frequency *= std::lerp(1 / factor, 1.0, std::clamp(keptShare(i), 0.0, 1.0));
}

void applyYarn(Rotary &rotary, Settings &parameters, double theta, double trained, double factor) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  // The pair that makes so many turns over the trained length.
  auto pairWith = [&](double turns) {
    return pairs * std::log(trained / turns / kTurn) / std::log(theta);
  };
  double first = pairWith(parameters.number("beta_fast", 32));
  double last = pairWith(parameters.number("beta_slow", 1));
  if (parameters.flag("truncate", true))
    std::tie(first, last) = std::pair(std::floor(first), std::ceil(last));
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  stretch(rotary, factor, [&](size_t i) {
    return 1 - (static_cast<double>(i) - first) / (last == first ? 1e-3 : last - first);
  });
  rotary.gain = parameters.number("attention_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
}

} // namespace

Rotary rotaryOf(Settings parameters, Settings &config, double theta, int64_t headSize,
                int64_t mostTokens) {
  theta = parameters.number("rope_theta", theta);
  const double share =
      parameters.number("partial_rotary_factor", config.number("partial_rotary_factor", 1));
  const auto pairs =
      static_cast<int64_t>(static_cast<double>(headSize) * std::clamp(share, 0.0, 1.0)) / 2;
  LATHE_REQUIRE(theta > 0 && pairs > 0 && share <= 1,
                "'rope_theta' or 'partial_rotary_factor' is out of range");
  Rotary rotary;
  for (int64_t i = 0; i < pairs; ++i)
    rotary.frequencies.push_back(
        std::pow(theta, -static_cast<double>(i) / static_cast<double>(pairs)));

  const std::string kind = parameters.text("rope_type", parameters.text("type", "default"));
  const StringRef trainedKey = "original_max_position_embeddings";
  const auto trained =
      static_cast<double>(config.count(trainedKey, parameters.count(trainedKey, mostTokens)));
  const double factor = parameters.number("factor", static_cast<double>(mostTokens) / trained);
  LATHE_REQUIRE(factor > 0 && trained > 1, "the rope's 'factor' or ", quote(trainedKey),
                " is out of range");
  if (kind == "linear") {
    stretch(rotary, factor, [](size_t) { return 0.0; });
  } else if (kind == "llama3") {
    const double low = parameters.number("low_freq_factor");
    const double high = parameters.number("high_freq_factor");
    stretch(rotary, factor, [&](size_t i) {
      return (trained * rotary.frequencies[i] / kTurn - low) / (high - low);
    });
  } else if (kind == "longrope" || kind == "su" || parameters.find("short_factor")) {
    const std::vector<double> divisors = parameters.numbers("short_factor");
    LATHE_REQUIRE(std::ssize(divisors) == pairs, "'short_factor' must have ", pairs, " numbers");
    for (auto [frequency, divisor] : llvm::zip(rotary.frequencies, divisors))
      frequency /= divisor;
    parameters.find("long_factor");
    rotary.mostTokens = static_cast<int64_t>(trained);
    rotary.gain = parameters.number(
        "attention_factor", std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(trained)));
  } else if (kind == "yarn") {
    applyYarn(rotary, parameters, theta, trained, factor);
  } else {
    // The dynamic kind changes nothing within the model's own length.
    LATHE_REQUIRE(kind == "default" || kind == "dynamic", "the rope scaling ", quote(kind),
                  " is not supported");
  }
  LATHE_REQUIRE(parameters.unread().empty(), "the rope's ", quoteAll(parameters.unread()),
                " is not understood");
  return rotary;
}

} // namespace lathe::lm
