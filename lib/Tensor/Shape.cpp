#include "Tensor/Shape.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

namespace lathe {

std::string show(Dims dims) {
  std::string text;
  for (const int64_t dim : dims)
    text += cat(text.empty() ? "" : ",", dim == kDynamic ? "?" : std::to_string(dim));
  return "[" + text + "]";
}

bool isStatic(Dims dims) { return !llvm::is_contained(dims, kDynamic); }

int64_t elementCount(Dims dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) {
    LATHE_REQUIRE(dim >= 0 || dim == kDynamic, "the shape ", show(dims), " has a negative size");
    count = multiplyDims(count, dim);
  }
  return count;
}

Shape stridesOf(Dims dims) {
  Shape strides(dims.size(), 1);
  for (size_t axis = dims.size(); axis > 1; --axis)
    strides[axis - 2] = multiplyDims(strides[axis - 1], dims[axis - 1]);
  return strides;
}

Shape iota(int64_t first, int64_t last) {
  return llvm::to_vector<6>(llvm::seq(first, std::max(first, last)));
}

Shape permute(Dims dims, Dims order) {
  Shape result;
  for (const int64_t axis : order)
    result.push_back(dims[axis]);
  return result;
}

Shape inversePermutation(Dims order) {
  Shape inverse(order.size());
  for (auto [position, axis] : llvm::enumerate(order))
    inverse[axis] = static_cast<int64_t>(position);
  return inverse;
}

Shape concatDims(std::initializer_list<Dims> parts) {
  Shape result;
  for (const Dims part : parts)
    result.append(part.begin(), part.end());
  return result;
}

int64_t resolveAxis(int64_t axis, int64_t rank) {
  LATHE_REQUIRE(axis >= -rank && axis < rank, "axis ", axis, " is outside [", -rank, ", ", rank,
                ")");
  return axis < 0 ? axis + rank : axis;
}

Shape resolveAxes(Dims axes, int64_t rank) {
  Shape result;
  for (const int64_t axis : axes)
    result.push_back(resolveAxis(axis, rank));
  llvm::sort(result);
  result.erase(llvm::unique(result), result.end());
  return result;
}

int64_t addDims(int64_t a, int64_t b) {
  int64_t sum = kDynamic;
  LATHE_REQUIRE(a == kDynamic || b == kDynamic || !__builtin_add_overflow(a, b, &sum),
                "a size overflows 64 bits");
  return sum;
}

int64_t multiplyDims(int64_t a, int64_t b) {
  if (a == 0 || b == 0)
    return 0;
  int64_t product = kDynamic;
  LATHE_REQUIRE(a == kDynamic || b == kDynamic || !__builtin_mul_overflow(a, b, &product),
                "a size overflows 64 bits");
  return product;
}

int64_t mergeDims(int64_t a, int64_t b, StringRef what) {
  LATHE_REQUIRE(a == b || a == kDynamic || b == kDynamic, what, " differ: ", a, " and ", b);
  return a == kDynamic ? b : a;
}

SliceRange::SliceRange(int64_t size, int64_t start, int64_t stop, int64_t step) {
  LATHE_REQUIRE(step != 0, "a slice's step is 0");
  auto place = [&](int64_t position) {
    const int64_t lowest = step > 0 ? 0 : -1;
    return std::clamp(position < 0 ? position + size : position, lowest, size + lowest);
  };
  first = place(start);
  count = std::max<int64_t>(0, llvm::divideCeilSigned(place(stop) - first, step));
}

Shape broadcastShapes(Dims a, Dims b) {
  Shape result(a.size() > b.size() ? a : b);
  const Dims shorter = a.size() > b.size() ? b : a;
  for (auto [size, other] : llvm::zip(llvm::reverse(result), llvm::reverse(shorter))) {
    if (size == 1 || (size == kDynamic && other != 1))
      size = other;
    LATHE_REQUIRE(other == size || other == 1 || other == kDynamic, "the shapes ", show(a), " and ",
                  show(b), " do not broadcast");
  }
  return result;
}

const Shape &Spec::dims() const {
  if (!shape)
    fail("an operand's rank is unknown; give the model's inputs shapes with --input-shape");
  return *shape;
}

int64_t Spec::dim(int64_t axis) const {
  return shape ? (*shape)[resolveAxis(axis, rank())] : kDynamic;
}

bool Spec::compatible(const Spec &other) const {
  if (dtype != other.dtype)
    return false;
  return !shape || !other.shape || llvm::equal(*shape, *other.shape, [](int64_t a, int64_t b) {
    return a == b || a == kDynamic || b == kDynamic;
  });
}

Spec Spec::meet(const Spec &other) const {
  if (!shape || !other.shape)
    return shape ? *this : other;
  Shape merged = *shape;
  for (auto [size, otherSize] : llvm::zip(merged, *other.shape))
    size = mergeDims(size, otherSize, "sizes");
  return {dtype, merged};
}

Spec Spec::join(const Spec &other) const {
  if (!shape || !other.shape || shape->size() != other.shape->size())
    return {dtype, std::nullopt};
  Shape joined = *shape;
  for (auto [size, otherSize] : llvm::zip(joined, *other.shape))
    size = size == otherSize ? size : kDynamic;
  return {dtype, joined};
}

llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, const Spec &spec) {
  return stream << spec.dtype << (spec.shape ? show(*spec.shape) : "[...]");
}

} // namespace lathe
