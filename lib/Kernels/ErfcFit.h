#pragma once

#include <array>

namespace lathe::kernels {

/// erfc(z) = t exp(P(t - 1/2) - z^2) with t = 1 / (1 + z/2), for z >= 0. P is a least-squares fit
/// on Chebyshev nodes up to z = 10.2, where float32 runs out; it is within 5e-8. The highest power
/// comes first.
constexpr std::array kErfcFit = {0.146537169F, -0.0301719176F, -0.262145888F, 0.108578975F,
                                 0.279304329F, -0.157640434F,  -0.375061499F, 0.189365852F,
                                 1.34528544F,  -0.67179406F};

} // namespace lathe::kernels
