// A string tensor's buffer: an int32 count, count + 1 offsets from the buffer's start, the bytes.
#pragma once

#include "Tensor/Tensor.h"

namespace lathe::tfl {

Bytes packStrings(const Tensor &strings);
Tensor unpackStrings(Dims shape, StringRef buffer);

} // namespace lathe::tfl
