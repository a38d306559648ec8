// One reader and one writer for every options table, driven by the operator's row.
#pragma once

#include "TFLite/Files/Wire_generated.h"
#include "TFLite/Operators.h"

namespace lathe::tfl {

/// The description of each file that is written here.
constexpr const char *kWriterName = "Tensorlathe";

/// Options that are left out get their defaults. Subgraphs become symbols from `subgraphs`.
void readOptions(const Operator &row, const wire::Operator &stored, flatbuffers::Verifier &verifier,
                 ArrayRef<FuncOp> subgraphs, mlir::OperationState &op);

flatbuffers::Offset<wire::Options> writeOptions(const Operator &row, Operation *op,
                                                ArrayRef<FuncOp> subgraphs,
                                                flatbuffers::FlatBufferBuilder &builder);

} // namespace lathe::tfl
