// Each family of TensorFlow's ops adds its rows to the table, from a file of its own.
#pragma once

#include "Dialect/NN/IR/Ops.h"
#include "Import/Lowerings.h"
#include "Import/TensorFlow/Operators.h"

namespace lathe::tf {

void addArrayOps(Operators &rows);
void addAudioOps(Operators &rows);
void addCellOps(Operators &rows);
void addColourOps(Operators &rows);
void addControlOps(Operators &rows);
void addCrossingOps(Operators &rows);
void addCtcOps(Operators &rows);
void addCudnnOps(Operators &rows);
void addDatasetOps(Operators &rows);
void addDiagonalOps(Operators &rows);
void addFormulaOps(Operators &rows);
void addHashingOps(Operators &rows);
void addLayerOps(Operators &rows);
void addListOps(Operators &rows);
void addMathOps(Operators &rows);
void addMutableTableOps(Operators &rows);
void addOptionalOps(Operators &rows);
void addPatchOps(Operators &rows);
void addQuantizedOps(Operators &rows);
void addRaggedOps(Operators &rows);
void addRaggedVariantOps(Operators &rows);
void addRandomOps(Operators &rows);
void addRareLayerOps(Operators &rows);
void addRearrangingOps(Operators &rows);
void addResamplingOps(Operators &rows);
void addScatterOps(Operators &rows);
void addSearchOps(Operators &rows);
void addSetOps(Operators &rows);
void addSignalOps(Operators &rows);
void addSparseOps(Operators &rows);
void addSparseArithmeticOps(Operators &rows);
void addStatelessOps(Operators &rows);
void addSuppressionOps(Operators &rows);
void addTableOps(Operators &rows);
void addTensorArrayOps(Operators &rows);
void addTrainingOps(Operators &rows);
void addVariableOps(Operators &rows);

/// Stands for the node that names an asset. Its attribute `path` says where the file is now.
constexpr llvm::StringLiteral kAssetOp = "_Asset";
/// The attribute by which tf.custom_gradient marks its results.
constexpr llvm::StringLiteral kGradientOverride = "_gradient_op_type";

/// What is left to do once a module is imported, and its variables are restored.
void finishImport(ModuleOp module);
/// Keeps the flags that VarIsInitializedOp reads up to date, once all assignments are in `module`.
void trackInitialization(ModuleOp module);
/// The variable of which `name` is that flag, if it is one.
std::optional<StringRef> variableOfFlag(StringRef name);

/// On the reads of a mutable table's columns, and on the assignments that restore them.
constexpr llvm::StringLiteral kIsMutable = "tf.is_mutable";
/// Gives each mutable table its first content: what was restored, or nothing.
void startMutableTables(ModuleOp module);

/// What a gather or a scatter does with an index that is out of range.
OutOfRange indexPolicy(const nn::Node &node);
/// What identifies the variable that a node makes a handle for.
std::string variableName(StringRef container, StringRef sharedName, StringRef node);
/// A shape attribute; nothing if it is missing or has no rank.
std::optional<Shape> shapeAttribute(const nn::Node &node, StringRef name);
std::optional<Shape> shapeIn(Attribute attribute);

} // namespace lathe::tf
