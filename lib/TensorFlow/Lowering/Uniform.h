#pragma once

#include "TensorFlow/Operators.h"

namespace lathe::tf {

void addUniformOps(Operators &rows);

} // namespace lathe::tf
