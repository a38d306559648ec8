#include "Kernels/Task.h"

namespace lathe::kernels {

size_t View::bytes() const { return multiplyDims(size(), static_cast<int64_t>(sizeOf(dtype))); }

bool View::isDense() const {
  int64_t expected = 1;
  for (auto [length, stride] : llvm::zip(llvm::reverse(shape), llvm::reverse(strides))) {
    if (length != 1 && stride != expected)
      return size() == 0;
    expected *= length;
  }
  return true;
}

View View::broadcastTo(Dims to) const {
  Shape steps(to.size() - shape.size(), 0);
  for (auto [length, stride] : llvm::zip(shape, strides))
    steps.push_back(length == 1 ? 0 : stride);
  return {dtype, to, steps};
}

View View::transposed(Dims order) const {
  return {dtype, permute(shape, order), permute(strides, order)};
}

View View::withLastAxesSwapped() const {
  Shape order = iota(0, rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return transposed(order);
}

std::optional<View> View::reshaped(Dims to) const {
  View result(dtype, to);
  if (isDense())
    return result;
  // From the back, each new axis takes its length out of a run of evenly spaced elements.
  int64_t axis = rank();
  int64_t left = 1;
  int64_t step = 0;
  for (size_t i = to.size(); i-- > 0;) {
    while (left % to[i] != 0) {
      if (shape[--axis] == 1)
        continue;
      if (left == 1)
        step = strides[axis];
      if (strides[axis] != step * left)
        return std::nullopt;
      left *= shape[axis];
    }
    result.strides[i] = step;
    step *= to[i];
    left /= to[i];
  }
  return result;
}

int64_t View::offsetOf(Dims index) const {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}) *
         static_cast<int64_t>(sizeOf(dtype));
}

void Task::operator()(std::initializer_list<const void *> addresses) const {
  SmallVector<char *, 8> list;
  for (const void *address : addresses)
    list.push_back(static_cast<char *>(const_cast<void *>(address)));
  run(list.data());
}

Tensor runOnce(const Task &task, ArrayRef<Tensor> operands, DType dtype, Dims shape) {
  Tensor result(dtype, shape);
  if (result.size() == 0)
    return result;
  Tensor workspace =
      task.workspace ? Tensor(DType::U8, static_cast<int64_t>(task.workspace)) : Tensor();
  SmallVector<char *, 8> list;
  for (const Tensor &operand : operands)
    list.push_back(const_cast<char *>(operand.data<char>()));
  list.append({result.mutableData<char>(), workspace.mutableData<char>()});
  task.run(list.data());
  return result;
}

} // namespace lathe::kernels
