#pragma once

#include "NN/IR/Dialect.h"

#define GET_OP_CLASSES
#include "NN/IR/TableOps.h.inc"
