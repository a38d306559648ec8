// Questions that the quantizer's steps all ask of a graph.
#pragma once

#include "Dialect/NN/Analysis/Layer.h"

namespace lathe::quant {

bool isFloat32(Value value);
bool touchesFloats(Operation *op);

/// `op` as a layer, if its weights are a float32 constant and its bias, if any, is constant.
nn::Layer weightedLayer(Operation *op);
/// Whether it is such a layer that multiplies the last axis by [outputs, inputs] weights.
bool isDense(Operation *op);
/// Whether `op` takes rows out of a float32 constant, as an embedding does.
bool isLookup(Operation *op);
/// The constant that holds the weights of a layer or a lookup.
Value weightsOf(Operation *op);
/// The layers with weights, and the ops that lead to one within their block.
llvm::DenseSet<Operation *> opsBeforeLayers(ModuleOp module);

/// Whether an integer kernel needs the op's float operands and results to have one scale.
bool sharesScale(Operation *op);
/// Whether an integer kernel takes that float operand as an option, and not as a tensor.
bool isOption(mlir::OpOperand &operand);

/// How many runs of all signatures fit into `work` multiply-adds, within the bounds. Unlike a time
/// limit, it gives the same file on any machine.
size_t affordableRuns(ModuleOp module, double work, size_t least, size_t most);

/// Whether there is room to keep all weights evaluated from run to run, a few times over.
bool canKeepWeights(ModuleOp module);

/// 0 if a size is not known.
int64_t elementsOf(Value value);

} // namespace lathe::quant
