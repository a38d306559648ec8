// The legalizer's strategies. Each returns what replaces the op's results, or nothing if it cannot
// help.
#pragma once

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/Legalize/Legalize.h"

namespace lathe::nn {

/// The dtype of the op's data operands; nothing if it has none.
std::optional<DType> dataDTypeOf(Operation *op);
/// The op on its data as `change` makes it.
Values remakeOn(Builder &b, Operation *op, function_ref<Value(Value)> change);
/// The op in another dtype, with casts around it.
Values computeIn(Builder &b, Operation *op, DType dtype);

/// An int64 op whose result is no larger than its operands, which are really int32, in int32.
Values narrowSmallNumbers(Builder &b, Operation *op);

/// For an exponent of 1 or more, by squaring and multiplying.
Value wholePower(Builder &b, Value base, int64_t exponent);

/// The op on fewer axes, with reshapes around it.
Values collapseRank(Builder &b, Operation *op, int64_t maxRank);
/// Runs an op on the bits of its 64-bit elements as int64, where that changes nothing.
Values moveAsBits(Builder &b, Operation *op);
/// The same for the float64 ops that only compare, choose or change a sign.
Values orderAsBits(Builder &b, Operation *op);
/// Whether an op on float64 gives the same in float32, as its operands came from there.
bool isExactInFloat32(Operation *op);
/// For an op on any other float. Remarks on a loss if that is float64.
Values computeInFloat32(Builder &b, Operation *op);
/// The op in a dtype out of `allowed` that holds its integers or bools.
Values widenIntegers(Builder &b, Operation *op, DTypeSet allowed);
/// The op in a dtype that holds only some of its 64-bit integers. Remarks on the loss.
Values narrowIntegers(Builder &b, Operation *op, DTypeSet allowed);
/// Keeps tensors that are known to be empty away from kernels, many of which reject them.
Values avoidEmptyTensors(Builder &b, Operation *op);

// Decompositions that a target may also ask for by name.
Values decomposeSoftmax(Builder &b, SoftmaxOp op);
/// One convolution for each group.
Values splitGroups(Builder &b, ConvOp op);
/// From a division that rounds toward zero.
Values divideDownward(Builder &b, BinaryOp op);
/// Gives a dense layer its weights as [outputs, inputs], as integer kernels take them.
Values transposeWeights(Builder &b, MatmulOp op);

/// Rules that spell an op with simpler ones. They are tried only on ops that are not legal.
void addDecompositions(Rules &rules);
void addTranscendentalDecompositions(Rules &rules);
void addComplexDecompositions(Rules &rules);
void addIndexDecompositions(Rules &rules);
void addIntegerDecompositions(Rules &rules);
void addLayerDecompositions(Rules &rules);

/// Rules that drop the conversions between two neighbours that were each legalized alone.
void addCastCleanups(Rules &rules);
void addComplexCleanups(Rules &rules);

} // namespace lathe::nn
