// Each family of TensorFlow's ops adds its rows to the table, from a file of its own.
#pragma once

#include "NN/IR/Ops.h"
#include "NN/Import/Lowerings.h"
#include "TensorFlow/Operators.h"

namespace lathe::tf {

void addBesselOps(Operators &rows);
void addColourOps(Operators &rows);
void addGammaOps(Operators &rows);
void addLinearAlgebraOps(Operators &rows);
void addPatchOps(Operators &rows);
void addResamplingOps(Operators &rows);
void addSignalOps(Operators &rows);
void addSuppressionOps(Operators &rows);
void addTrainingOps(Operators &rows);
void addTrigonometricOps(Operators &rows);
void addArrayOps(Operators &rows);
void addControlOps(Operators &rows);
void addLayerOps(Operators &rows);
void addMathOps(Operators &rows);
void addVariableOps(Operators &rows);

/// What identifies the variable that a node makes a handle for.
std::string variableName(StringRef container, StringRef sharedName, StringRef node);
/// A shape attribute; nothing if it is missing or has no rank.
std::optional<Shape> shapeAttribute(const nn::Node &node, StringRef name);

} // namespace lathe::tf
