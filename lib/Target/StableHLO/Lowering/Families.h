// Each family of StableHLO's ops adds its lowerings, by the op's name without its dialect.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Node.h"

namespace lathe::hlo {

using Lowerings = llvm::StringMap<nn::Lowering>;

/// A scatter with this flag skips only the elements of a window that do not fit, as LiteRT does.
constexpr llvm::StringLiteral kClipsWindows = "nn.clips_windows";

void addComposites(Lowerings &rows);
void addCustomCalls(Lowerings &rows);
void addElementwiseOps(Lowerings &rows);
void addIndexingOps(Lowerings &rows);
void addProductOps(Lowerings &rows);
void addRandomOps(Lowerings &rows);
void addReducingOps(Lowerings &rows);
void addStructureOps(Lowerings &rows);

/// Runs `lowering` on the real numbers of quantized operands, and quantizes the results.
nn::Values lowerQuantized(nn::Builder &b, nn::Node &n, nn::Lowering lowering);
/// `x` in the quantized type of a result, if it has one. Plain integers are its stored numbers.
Value asDeclared(nn::Builder &b, const nn::Node &n, Value x, unsigned result = 0);
/// Holds 4-bit integers one to a byte.
Value storedConstant(nn::Builder &b, mlir::ElementsAttr value);
/// Null for an op that has no row.
nn::Lowering rowFor(StringRef name);
/// Null unless it calls JAX's own spelling of a function that nn has a formula for.
nn::Lowering findJaxFunction(mlir::func::CallOp call);
/// Null unless the custom call `target` is one of LAPACK's that has a lowering.
nn::Lowering findLapackRoutine(StringRef target);

/// The type that the text gives a result; float32 for a quantized one.
Spec declared(const nn::Node &n, unsigned result = 0);
/// Throws unless all sizes are known.
Shape staticShapeOf(Value x);
/// A list with `width` entries for each of `rank` axes, which are all `fallback` if it is missing.
Shape perAxis(const nn::Node &n, StringRef name, int64_t rank, int64_t fallback, int64_t width = 1);

/// One of the op's regions. Those of a custom call are the functions that it names.
mlir::Region &regionOf(const nn::Node &n, unsigned region);
/// Inlines one of the op's regions. One over scalars works on whole tensors too, as nn broadcasts.
nn::Values apply(nn::Builder &b, const nn::Node &n, unsigned region, ValueRange arguments);
/// The op, if all that a region does is to apply a commutative one to its two arguments.
std::optional<Binary> combinerOf(const nn::Node &n, unsigned region = 0);

/// StableHLO's pad. `amounts` is low, high, low, high..., and may be negative.
Value padAndDilate(nn::Builder &b, Value x, Dims amounts, Dims dilations, Value value);
/// The same for amounts in the graph, [rank, 2], which must not be negative.
Value padDynamically(nn::Builder &b, Value x, Value amounts, Dims dilations, Value value);
struct TriangularSystem {
  bool lower, leftSide, unitDiagonal, transposed;
};
/// Solves it for the node's operands, the matrix and the right side.
Value solveSystem(nn::Builder &b, const nn::Node &n, const TriangularSystem &system);
Value choleskyOf(nn::Builder &b, const nn::Node &n, bool upper);
/// Runs one of nn's formulas.
nn::Values formula(nn::Builder &b, const nn::Node &n, StringRef name, const nn::Values &operands);

} // namespace lathe::hlo
