#pragma once

#include "Import/Node.h"
#include "Import/Reader.h"
#include "Target/Target.h"

namespace lathe::tfl {

Reader reader();
Reader bundleReader();
std::unique_ptr<Target> target();

/// Throws if `choice`, a value of --verify-with, names a library that is not there.
void requireLibrary(StringRef choice);

/// Whether LiteRT can be expected to load the file here.
bool fitsInMemory(const Bytes &file);

bool isTFLite(StringRef file);

/// A file as a module in the tfl dialect. Its constants stay in `file`.
mlir::OwningOpRef<ModuleOp> readFile(MLIRContext *context, const Bytes &file);
/// How often each operator occurs in a file that readFile takes, by LiteRT's name.
std::map<std::string, int64_t> countOperators(const Bytes &file);
/// Null for an op that has no lowering to nn.
nn::Lowering findLowering(Operation *op);

/// Hands a file's metadata and appended files on to the module that was imported from it.
void carryMetadata(ModuleOp edge, ModuleOp imported);

/// Turns each composite that was read from a .tflite back into the operator that it was.
void restoreWholeOps(ModuleOp module);
/// Keeps the GPU from merging the ops of a legal module where that would change a result.
void addGpuBarriers(ModuleOp module);
/// Turns a module that is legal for a platform into the tfl dialect.
void exportModule(ModuleOp module);
/// Stores the weights of such a module as sparse blocks where that is smaller. Returns how many.
int64_t sparsify(ModuleOp module);
/// Writes a module in the tfl dialect. Only one constant is in memory at a time. `progress` is told
/// the share that is done.
void writeFile(ModuleOp module, const AtomicFile &file, uint64_t offset = 0,
               function_ref<void(double)> progress = {});

/// Opens the composites that stand for builtins such as L2_NORMALIZATION, whose bodies are plain
/// floats, so that they can be quantized.
void openFloatBuiltins(ModuleOp module, bool onlyLookups);

/// The composite that LiteRT knows by `name`, without its body.
Operation *makeComposite(nn::Builder &b, StringRef name, mlir::TypeRange results,
                         ValueRange operands, mlir::DictionaryAttr attributes);

/// A builtin that is an op of StableHLO, whose region applies `combiner`.
struct StableHloOp {
  StringRef name, combiner;
};
std::optional<StableHloOp> asStableHloOp(const nn::Node &node);

} // namespace lathe::tfl
