#pragma once

#include <array>

namespace lathe::kernels {

/// exp(r) = 1 + r + r^2 P(r) for |r| <= ln(2) / 2, within 1e-8. P is a reweighted least-squares
/// fit, highest power first.
constexpr std::array kExpFit{0.00138145028F, 0.00836878086F, 0.0416683937F, 0.166665201F,
                             0.499999934F};

} // namespace lathe::kernels
