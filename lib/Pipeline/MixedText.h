#pragma once

#include "Import/Reader.h"

namespace lathe {

/// For the MLIR text that TensorFlow and its converter print, in which the dialects tf, tfl and
/// stablehlo may stand side by side.
Reader mixedTextReader();

} // namespace lathe
