// Numbers of 2 or 4 bits as files hold them: several in a byte, the first in the lowest bits.
#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

uint64_t packedSize(int64_t count, unsigned bits);
/// One number in each byte. `dtype` is I8 or U8. Throws if the size is not the shape's.
Tensor unpackBits(DType dtype, Dims shape, StringRef bytes, unsigned bits);
Tensor packBits(const Tensor &numbers, unsigned bits);

} // namespace lathe
