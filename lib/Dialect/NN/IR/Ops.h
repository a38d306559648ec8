// The op families that ordinary tensor code is made of.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/IndexOps.h"
#include "Dialect/NN/IR/LayerOps.h"
#include "Dialect/NN/IR/MathOps.h"
#include "Dialect/NN/IR/ShapeOps.h"
