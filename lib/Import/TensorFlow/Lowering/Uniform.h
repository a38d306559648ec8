#pragma once

#include "Import/TensorFlow/Operators.h"

namespace lathe::tf {

void addUniformOps(Operators &rows);

} // namespace lathe::tf
