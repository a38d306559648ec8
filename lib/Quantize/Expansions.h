// Ops that have no integer kernel of their own, as several that have. The ranges in between follow
// from those at the ends, so one calibration serves every width.
#pragma once

#include "Quantize/QuantizedBuilder.h"

namespace lathe::quant {

bool hasExpansion(Operation *op, DType storage);
/// Nothing if a range that it needs is not known.
nn::Values expand(QuantizedBuilder &builder, Operation *op, DType storage);

} // namespace lathe::quant
