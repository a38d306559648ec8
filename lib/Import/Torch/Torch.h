#pragma once

#include "Import/Reader.h"

namespace lathe::torch {

/// "aten.add" is any overload of PyTorch's aten::add, with an attribute for each named argument. It
/// changes nothing in place: the reader has turned that into values.
class AtenDialect : public mlir::Dialect {
public:
  explicit AtenDialect(MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "aten"; }
};

/// It also takes PyTorch's other files, to say how they become a .pt2.
Reader reader();
std::vector<std::string> operatorNames();

} // namespace lathe::torch

MLIR_DECLARE_EXPLICIT_TYPE_ID(lathe::torch::AtenDialect)
