// One reader and one writer for every options table, driven by the operator's row.
#pragma once

#include "Target/LiteRT/Files/Wire_generated.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {

/// The description of each file that is written here.
constexpr const char *kWriterName = "Tensorlathe";

/// Options that are left out get their defaults. Subgraphs become symbols from `subgraphs`.
void readOptions(const Operator &row, const wire::Operator &stored, flatbuffers::Verifier &verifier,
                 ArrayRef<FuncOp> subgraphs, mlir::OperationState &op);

/// The place of each subgraph, by its name.
using SubgraphIndices = llvm::StringMap<int32_t>;

flatbuffers::Offset<wire::Options> writeOptions(const Operator &row, Operation *op,
                                                const SubgraphIndices &subgraphs,
                                                flatbuffers::FlatBufferBuilder &builder);

} // namespace lathe::tfl
