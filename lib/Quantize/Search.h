#pragma once

#include "Quantize/Budget.h"
#include "Quantize/Quantizer.h"

namespace lathe::quant {

/// The lowest precision from which a search starts: int8 for integers only, else 4-bit weights.
Mode cheapestMode(bool integerOnly);

/// `cheapest`, with rules that raise as few layers as it takes to meet the budget. If nothing meets
/// it, they raise all.
Recipe search(Quantizer &quantizer, const Recipe &cheapest, const Evaluator &evaluator,
              const Budget &budget, const std::function<void(StringRef)> &progress);

} // namespace lathe::quant
