#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

/// Reads an .npz file, or an .npy file as one array without a name. Takes either byte order and
/// either memory order; text becomes UTF-8 strings. Pickled objects are refused.
NamedTensors readArrays(const std::string &path);

/// Writes an .npz file. NumPy has no bfloat16, so that is widened to float32.
void writeArrays(const AtomicFile &file, const NamedTensors &arrays);

} // namespace lathe
