#pragma once

#include "Quantize/Quantizer.h"

namespace lathe::quant {

/// One op of the float graph, and what quantization did to it.
struct LayerError {
  std::string layer;
  std::string op;
  Outcome outcome;
  int64_t weights = 0;
  /// Of its result against the float graph's, in dB. Nothing if it did not run.
  std::optional<double> sqnr;
  /// The share of noise in its result, less that in its noisiest operand.
  double addedNoise = 0;
  /// Its float results, counted in equal bins over `range`.
  std::vector<int64_t> histogram;
  Interval range;
};

/// Runs both graphs side by side on the samples. In running order.
std::vector<LayerError> layerErrors(const Quantizer &quantizer, const Quantized &quantized,
                                    const Samples &samples);

} // namespace lathe::quant
