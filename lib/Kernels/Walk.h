#pragma once

#include "Kernels/Task.h"
#include "Support/Parallel.h"

#include <array>

namespace lathe::kernels {

/// The strides that read a tensor of shape `from` as if it were broadcast to `to`.
inline Shape broadcastStrides(Dims from, Dims to) {
  return View(DType::F32, from).broadcastTo(to).strides;
}

/// Visits a shape in row-major order, a run at a time, tracking a position in each of N strided
/// operands. Axes that are contiguous in all of them are merged, so runs are as long as can be.
template <size_t N>
class Walk {
public:
  using Offsets = std::array<int64_t, N>;

  Walk(Dims shape, const std::array<Shape, N> &strides) : total(elementCount(shape)) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1)
        continue;
      Axis next{shape[axis], {}};
      bool merges = !axes.empty();
      for (size_t i = 0; i < N; ++i) {
        next.steps[i] = strides[i][axis];
        merges = merges && axes.back().steps[i] == next.steps[i] * next.size;
      }
      if (merges)
        next.size *= axes.pop_back_val().size;
      axes.push_back(next);
    }
    if (axes.empty())
      axes.push_back({1, {}});
  }

  /// How far each operand moves from one element of a run to the next.
  [[nodiscard]] const Offsets &steps() const { return axes.back().steps; }

  [[nodiscard]] int64_t size() const { return total; }
  /// The length of a whole run.
  [[nodiscard]] int64_t runLength() const { return axes.back().size; }

  /// Calls `run(position, offsets, length)` for the elements in [first, last).
  template <typename Run>
  void over(int64_t first, int64_t last, Run &&run) const {
    if (first >= last)
      return;
    if (axes.size() == 1) {
      Offsets offsets = steps();
      for (int64_t &offset : offsets)
        offset *= first;
      return run(first, offsets, last - first);
    }
    if (axes.size() == 2) {
      const auto [outer, inner] = std::pair(axes[0], axes[1]);
      for (int64_t i = first / inner.size, j = first % inner.size; first < last; ++i, j = 0) {
        Offsets offsets;
        for (size_t k = 0; k < N; ++k)
          offsets[k] = i * outer.steps[k] + j * inner.steps[k];
        const int64_t length = std::min(last - first, inner.size - j);
        run(first, offsets, length);
        first += length;
      }
      return;
    }
    Shape index(axes.size());
    Offsets offsets{};
    int64_t rest = first;
    for (size_t axis = axes.size(); axis-- > 0; rest /= axes[axis].size)
      move(index, offsets, axis, rest % axes[axis].size);
    while (first < last) {
      const int64_t length = std::min(last - first, axes.back().size - index.back());
      run(first, offsets, length);
      first += length;
      size_t axis = axes.size() - 1;
      for (move(index, offsets, axis, length); axis > 0 && index[axis] == axes[axis].size; --axis) {
        move(index, offsets, axis, -axes[axis].size);
        move(index, offsets, axis - 1, 1);
      }
    }
  }

  template <typename Run>
  void inOrder(Run &&run) const {
    over(0, total, run);
  }

  template <typename Run>
  void inParallel(Run &&run) const {
    if (total <= grainFor(1))
      return inOrder(run);
    parallelFor(total, grainFor(1), [&](int64_t first, int64_t last) { over(first, last, run); });
  }

private:
  struct Axis {
    int64_t size;
    Offsets steps;
  };

  void move(Shape &index, Offsets &offsets, size_t axis, int64_t distance) const {
    index[axis] += distance;
    for (size_t i = 0; i < N; ++i)
      offsets[i] += distance * axes[axis].steps[i];
  }

  int64_t total;
  SmallVector<Axis, 6> axes;
};

/// A shape seen as [outer, length, inner] around one axis.
struct AroundAxis {
  AroundAxis(Dims shape, int64_t axis)
      : outer(elementCount(shape.take_front(axis))), length(shape[axis]),
        inner(elementCount(shape.drop_front(axis + 1))) {}
  int64_t outer, length, inner;
};

/// `shape` as [outer, length, inner], if no axis longer than 1 lies between the sorted `axes`.
inline std::optional<Shape> aroundAxes(Dims shape, Dims axes) {
  if (axes.empty())
    return Shape{elementCount(shape), 1, 1};
  for (int64_t axis = axes.front(); axis < axes.back(); ++axis)
    if (shape[axis] != 1 && !llvm::is_contained(axes, axis))
      return std::nullopt;
  return Shape{elementCount(shape.take_front(axes.front())), elementCount(permute(shape, axes)),
               elementCount(shape.drop_front(axes.back() + 1))};
}

/// Calls `visit(T{})` with a trivial type as wide as `dtype`, for kernels that only move elements.
template <typename Visitor>
void visitWidth(DType dtype, Visitor &&visit) {
  switch (sizeOf(dtype)) {
  case 1:
    return visit(std::array<char, 1>{});
  case 2:
    return visit(std::array<char, 2>{});
  case 4:
    return visit(std::array<char, 4>{});
  case 8:
    return visit(std::array<char, 8>{});
  default:
    return visit(std::array<char, 16>{});
  }
}

/// The widest dtype of the same family. Plain kernels compute in it and round once at the end.
constexpr DType wideOf(DType dtype) {
  if (isFloat(dtype))
    return DType::F64;
  if (isComplex(dtype))
    return DType::C128;
  return dtype == DType::U64 ? DType::U64 : DType::I64;
}

/// Calls `visit(T{})` with the C++ type of wideOf(dtype).
template <typename Visitor>
void visitWide(DType dtype, Visitor &&visit) {
  LATHE_REQUIRE(isNumeric(dtype), "expected numbers, found ", dtype);
  if (isFloat(dtype))
    return visit(double{});
  if (isComplex(dtype))
    return visit(std::complex<double>{});
  if (dtype == DType::U64)
    return visit(uint64_t{});
  return visit(int64_t{});
}

/// Plain kernels widen this many elements at a time.
constexpr int64_t kChunk = 128;

/// Whether the float32 vector kernels are precise enough for `dtype`.
constexpr bool fitsFloat32(DType dtype) { return isFloat(dtype) && dtype != DType::F64; }

} // namespace lathe::kernels
