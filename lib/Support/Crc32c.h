#pragma once

#include "Support/Error.h"

namespace lathe {

/// The CRC-32C (Castagnoli) of the bytes that gave `previous`, followed by `bytes`.
uint32_t crc32c(StringRef bytes, uint32_t previous = 0);

} // namespace lathe
