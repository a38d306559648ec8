#pragma once

#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/OperatorTable.h"

namespace lathe::torch {

// The reader's own attributes: how the first argument lies in its storage.
constexpr llvm::StringLiteral kStrides = "_strides";
constexpr llvm::StringLiteral kOffset = "_offset";
/// Its own op, for a norm's statistics after training has updated them.
constexpr llvm::StringLiteral kSpoiled = "_updated_statistics";

/// A node as its lowering sees it. Defaults are left out of the file, so they stand where they are
/// read. An argument that the lowering never asks for may change the meaning, so it is refused.
/// Each result is afterwards cast to the dtype that the file gives it, and held to its shape.
class Call {
public:
  Call(nn::Builder &b, nn::Node &node) : b(b), node(node) {}

  bool has(StringRef name);
  /// For arguments that the file's shapes and dtypes already reflect, or that matter only in
  /// training.
  void ignore(ArrayRef<StringRef> names) { llvm::append_range(readNames, names); }
  [[nodiscard]] bool wants(size_t output) const;
  [[nodiscard]] Spec declared(size_t output = 0) const;
  /// The first result's dtype, with float32 for a narrower float.
  [[nodiscard]] DType working() const;

  /// The first tensor, as it is, and in the working dtype.
  nn::Expr self();
  nn::Expr x() { return self().as(working()); }
  /// The same with at least one axis, as PyTorch lets a scalar have the dimension 0.
  nn::Expr rows() { return {b, nn::withRank(b, self(), 1)}; }
  nn::Expr tensor(StringRef name);
  /// Null if it is None.
  Value optional(StringRef name);
  nn::Values tensors(StringRef name);
  bool isList(StringRef name);
  bool isTensor(StringRef name);
  /// A tensor or a number, in the working dtype or in `dtype`.
  nn::Expr operator[](StringRef name) { return operand(name, working()); }
  nn::Expr operand(StringRef name, DType dtype, std::optional<double> fallback = {});
  nn::Expr number(StringRef name, double fallback) { return operand(name, working(), fallback); }
  /// Null if it is None.
  Value optionalOperand(StringRef name) { return has(name) ? (*this)[name].value : Value(); }
  /// The dtype in which PyTorch compares the two.
  DType promoted(StringRef first, StringRef second);

  /// An int32 scalar and an int32 vector, which may be symbolic.
  nn::Expr size(StringRef name, std::optional<int64_t> fallback = {});
  Value shape(StringRef name);
  // These must be constant.
  int64_t integer(StringRef name, std::optional<int64_t> fallback = {});
  bool flag(StringRef name, bool fallback = false) { return integer(name, fallback) != 0; }
  double real(StringRef name, std::optional<double> fallback = {});
  StringRef text(StringRef name, StringRef fallback = "");
  Shape ints(StringRef name, Dims fallback = {});
  SmallVector<double> reals(StringRef name);
  /// An axis of rows().
  int64_t axis(StringRef name = "dim", std::optional<int64_t> fallback = {});
  /// The axes of self() to reduce; all if none is named.
  Shape axes(StringRef name = "dim");

  void refuseWhatIsUnread() const;

  nn::Builder &b;
  nn::Node &node;

private:
  Attribute argument(StringRef name);
  /// Null for a literal.
  [[nodiscard]] Value operandIn(Attribute argument) const;
  Value valueOf(Attribute argument, std::optional<DType> dtype);
  SmallVector<Attribute> listOf(StringRef name);

  SmallVector<StringRef> readNames;
};

using Operators = nn::OperatorTable<Call>;
const Operators &operators();
nn::Lowering findLowering(Operation *op);

void addActivationOps(Operators &rows);
void addArithmeticOps(Operators &rows);
void addConvolutionOps(Operators &rows);
void addCreationOps(Operators &rows);
void addIndexingOps(Operators &rows);
void addJoiningOps(Operators &rows);
void addNormOps(Operators &rows);
void addProductOps(Operators &rows);
void addProgramOps(Operators &rows);
void addQuantizedOps(Operators &rows);
void addReductionOps(Operators &rows);
void addSequenceOps(Operators &rows);
void addSignalOps(Operators &rows);
void addSortingOps(Operators &rows);
void addViewOps(Operators &rows);

/// The diagonal as a last axis, in the place of the two.
Value diagonalOf(nn::Builder &b, Value x, int64_t offset, int64_t first, int64_t second);
/// The reverse, with zeros elsewhere.
Value embedDiagonal(nn::Builder &b, Value x, int64_t offset, int64_t first, int64_t second);

} // namespace lathe::torch
