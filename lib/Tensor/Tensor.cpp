#include "Tensor/Tensor.h"

#include "Support/Memory.h"
#include "Support/Text.h"
#include "Tensor/Cast.h"

#include <cstring>

namespace lathe {
namespace {

constexpr size_t kAlignment = 64;

size_t checkedByteCount(DType dtype, Dims shape) {
  LATHE_REQUIRE(isStatic(shape), "the shape ", show(shape), " is not fully known");
  return multiplyDims(elementCount(shape), static_cast<int64_t>(sizeOf(dtype)));
}

template <typename T>
Tensor copyOf(DType dtype, Dims shape, ArrayRef<T> values) {
  Tensor result(dtype, shape);
  LATHE_REQUIRE(result.size() == values.size(), "the shape ", show(shape), " does not hold ",
                counted(values.size(), "value"));
  std::copy(values.begin(), values.end(), result.mutableData<T>());
  return result;
}

} // namespace

Tensor::Tensor(DType dtype, Dims shape) : type(dtype), dims(shape) {
  const size_t size = checkedByteCount(dtype, shape);
  // Aligned by hand: aligned_alloc splits blocks, which keeps malloc from reusing them.
  const std::shared_ptr<void> memory = allocate(size + kAlignment);
  void *block = memory.get();
  LATHE_REQUIRE(block, "a ", spec(), " tensor needs ", byteSize(size),
                ", more memory than there is");
  owner = memory;
  size_t space = size + kAlignment;
  elements = static_cast<char *>(std::align(kAlignment, size, block, space));
  count = static_cast<int64_t>(size / sizeOf(dtype));
}

Tensor Tensor::zeros(DType dtype, Dims shape) {
  Tensor result(dtype, shape);
  std::memset(result.mutableData<char>(), 0, result.raw().size());
  return result;
}

Tensor Tensor::over(DType dtype, Dims shape, const Bytes &bytes) {
  LATHE_REQUIRE(isNumeric(dtype), "a ", dtype, " tensor cannot be read from raw bytes");
  const size_t size = checkedByteCount(dtype, shape);
  LATHE_REQUIRE(size == bytes.view.size(), "a ", Spec{dtype, Shape(shape)}, " tensor needs ", size,
                " bytes, but has ", bytes.view.size());
  if (dtype == DType::Bool && llvm::any_of(bytes.view.bytes(), [](uint8_t b) { return b > 1; }))
    return over(DType::U8, shape, bytes).cast(DType::Bool);
  if (!bytes.owner || reinterpret_cast<uintptr_t>(bytes.view.data()) % sizeOf(realOf(dtype))) {
    Tensor copy(dtype, shape);
    std::copy_n(bytes.view.data(), size, copy.mutableData<char>());
    return copy;
  }
  Tensor result;
  result.type = dtype;
  result.dims = Shape(shape);
  result.count = elementCount(shape);
  result.elements = bytes.view.data();
  result.owner = bytes.owner;
  return result;
}

Tensor Tensor::ofStrings(Dims shape, std::vector<std::string> strings) {
  Tensor holder;
  const auto held = std::make_shared<std::vector<std::string>>(std::move(strings));
  holder.owner = held;
  const std::vector<std::string_view> views(held->begin(), held->end());
  Tensor result = copyOf<std::string_view>(DType::String, shape, views);
  result.retain(holder);
  return result;
}

Tensor Tensor::ofInts(DType dtype, Dims shape, ArrayRef<int64_t> values) {
  return copyOf(DType::I64, shape, values).cast(dtype);
}

Tensor Tensor::ofDoubles(DType dtype, Dims shape, ArrayRef<double> values) {
  return copyOf(DType::F64, shape, values).cast(dtype);
}

Tensor Tensor::ofObject(DType dtype, const std::shared_ptr<void> &object) {
  Tensor holder;
  holder.owner = object;
  Tensor result = copyOf<void *>(dtype, {}, {object.get()});
  result.retain(holder);
  return result;
}

Tensor Tensor::reshaped(Dims shape) const {
  LATHE_REQUIRE(elementCount(shape) == count, "cannot reshape ", show(dims), " to ", show(shape));
  return part(0, shape);
}

Tensor Tensor::part(int64_t first, Dims shape) const {
  Tensor result = *this;
  result.dims = Shape(shape);
  result.count = elementCount(shape);
  LATHE_REQUIRE(first >= 0 && result.count >= 0 && result.count <= count - first,
                "a part lies outside its tensor");
  result.elements += first * sizeOf(type);
  return result;
}

Tensor Tensor::cast(DType to) const {
  if (to == type)
    return *this;
  Tensor result(to, dims);
  castRun(type, to)(elements, 1, result.mutableData<char>(), count);
  return result;
}

Shape Tensor::toInts() const {
  if (type == DType::I32)
    return {data<int32_t>(), data<int32_t>() + count};
  return Shape(cast(DType::I64).values<int64_t>());
}

std::vector<double> Tensor::toDoubles() const { return cast(DType::F64).values<double>().vec(); }

bool Tensor::isSplat() const {
  return count > 0 && raw().drop_front(sizeOf(type)) == raw().drop_back(sizeOf(type));
}

void Tensor::retain(const Tensor &source) {
  if (source.owner != owner)
    owner = std::make_shared<std::pair<decltype(owner), decltype(owner)>>(owner, source.owner);
}

} // namespace lathe
