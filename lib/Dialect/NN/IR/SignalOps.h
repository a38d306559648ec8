#pragma once

#include "Dialect/NN/IR/Dialect.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/SignalOps.h.inc"
