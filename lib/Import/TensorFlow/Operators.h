// The `tf` dialect. Its ops are rows of a table and need no classes: "tf.Conv2D" is TensorFlow's
// Conv2D with the attributes that the file holds. An attribute's default stands where it is read.
#pragma once

#include "Import/Node.h"
#include "llvm/ADT/StringMap.h"

namespace lathe::tf {

class TFDialect : public mlir::Dialect {
public:
  explicit TFDialect(MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tf"; }
};

struct Operator {
  nn::Lowering lower;
  /// The outputs' names, with spaces between. "output*N" is a list, as long as the attribute N
  /// says or is. The name of an only output does not matter.
  StringRef outputs;
  /// Whether builtins cover only some of its uses. The others are kept like an op without a row.
  bool isPartial = false;
};

class Operators {
public:
  /// `names` are ops, with spaces between, that mean the same.
  void add(StringRef names, nn::Lowering lower, StringRef outputs = "output");
  void addPartial(StringRef names, nn::Lowering lower, StringRef outputs = "output");
  /// Null for an op that has no row.
  [[nodiscard]] const Operator *find(StringRef name) const;
  [[nodiscard]] std::vector<std::string> names() const;

private:
  llvm::StringMap<Operator> rows;
};

const Operators &operators();
nn::Lowering findLowering(Operation *op);

} // namespace lathe::tf

MLIR_DECLARE_EXPLICIT_TYPE_ID(lathe::tf::TFDialect)
