#pragma once

#include "Import/Node.h"
#include "Import/Reader.h"
#include "Import/Selection.h"
#include "Target/Target.h"

namespace lathe::hlo {

Reader reader();
std::unique_ptr<Target> target();

/// The dialects stablehlo, mhlo and chlo. Their ops need no classes: one grammar parses them all.
void registerDialects(mlir::DialectRegistry &registry);

/// Whether `file` is MLIR text with ops of those dialects, or with none at all but in JAX's frame.
bool isStableHloText(StringRef file);
/// Whether it is MLIR bytecode, bare or in JAX's serialized Exported.
bool isStableHloBinary(StringRef file);
/// Reads any of them into nn. A function @main becomes the default signature.
mlir::OwningOpRef<ModuleOp> importFile(MLIRContext *context, const Bytes &file,
                                       const nn::Selection &selection);
/// Gives the attributes of parsed ops one spelling, and takes tuples apart.
void adoptOps(ModuleOp edge);
/// For an adopted op. Null if it has no lowering.
nn::Lowering findLowering(Operation *op);
/// Inlines @main of a module that another format embeds. `platforms` are those that it was made
/// for.
nn::Values inlineModule(nn::Builder &b, const Bytes &file, ArrayRef<std::string> platforms,
                        ValueRange arguments, nn::Definitions *definitions);
/// Lowers another format's op as the StableHLO op `name`, whose attributes it has. Its region,
/// if it needs one, applies the op `combiner` to two scalars, or gives the second if that is empty.
/// A scatter's window that does not fit is clipped.
nn::Values lowerForeign(nn::Builder &b, const nn::Node &node, StringRef name, StringRef combiner);

/// A composite that a model's author made.
struct Composite {
  StringRef name;
  mlir::DictionaryAttr attributes;
  nn::Lowering lower;
};
std::optional<Composite> asComposite(const nn::Node &node);

enum class FileForm : uint8_t { Text, Artifact, Exported };
enum class QuantizedTypes : uint8_t { Keep, Integer };

struct Output {
  FileForm form = FileForm::Text;
  QuantizedTypes types = QuantizedTypes::Keep;
};

nn::TargetRules rulesForQuantizer();
bool hasDynamicInput(FuncOp function);
/// Rewrites a module into the nn ops that `write` takes. Throws, listing all that is in the way.
void legalize(ModuleOp module, QuantizedTypes types);
/// Writes a legal module, one constant at a time. Returns how often each op occurs.
std::map<std::string, int64_t> write(ModuleOp module, const Output &output, const AtomicFile &file);

} // namespace lathe::hlo
