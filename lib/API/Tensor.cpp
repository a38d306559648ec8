#include "API/Bridge.h"

namespace lathe::api {
namespace {

static_assert(static_cast<int>(v1::DType::String) == static_cast<int>(DType::String));

DType checked(v1::DType dtype, Dims shape) {
  if (dtype < v1::DType::Bool || dtype > v1::DType::String)
    misuse(cat("there is no dtype ", static_cast<int>(dtype)));
  LATHE_REQUIRE(shape.size() <= kMaxRank, "a tensor has at most ", kMaxRank, " axes");
  LATHE_REQUIRE(llvm::all_of(shape, [](int64_t size) { return size >= 0; }), "the shape ",
                show(shape), " has a negative size");
  return static_cast<DType>(dtype);
}

StringRef bytesAt(const void *data, size_t size) {
  if (!data && size > 0)
    misuse("the data is a null pointer");
  return {static_cast<const char *>(data), size};
}

struct Loan {
  std::function<void()> deleter;
  ~Loan() {
    if (deleter)
      deleter();
  }
};

} // namespace
} // namespace lathe::api

namespace lathe::v1 {

using api::fromPublic;
using api::guarded;
using api::toPublic;

const char *nameOf(DType dtype) {
  const bool exists =
      lathe::isData(static_cast<lathe::DType>(dtype)) && static_cast<unsigned>(dtype) <= UINT8_MAX;
  return exists ? lathe::nameOf(static_cast<lathe::DType>(dtype)).data() : "";
}

Result<Tensor> Tensor::zeros(DType dtype, const Shape &shape) {
  return guarded([&] { return toPublic(lathe::Tensor::zeros(api::checked(dtype, shape), shape)); });
}

Result<Tensor> Tensor::copy(DType dtype, const Shape &shape, const void *data, size_t byteCount) {
  return guarded([&] {
    // Bytes without an owner are copied.
    return toPublic(
        lathe::Tensor::over(api::checked(dtype, shape), shape, {api::bytesAt(data, byteCount)}));
  });
}

Result<Tensor> Tensor::borrow(DType dtype, const Shape &shape, void *data, size_t byteCount,
                              std::function<void()> deleter) {
  return guarded([&] {
    const auto loan = std::make_shared<api::Loan>();
    Tensor tensor = toPublic(lathe::Tensor::over(api::checked(dtype, shape), shape,
                                                 {api::bytesAt(data, byteCount), loan}));
    LATHE_REQUIRE(tensor.data() == data,
                  dtype == DType::Bool ? "borrowed bools must be 0 or 1"
                                       : cat("the memory is not aligned for ", nameOf(dtype)));
    loan->deleter = std::move(deleter);
    return tensor;
  });
}

Result<Tensor> Tensor::ofStrings(const Shape &shape, std::vector<std::string> strings) {
  return guarded([&] {
    api::checked(DType::String, shape);
    return toPublic(lathe::Tensor::ofStrings(shape, std::move(strings)));
  });
}

DType Tensor::dtype() const { return static_cast<DType>(fromPublic(*this).dtype()); }

std::span<const int64_t> Tensor::shape() const { return fromPublic(*this).shape(); }

size_t Tensor::elementCount() const { return fromPublic(*this).size(); }

size_t Tensor::byteCount() const {
  return dtype() == DType::String ? 0 : fromPublic(*this).raw().size();
}

void *Tensor::data() const {
  return !state || dtype() == DType::String ? nullptr : state->tensor.mutableData<char>();
}

std::span<const std::string_view> Tensor::strings() const {
  return {fromPublic(*this).data<std::string_view>(),
          dtype() == DType::String ? elementCount() : 0};
}

TensorHandle::TensorHandle(Tensor tensor) {
  std::promise<Result<std::vector<Tensor>>> promise;
  promise.set_value(std::vector{std::move(tensor)});
  state = std::make_shared<api::HandleState>(api::HandleState{promise.get_future(), 0});
}

bool TensorHandle::isReady() const {
  return state->run.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

Result<Tensor> TensorHandle::resolve() const {
  const Result<std::vector<Tensor>> &results = state->run.get();
  if (!results)
    return results.error();
  return (*results)[state->index];
}

} // namespace lathe::v1
