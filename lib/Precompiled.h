// For the libraries above the dialect. Two thirds of their files include these ops, and parsing
// them is half of the time that such a file takes to compile.
#pragma once

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/Precompiled.h"
