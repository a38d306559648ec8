#pragma once

#include "Import/Node.h"
#include "Import/Selection.h"
#include "Transforms/Legalize/Legalize.h"

namespace lathe::tfl {

bool isTFLite(StringRef file);

/// A file as a module in the tfl dialect. Its constants stay in `file`.
mlir::OwningOpRef<ModuleOp> readFile(MLIRContext *context, const Bytes &file);
/// How often each operator occurs in a file that readFile takes, by LiteRT's name.
std::map<std::string, int64_t> countOperators(const Bytes &file);
/// Null for an op that has no lowering to nn.
nn::Lowering findLowering(Operation *op);

/// Hands a file's metadata and appended files on to the module that was imported from it.
void carryMetadata(ModuleOp edge, ModuleOp imported, const nn::Selection &selection);

/// Turns each composite that was read from a .tflite back into the operator that it was.
void restoreWholeOps(ModuleOp module);
/// Turns each optimized loop that is a plain LSTM into the fused builtin, and warns of the others.
void fuseRnns(ModuleOp module);
/// What LiteRT's builtin kernels take.
nn::TargetRules liteRtTarget();
/// Turns a module that is legal for that target into the tfl dialect.
void exportModule(ModuleOp module);
/// Stores the weights of such a module as sparse blocks where that is smaller. Returns how many.
int64_t sparsify(ModuleOp module);
/// Writes a module in the tfl dialect. Only one constant is in memory at a time.
void writeFile(ModuleOp module, const AtomicFile &file);

/// The layer that a written tensor's name stands for.
StringRef layerOfTensor(StringRef name);

} // namespace lathe::tfl
