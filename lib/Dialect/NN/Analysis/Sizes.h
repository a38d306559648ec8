// Sizes as formulas. Types keep `?`; this says which of them are equal.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace lathe::nn {

/// A polynomial in symbols, which are numbered by the SizeAnalysis that made it.
class Formula {
public:
  using Symbols = SmallVector<unsigned, 2>;

  Formula(int64_t constant = 0);
  static Formula symbol(unsigned number);

  Formula operator+(const Formula &other) const;
  Formula operator*(const Formula &other) const;
  /// Nothing unless `divisor` is one term that divides every term.
  [[nodiscard]] std::optional<Formula> dividedBy(const Formula &divisor) const;
  [[nodiscard]] std::optional<int64_t> constant() const;
  bool operator==(const Formula &) const = default;
  bool operator<(const Formula &other) const { return terms < other.terms; }

  /// The coefficient, never 0, of each sorted product of symbols.
  std::map<Symbols, int64_t> terms;
};

using Formulas = std::vector<Formula>;

/// Traces sizes back to where they come from. What it cannot trace gets a symbol of its own, so
/// equal formulas are equal sizes. It remembers its answers: ops may be added, but not changed.
class SizeAnalysis {
public:
  /// The size of an axis of `value`, or else one of its elements.
  struct Origin {
    Value value;
    int64_t position;
    bool isElement;
  };

  /// `x` must have a rank.
  Formula dim(Value x, int64_t axis);
  Formulas dims(Value x);
  /// The elements of a short integer tensor; nothing for any other value.
  std::optional<Formulas> elements(Value x);
  /// Whether `indices` is 0, 1, ... count - 1.
  bool countsUpTo(Value indices, const Formula &count);

  [[nodiscard]] bool isNonNegative(const Formula &size) const;
  [[nodiscard]] SmallVector<Origin> originsOf(const Formula &size) const;
  /// An int32 scalar. The origins must be in scope.
  Value build(Builder &b, const Formula &size) const;

  /// Asked about the results of ops that the analysis does not know. It must not ask in a circle.
  std::function<std::optional<Formula>(Value, int64_t)> otherDim;

private:
  using Axis = std::pair<Value, int64_t>;

  Formula symbolFor(const Origin &origin);
  std::optional<Formula> traceDim(Value x, int64_t axis);
  std::optional<Formula> traceLoop(Operation *loop, unsigned position, int64_t axis);
  std::optional<Formula> traceBroadcast(ValueRange operands, int64_t fromEnd);
  std::optional<Formula> traceReshape(Value input, Value shape, int64_t axis);
  std::optional<Formula> traceLayout(Operation *op, Value x, int64_t axis);
  std::optional<Formula> traceSlicing(Operation *op, int64_t axis);
  std::optional<Formulas> traceElements(mlir::OpResult x);
  std::optional<Formulas> traceMoved(mlir::OpResult x, size_t moved);

  std::vector<Origin> origins;
  llvm::DenseMap<std::tuple<Value, int64_t, unsigned>, unsigned> symbols;
  llvm::MapVector<Axis, Formula> knownDims;
  llvm::MapVector<Value, Formulas> knownElements;
  /// The axes of loop values that were seen to change.
  llvm::DenseSet<Axis> changing;
  int depth = 0;
};

} // namespace lathe::nn
