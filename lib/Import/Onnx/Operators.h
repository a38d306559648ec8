#pragma once

#include "Import/Layers/Convolutions.h"
#include "Import/OperatorTable.h"

namespace lathe::onnx {

// The reader's own attributes: the default domain's version, and the width of operands or of a
// constant that have under 8 bits.
constexpr llvm::StringLiteral kOpset = "_opset";
constexpr llvm::StringLiteral kNarrowBits = "_bits";
// Its own ops: an optional input that is left out, and the check of each of the graph's outputs.
constexpr llvm::StringLiteral kAbsent = "_absent";
constexpr llvm::StringLiteral kOutput = "output";

/// A node as its lowering sees it. An input or an attribute that the lowering never asks for may
/// change the node's meaning, so it is refused.
class Call {
public:
  Call(nn::Builder &b, nn::Node &node) : b(b), node(node), isRead(node.operands.size()) {}

  nn::Expr operator[](size_t index);
  /// Null if it is left out.
  Value optional(size_t index);
  nn::Values inputsFrom(size_t first);
  [[nodiscard]] size_t outputs() const { return node.op->getNumResults(); }
  [[nodiscard]] bool wants(size_t output) const;
  [[nodiscard]] int64_t version() const { return node.integer(kOpset); }

  bool has(StringRef name);
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  bool flag(StringRef name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(StringRef name, std::optional<double> fallback = {});
  StringRef text(StringRef name, std::optional<StringRef> fallback = {});
  /// The position of a text among `choices`; the first is the default.
  size_t choice(StringRef name, ArrayRef<StringRef> choices);
  DType dtype(StringRef name, std::optional<DType> fallback = {});
  /// These are empty by default.
  Shape ints(StringRef name);
  SmallVector<float> reals(StringRef name);
  SmallVector<StringRef> texts(StringRef name);
  /// What older opsets hold in an attribute, and newer ones in an input. Null if it is in neither.
  Value intsIn(StringRef name, size_t index);
  /// The same where they must be constant; empty by default.
  Shape constantIntsIn(StringRef name, size_t index);
  /// Lowers the subgraph in that attribute.
  nn::Values run(StringRef name, ValueRange arguments);
  mlir::Region &subgraph(StringRef name);

  void refuseWhatIsUnread() const;

  nn::Builder &b;
  nn::Node &node;

private:
  SmallVector<bool> isRead;
  SmallVector<StringRef> readNames;
};

using Operators = nn::OperatorTable<Call>;
const Operators &operators();
nn::Lowering findLowering(Operation *op);

void addAttentionOps(Operators &rows);
void addControlOps(Operators &rows);
void addIndexingOps(Operators &rows);
void addLayerOps(Operators &rows);
void addMathOps(Operators &rows);
void addQuantizedOps(Operators &rows);
void addRecurrentOps(Operators &rows);
void addResamplingOps(Operators &rows);
void addShapeOps(Operators &rows);
void addSignalOps(Operators &rows);
void addTransformerOps(Operators &rows);

/// From the attributes of a convolution or a pool.
nn::PaddedWindow windowOf(Call &c);
/// An activation by its op's name. It takes the parameters that it has from `next`, which is given
/// each one's default.
nn::Expr activate(nn::Expr x, StringRef name, function_ref<double(double)> next);
nn::Expr gemm(Call &c, Value x, Value y, Value bias);
nn::Expr softmax(Call &c, nn::Expr x, int64_t version, bool isLog);
/// From com.microsoft's projection of the queries, keys and values on.
nn::Values attendPacked(Call &c, Value projected, Value mask, Value past, Value bias);

} // namespace lathe::onnx
