// UNIDIRECTIONAL_SEQUENCE_LSTM in its plain form: four gates, and no peepholes, projection or
// norms.
//
// The builtin keeps its state from run to run, in two variable tensors. Where the source starts
// from zeros, an operator before it writes them there: a MAXIMUM of a constant and itself, which
// every runtime has for all three dtypes and none folds away.
#pragma once

#include "Dialect/NN/Build/Lstm.h"

namespace lathe::tfl {

constexpr llvm::StringLiteral kSequenceLstm = "tfl.unidirectional_sequence_lstm";
/// Marks that MAXIMUM.
constexpr llvm::StringLiteral kStartsState = "starts_state";
/// The operands that hold the output's state and the cell's.
constexpr auto kLstmStates = std::to_array<unsigned>({18, 19});

/// The op on those operands, of which the omitted ones are null or have no type. Nothing unless it
/// is plain, and all floats or all integers. Its keys are left empty.
std::optional<nn::Lstm> plainLstmOf(ArrayRef<Value> operands, mlir::DictionaryAttr options);

/// Makes nn's own LSTM of each such float op that was read from a file, so that it can be
/// quantized.
void adoptLstms(ModuleOp module);
/// Replaces nn's LSTM by the builtin, whose state operands may be constants.
void exportLstm(Operation *op);
/// Puts a variable tensor in the place of each such constant.
void startLstmStates(ModuleOp module);

} // namespace lathe::tfl
