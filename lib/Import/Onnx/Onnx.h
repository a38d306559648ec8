#pragma once

#include "Import/Reader.h"

namespace lathe::onnx {

/// "onnx.Conv" is ONNX's Conv with the attributes that the file holds, and its opset. An op of
/// another domain has that before its name.
class OnnxDialect : public mlir::Dialect {
public:
  explicit OnnxDialect(MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "onnx"; }
};

constexpr int64_t kNewestOpset = 29;

Reader reader();
std::vector<std::string> operatorNames();
/// The paths that a file names for its weights, if it is ONNX.
std::vector<std::string> dataFilesOf(const std::string &model);

} // namespace lathe::onnx

MLIR_DECLARE_EXPLICIT_TYPE_ID(lathe::onnx::OnnxDialect)
