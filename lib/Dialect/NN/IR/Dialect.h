#pragma once

#include "Dialect/NN/IR/Traits.h"
#include "Kernels/Kinds.h"
#include "Support/Text.h"
#include "Tensor/Tensor.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <random>

namespace lathe {
using llvm::cast;
using llvm::dyn_cast;
using llvm::dyn_cast_or_null;
using llvm::isa;
using llvm::isa_and_nonnull;
using mlir::Attribute;
using mlir::Location;
using mlir::MLIRContext;
using mlir::ModuleOp;
using mlir::Operation;
using mlir::Type;
using mlir::Value;
using mlir::ValueRange;
using mlir::func::FuncOp;
} // namespace lathe

namespace lathe::nn {

class NNDialect : public mlir::Dialect {
public:
  explicit NNDialect(MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "nn"; }

  Type parseType(mlir::DialectAsmParser &parser) const override;
  void printType(Type type, mlir::DialectAsmPrinter &printer) const override;
  Operation *materializeConstant(mlir::OpBuilder &builder, Attribute value, Type type,
                                 Location location) override;

  using Dialect::addOperations;
};

/// The dtype of an element type or of a tensor type; for a quantized type, its storage.
std::optional<DType> findDType(Type type);
/// These throw for a type that is no tensor of a known dtype.
DType dtypeOf(Type type);
Spec specOf(Type type);
Type typeOf(MLIRContext *context, DType dtype);
mlir::TensorType typeOf(MLIRContext *context, const Spec &spec);
/// `type`, a tensor type, with another shape.
mlir::TensorType withShape(Type type, const std::optional<Shape> &shape);

inline DType dtypeOf(Value value) { return dtypeOf(value.getType()); }
inline Spec specOf(Value value) { return specOf(value.getType()); }
/// These throw if the rank is unknown.
inline Shape shapeOf(Value value) { return specOf(value).dims(); }
inline int64_t rankOf(Value value) { return specOf(value).rank(); }
/// kDynamic if not known. A negative axis counts from the end.
inline int64_t dimOf(Value value, int64_t axis) { return specOf(value).dim(axis); }
inline bool hasRank(Value value) { return isa<mlir::RankedTensorType>(value.getType()); }

/// The name of the source's node or layer from which `op` came, or "".
StringRef layerOf(Operation *op);
/// The op's name in messages: "conv", "add", "reduce sum".
std::string describe(Operation *op);

/// An operand as a shape function sees it: a value in the IR, or a tensor at run time.
class Fact : public Spec {
public:
  explicit Fact(Value value) : Spec(specOf(value)), value(value) {}
  explicit Fact(const Tensor &tensor) : Spec(tensor.spec()), tensor(&tensor) {}

  /// The elements of a short integer tensor, kDynamic where unknown; nothing if their number is.
  [[nodiscard]] std::optional<Shape> ints() const;
  /// As ints(), for a tensor that must have `count` elements.
  [[nodiscard]] Shape ints(int64_t count, StringRef what) const;
  /// The elements, if all are known.
  [[nodiscard]] std::optional<Shape> knownInts() const;
  /// The tensor, if it is known.
  [[nodiscard]] Tensor known() const;

private:
  Value value;
  const Tensor *tensor = nullptr;
};

using Facts = ArrayRef<Fact>;
using Specs = SmallVector<Spec, 2>;
using Inputs = ArrayRef<Tensor>;

/// Throws unless all have one dtype, and returns it.
DType commonDType(Facts operands);

/// What a running program offers its ops.
class Runtime {
public:
  virtual ~Runtime() = default;
  virtual Tensors runRegion(mlir::Region &region, Inputs arguments) = 0;
  /// The state of that name, which lasts from run to run. It is no tensor until first set.
  virtual Tensor &state(StringRef name) = 0;
  /// The generator of a random op that has the given seed; 0 is no seed.
  virtual std::mt19937_64 &generator(Operation *op, uint64_t seed) = 0;
};

/// Runs a Computation's shape function on the types of its operands.
Specs inferResults(Operation *op);
/// Checks the operands of a Computation and runs its kernel.
Tensors evaluate(Operation *op, Inputs operands);
/// Marks an op whose result types are stand-ins, so that only its operands are verified.
constexpr llvm::StringLiteral kHasNoResultTypes = "nn.untyped";
mlir::LogicalResult verifyComputation(Operation *op);

} // namespace lathe::nn

MLIR_DECLARE_EXPLICIT_TYPE_ID(lathe::nn::NNDialect)

#include "Dialect/NN/IR/Interfaces.h.inc"

#define GET_TYPEDEF_CLASSES
#include "Dialect/NN/IR/Types.h.inc"
