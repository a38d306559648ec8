#include "Kernels/Search.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Reduce.h"
#include "llvm/ADT/StringMap.h"

namespace lathe::kernels {
namespace {

Tensor differsFromZero(const Tensor &x) {
  return x.dtype() == DType::Bool ? x : binary(Binary::NotEqual, x, Tensor::zeros(x.dtype(), {}));
}

double largestFinite(DType dtype) {
  if (isNarrowFloat(dtype))
    return dtype == DType::F16 ? 0x1.ffcp15 : 0x1.fep127;
  return dtype == DType::F32 ? std::numeric_limits<float>::max()
                             : std::numeric_limits<double>::max();
}

} // namespace

int64_t countNonzero(const Tensor &x) {
  const Tensor flags = differsFromZero(x);
  return llvm::count(flags.values<bool>(), true);
}

Tensor nonzero(const Tensor &x) {
  const Tensor flags = differsFromZero(x);
  const Shape strides = stridesOf(x.shape());
  Tensor result(DType::I64, {countNonzero(flags), x.rank()});
  auto *next = result.mutableData<int64_t>();
  for (int64_t i = 0; i < flags.size(); ++i)
    if (flags.data<bool>()[i])
      for (auto [stride, size] : llvm::zip(strides, x.shape()))
        *next++ = i / stride % size;
  return result;
}

Tensors unique(const Tensor &x) {
  const bool isText = x.dtype() == DType::String;
  // Adding 0 makes -0 and 0 the same bytes.
  const Tensor keys = isText ? x : binary(Binary::Add, x, Tensor::zeros(x.dtype(), {}));
  const Tensor comparable = binary(Binary::Equal, x, x);
  const size_t width = sizeOf(x.dtype());
  llvm::StringMap<int32_t> seen;
  Shape firsts;
  Tensor positions(DType::I32, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    const StringRef key =
        isText ? StringRef(x.data<std::string_view>()[i]) : keys.raw().substr(i * width, width);
    auto position = static_cast<int32_t>(firsts.size());
    if (comparable.data<bool>()[i])
      position = seen.try_emplace(key, position).first->second;
    if (position == firsts.size())
      firsts.push_back(i);
    positions.mutableData<int32_t>()[i] = position;
  }
  const auto count = static_cast<int64_t>(firsts.size());
  return {gather(x, Tensor::ofInts(DType::I64, count, firsts), 0, 0, OutOfRange::Error, count),
          positions};
}

Tensor emptySegmentValue(Reduction kind, DType dtype) {
  if (!isFloat(dtype) || (kind != Reduction::Max && kind != Reduction::Min))
    return identityOf(kind, dtype);
  return Tensor::ofDoubles(dtype, {}, largestFinite(dtype) * (kind == Reduction::Max ? -1 : 1));
}

Binary combinerOf(Reduction kind) {
  if (kind == Reduction::Sum || kind == Reduction::Prod)
    return kind == Reduction::Sum ? Binary::Add : Binary::Mul;
  return kind == Reduction::Max ? Binary::Max : Binary::Min;
}

Tensor segmentReduce(Reduction kind, const Tensor &x, const Tensor &ids, Dims resultShape) {
  for (const int32_t id : ids.values<int32_t>())
    LATHE_REQUIRE(id < resultShape[0], "the id ", id, " is not below ", resultShape[0]);
  const DType wide = isNarrowFloat(x.dtype()) ? DType::F32 : x.dtype();
  const Tensor empty = broadcastTo(emptySegmentValue(kind, x.dtype()).cast(wide), resultShape);
  return scatterNd(empty, ids.reshaped({ids.size(), 1}), x.cast(wide), combinerOf(kind),
                   OutOfRange::Zero)
      .cast(x.dtype());
}

} // namespace lathe::kernels
