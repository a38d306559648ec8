#pragma once

#include "NN/IR/Dialect.h"
#include "NN/Import/Selection.h"

namespace lathe::hlo {

/// The dialects stablehlo, mhlo and chlo. Their ops need no classes: one grammar parses them all.
void registerDialects(mlir::DialectRegistry &registry);

/// Whether `file` is MLIR text with ops of those dialects, or with none at all but in JAX's frame.
bool isStableHloText(StringRef file);
/// Reads such text into nn. A function @main becomes the default signature.
mlir::OwningOpRef<ModuleOp> importText(MLIRContext *context, StringRef text,
                                       const nn::Selection &selection);

/// Rewrites a module into the nn ops that writeText takes. Throws, listing all that is in the way.
void legalize(ModuleOp module);
/// Writes a legal module, one constant at a time. Returns how often each op occurs.
std::map<std::string, int64_t> writeText(ModuleOp module, const AtomicFile &file);

} // namespace lathe::hlo
