#pragma once

#include "Tensor/DType.h"
#include "llvm/Support/MathExtras.h"

#include <limits>
#include <optional>

namespace lathe {

/// Sizes, or any other short list of integers: axes, strides, a permutation.
using Shape = SmallVector<int64_t, 6>;
using Dims = ArrayRef<int64_t>;

/// A size or an element that is known only at run time. It equals MLIR's marker.
constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();
constexpr int64_t kMaxRank = 64;

/// "[1,?,3]"
std::string show(Dims dims);
bool isStatic(Dims dims);
/// The product, or kDynamic. Throws on overflow and on a negative size.
int64_t elementCount(Dims dims);
/// Row-major strides, in elements.
Shape stridesOf(Dims dims);
/// first, first + 1, ... last - 1
Shape iota(int64_t first, int64_t last);
/// dims[order[0]], dims[order[1]], ...
Shape permute(Dims dims, Dims order);
Shape inversePermutation(Dims order);
Shape concatDims(std::initializer_list<Dims> parts);

/// An axis in [-rank, rank) as one in [0, rank). Throws if it is outside.
int64_t resolveAxis(int64_t axis, int64_t rank);
/// The same for several: sorted, each once.
Shape resolveAxes(Dims axes, int64_t rank);

/// Size arithmetic in which kDynamic spreads. Throws on overflow.
int64_t addDims(int64_t a, int64_t b);
int64_t multiplyDims(int64_t a, int64_t b);
/// The better known of two sizes that must be equal. Throws, naming `what`, if they are not.
int64_t mergeDims(int64_t a, int64_t b, StringRef what);
/// The elements that Python's x[start:stop:step] takes from an axis of `size`.
struct SliceRange {
  SliceRange(int64_t size, int64_t start, int64_t stop, int64_t step);
  int64_t first, count;
};

/// NumPy's rule. Throws if the shapes do not fit.
Shape broadcastShapes(Dims a, Dims b);

/// What is known of a tensor before it has values.
struct Spec {
  DType dtype = DType::F32;
  /// Absent if even the rank is unknown.
  std::optional<Shape> shape;

  [[nodiscard]] bool isStatic() const { return shape && lathe::isStatic(*shape); }
  /// Throws if the rank is unknown.
  [[nodiscard]] const Shape &dims() const;
  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(dims().size()); }
  /// kDynamic if the rank is unknown.
  [[nodiscard]] int64_t dim(int64_t axis) const;
  /// Whether one tensor could fit both.
  [[nodiscard]] bool compatible(const Spec &other) const;
  /// What holds if both do. They must be compatible.
  [[nodiscard]] Spec meet(const Spec &other) const;
  /// What holds if either does. The dtypes must be equal.
  [[nodiscard]] Spec join(const Spec &other) const;
  bool operator==(const Spec &) const = default;
};

/// "float32[1,?,3]", or "float32[...]" without a rank.
llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, const Spec &spec);

} // namespace lathe
