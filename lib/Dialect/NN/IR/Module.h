// A model is a module of functions: one public function per signature, whose arguments and results
// have names, and perhaps an initializer that runs once before any of them. Edge dialects follow
// the same convention.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

constexpr llvm::StringLiteral kDefaultSignature = "serving_default";

/// A signature's input or output.
struct Port {
  std::string name;
  Type type;
};

SmallVector<FuncOp> signaturesOf(ModuleOp module);
std::vector<std::string> signatureKeysOf(ModuleOp module);
/// Throws, listing the signatures, if there is none of that key.
FuncOp signatureOf(ModuleOp module, StringRef key);
/// Null if there is none.
FuncOp initializerOf(ModuleOp module);
/// Adds an empty one if there is none.
FuncOp ensureInitializer(ModuleOp module);
void markInitializer(FuncOp function);

/// Adds a public function that has one empty block.
FuncOp addFunction(ModuleOp module, StringRef name);
Value addInput(FuncOp function, const Port &port);
/// Ends the function's block. `names` may be empty.
void setOutputs(FuncOp function, ValueRange values, ArrayRef<std::string> names = {});
/// Makes the function's type follow its arguments and its return.
void updateFunctionType(FuncOp function);

/// Ports without names are called arg0, arg1... and result0, result1...
std::vector<Port> inputsOf(FuncOp function);
std::vector<Port> outputsOf(FuncOp function);
std::vector<std::string> namesOf(ArrayRef<Port> ports);

/// Erases every op that has no effect and whose results are not used.
void eraseDeadOps(Operation *root);

/// Something that keeps a model from being converted or run.
struct Blocker {
  std::string layer;
  std::string cause;
};

/// The ops that import could not understand, and that the model needs.
std::vector<Blocker> opaqueBlockers(ModuleOp module);
/// Throws one error that lists them all, grouped by cause, if there are any.
void refuseIfBlocked(ArrayRef<Blocker> blockers);

} // namespace lathe::nn
