#include "Kernels/Movement.h"

#include "Kernels/Transpose.h"
#include "Kernels/Walk.h"

namespace lathe::kernels {
namespace {

/// Where the elements of a box lie inside a tensor.
struct Layout {
  int64_t offset = 0;
  Shape strides;

  Layout(int64_t offset, Shape strides) : offset(offset), strides(std::move(strides)) {}
  /// The box of `whole` that starts at `begin`.
  explicit Layout(Dims whole, Dims begin = {}) : strides(stridesOf(whole)) {
    for (auto [start, stride] : llvm::zip(begin, strides))
      offset += start * stride;
  }
};

void copyBox(Dims box, const Tensor &source, const Layout &from, Tensor &target, const Layout &to) {
  const Walk<2> walk(box, {from.strides, to.strides});
  visitWidth(source.dtype(), [&]<typename T>(T) {
    walk.inParallel([&](int64_t, Walk<2>::Offsets at, int64_t length) {
      const auto [stepIn, stepOut] = walk.steps();
      const T *in = source.data<T>() + from.offset + at[0];
      T *out = target.mutableData<T>() + to.offset + at[1];
      if (stepIn == 1 && stepOut == 1)
        std::copy_n(in, length, out);
      else if (stepIn == 0 && stepOut == 1)
        std::fill_n(out, length, T(*in));
      else
        for (int64_t i = 0; i < length; ++i)
          out[i * stepOut] = in[i * stepIn];
    });
  });
}

Tensor readBox(const Tensor &x, Dims box, const Layout &from) {
  Tensor result(x.dtype(), box);
  copyBox(box, x, from, result, Layout(box));
  return result;
}

/// [batch, rows, columns] -> [batch, columns, rows], in tiles that use whole cache lines.
void transposeMatrices(const Tensor &x, int64_t rows, int64_t columns, Tensor &result) {
  using Word = std::array<char, 4>;
  constexpr int64_t kBand = 64;
  constexpr int64_t kTile = 16;
  const int64_t bands = llvm::divideCeilSigned(columns, kBand);
  const int64_t batch = x.size() / (rows * columns);
  parallelFor(batch * bands, grainFor(rows * kBand), [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const Word *in = x.data<Word>() + task / bands * rows * columns;
      Word *out = result.mutableData<Word>() + task / bands * rows * columns;
      const int64_t start = task % bands * kBand;
      const int64_t end = std::min(columns, start + kBand);
      for (int64_t row = 0; row < rows; row += kTile)
        for (int64_t column = start; column < end; column += 4)
          transposeBlock(in + row * columns + column, columns, out + column * rows + row, rows,
                         std::min(kTile, rows - row), std::min<int64_t>(4, end - column));
    }
  });
}

} // namespace

void writeBox(Tensor &target, const Tensor &box, Dims begin) {
  copyBox(box.shape(), box, Layout(box.shape()), target, Layout(target.shape(), begin));
}

Tensor transpose(const Tensor &x, Dims order) {
  const Shape shape = permute(x.shape(), order);
  const Shape strides = permute(stridesOf(x.shape()), order);
  // The result's axes that are longer than 1, with neighbours that stay neighbours merged.
  Shape sizes;
  Shape steps;
  for (auto [size, stride] : llvm::zip(shape, strides)) {
    if (size == 1)
      continue;
    const bool merges = !steps.empty() && steps.back() == stride * size;
    sizes.push_back(merges ? sizes.pop_back_val() * size : size);
    steps.resize(sizes.size());
    steps.back() = stride;
  }
  const size_t rank = sizes.size();
  if (rank <= 1 || x.size() == 0)
    return x.reshaped(shape);
  if (sizeOf(x.dtype()) != 4 || rank > 3 || steps[rank - 2] != 1 ||
      steps[rank - 1] != sizes[rank - 2])
    return readBox(x, shape, {0, strides});
  Tensor result(x.dtype(), shape);
  transposeMatrices(x, sizes[rank - 1], sizes[rank - 2], result);
  return result;
}

Tensor broadcastTo(const Tensor &x, Dims shape) {
  return readBox(x, shape, {0, broadcastStrides(x.shape(), shape)});
}

Tensor tile(const Tensor &x, Dims multiples) {
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (auto [size, times] : llvm::zip(x.shape(), multiples)) {
    spaced.append({1, size});
    repeated.append({times, size});
    merged.push_back(times * size);
  }
  return broadcastTo(x.reshaped(spaced), repeated).reshaped(merged);
}

Tensor reverse(const Tensor &x, Dims axes) {
  Shape begin(x.rank(), 0);
  Shape steps(x.rank(), 1);
  for (const int64_t axis : axes) {
    begin[axis] = x.dim(axis) - 1;
    steps[axis] = -1;
  }
  return slice(x, begin, x.shape(), steps);
}

Tensor slice(const Tensor &x, Dims begin, Dims sizes, Dims steps) {
  Layout from(x.shape(), begin);
  for (auto [stride, step] : llvm::zip(from.strides, steps))
    stride *= step;
  return readBox(x, sizes, from);
}

Tensor concat(ArrayRef<Tensor> parts, int64_t axis) {
  Shape shape = parts[0].shape();
  for (const Tensor &part : parts.drop_front())
    shape[axis] += part.dim(axis);
  Tensor result(parts[0].dtype(), shape);
  Shape begin(shape.size(), 0);
  for (const Tensor &part : parts) {
    writeBox(result, part, begin);
    begin[axis] += part.dim(axis);
  }
  return result;
}

Tensor updateSlice(const Tensor &x, const Tensor &update, Dims begin) {
  Tensor result = broadcastTo(x, x.shape());
  writeBox(result, update, begin);
  return result;
}

Tensor pad(const Tensor &x, Dims amounts, const Tensor &value) {
  Shape shape = x.shape();
  Shape begin;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    begin.push_back(amounts[2 * axis]);
    size += amounts[2 * axis] + amounts[2 * axis + 1];
  }
  Tensor result = broadcastTo(value.reshaped({}), shape);
  writeBox(result, x, begin);
  return result;
}

Tensor mirrorPad(const Tensor &x, Dims amounts, Mirror mode) {
  const int64_t edge = mode == Mirror::Reflect ? 0 : 1;
  Tensor result = x;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.dim(axis);
    Shape places = iota(-amounts[2 * axis], size + amounts[2 * axis + 1]);
    if (places.size() == size)
      continue;
    for (int64_t &place : places) {
      if (place < 0)
        place = -place - edge;
      else if (place >= size)
        place = 2 * (size - 1) - place + edge;
    }
    Shape shape = result.shape();
    shape[axis] = static_cast<int64_t>(places.size());
    result = gather(result, Tensor::ofInts(DType::I64, shape[axis], places), axis, 0,
                    OutOfRange::Error, shape);
  }
  return result;
}

} // namespace lathe::kernels
