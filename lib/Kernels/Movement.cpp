#include "Kernels/Movement.h"

#include "Kernels/Transpose.h"
#include "Kernels/Walk.h"

namespace lathe::kernels {
namespace {

Tensor read(const Tensor &x, const View &from, int64_t offset = 0) {
  Tensor result(x.dtype(), from.shape);
  copyTask(from, result)({x.data<char>() + offset, result.data<char>()});
  return result;
}

/// [batch, rows, columns] -> [batch, columns, rows], in tiles that use whole cache lines.
void transposeMatrices(Addresses at, int64_t batch, int64_t rows, int64_t columns) {
  using Word = std::array<char, 4>;
  constexpr int64_t kBand = 64;
  constexpr int64_t kTile = 16;
  const int64_t bands = llvm::divideCeilSigned(columns, kBand);
  parallelFor(batch * bands, grainFor(rows * kBand), [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const Word *in = at.get<Word>(0) + task / bands * rows * columns;
      Word *out = at.get<Word>(1) + task / bands * rows * columns;
      const int64_t start = task % bands * kBand;
      const int64_t end = std::min(columns, start + kBand);
      for (int64_t row = 0; row < rows; row += kTile)
        for (int64_t column = start; column < end; column += 4)
          transposeBlock(in + row * columns + column, columns, out + column * rows + row, rows,
                         std::min(kTile, rows - row), std::min<int64_t>(4, end - column));
    }
  });
}

/// [batch, rows, columns] of the matrices whose transposes `view` shows, if that is all it does.
std::optional<Shape> transposedMatrices(const View &view) {
  // The axes that are longer than 1, with neighbours that stay neighbours merged.
  Shape sizes;
  Shape steps;
  for (auto [size, stride] : llvm::zip(view.shape, view.strides)) {
    if (size == 1)
      continue;
    const bool merges = !steps.empty() && steps.back() == stride * size;
    sizes.push_back(merges ? sizes.pop_back_val() * size : size);
    steps.resize(sizes.size());
    steps.back() = stride;
  }
  if (sizes.size() == 2 && steps == Shape{1, sizes[0]})
    return Shape{1, sizes[1], sizes[0]};
  if (sizes.size() == 3 && steps == Shape{sizes[1] * sizes[2], 1, sizes[1]})
    return Shape{sizes[0], sizes[2], sizes[1]};
  return std::nullopt;
}

} // namespace

Task copyTask(const View &from, const View &to) {
  if (from.size() == 0)
    return {[](Addresses) {}};
  if (from.isDense() && to.isDense() && from.size() <= grainFor(1))
    return {[bytes = from.bytes()](Addresses at) { std::memcpy(at.get(1), at.get(0), bytes); }};
  if (sizeOf(from.dtype) == 4 && to.isDense())
    if (const std::optional<Shape> matrices = transposedMatrices(from))
      return {[m = *matrices](Addresses at) { transposeMatrices(at, m[0], m[1], m[2]); }};
  Task task;
  visitWidth(from.dtype, [&]<typename T>(T) {
    task.run = [walk = Walk<2>(from.shape, {from.strides, to.strides})](Addresses at) {
      walk.inParallel([&](int64_t, Walk<2>::Offsets offsets, int64_t length) {
        const auto [stepIn, stepOut] = walk.steps();
        const T *in = at.get<T>(0) + offsets[0];
        T *out = at.get<T>(1) + offsets[1];
        if (stepIn == 1 && stepOut == 1)
          std::copy_n(in, length, out);
        else if (stepIn == 0 && stepOut == 1)
          std::fill_n(out, length, T(*in));
        else
          for (int64_t i = 0; i < length; ++i)
            out[i * stepOut] = in[i * stepIn];
      });
    };
  });
  return task;
}

void writeBox(Tensor &target, const Tensor &box, Dims begin) {
  const View whole(target);
  copyTask(box, {box.dtype(), box.shape(), whole.strides})(
      {box.data<char>(), target.data<char>() + whole.offsetOf(begin)});
}

Tensor transpose(const Tensor &x, Dims order) {
  const View view = View(x).transposed(order);
  return view.isDense() ? x.reshaped(view.shape) : read(x, view);
}

Tensor broadcastTo(const Tensor &x, Dims shape) { return read(x, View(x).broadcastTo(shape)); }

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
  View box(x);
  const int64_t offset = box.offsetOf(begin);
  box.shape = Shape(sizes);
  for (auto [stride, step] : llvm::zip(box.strides, steps))
    stride *= step;
  return read(x, box, offset);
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

Task padTask(const View &x, Dims amounts) {
  View whole = x;
  for (auto [axis, size] : llvm::enumerate(whole.shape))
    size += amounts[2 * axis] + amounts[2 * axis + 1];
  whole = whole.dense();
  // The borders of each axis in turn, inside those of the axes before it.
  std::vector<std::pair<int64_t, Task>> borders;
  View box = whole;
  Shape begin(x.rank(), 0);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    for (const int side : {1, 0}) {
      box.shape[axis] = amounts[2 * axis + side];
      begin[axis] = side * (amounts[2 * axis] + x.shape[axis]);
      if (box.size() > 0)
        borders.emplace_back(whole.offsetOf(begin),
                             copyTask(View(x.dtype, {}).broadcastTo(box.shape), box));
    }
    box.shape[axis] = x.shape[axis];
    begin[axis] = amounts[2 * axis];
  }
  return {[borders, copy = copyTask(x, box), inside = whole.offsetOf(begin)](Addresses at) {
    for (const auto &[offset, fill] : borders)
      fill({at.get(1), at.get(2) + offset});
    copy({at.get(0), at.get(2) + inside});
  }};
}

Tensor pad(const Tensor &x, Dims amounts, const Tensor &value) {
  Shape shape = x.shape();
  for (auto [axis, size] : llvm::enumerate(shape))
    size += amounts[2 * axis] + amounts[2 * axis + 1];
  return runOnce(padTask(x, amounts), {x, value.reshaped({})}, x.dtype(), shape);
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
