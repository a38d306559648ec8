// The op families that ordinary tensor code is made of.
#pragma once

#include "NN/IR/Builder.h"
#include "NN/IR/Constants.h"
#include "NN/IR/CoreOps.h"
#include "NN/IR/IndexOps.h"
#include "NN/IR/LayerOps.h"
#include "NN/IR/MathOps.h"
#include "NN/IR/ShapeOps.h"
