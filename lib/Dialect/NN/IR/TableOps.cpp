#include "Dialect/NN/IR/TableOps.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/TableOps.cpp.inc"

namespace lathe::nn {

void addTableFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/TableOps.cpp.inc"
      >();
}

namespace {

StringRef bytesOf(const Tensor &tensor, int64_t index) {
  if (tensor.dtype() == DType::String)
    return tensor.data<std::string_view>()[index];
  return tensor.raw().substr(index * sizeOf(tensor.dtype()), sizeOf(tensor.dtype()));
}

} // namespace

Specs FindOp::infer(Facts in) {
  const DType dtype = commonDType(in);
  LATHE_REQUIRE(isInteger(dtype) || dtype == DType::Bool || dtype == DType::String,
                "keys cannot be ", dtype);
  LATHE_REQUIRE(!in[0].shape || in[0].rank() == 1, "the keys must be a vector, not ", in[0]);
  return {{DType::I64, in[1].shape}};
}

Tensors FindOp::compute(Inputs in, ArrayRef<Spec> out) {
  const Tensor &keys = in[0];
  const Tensor &wanted = in[1];
  // A table is far larger than a query, so it is the query that is hashed.
  llvm::DenseMap<StringRef, int64_t> places;
  for (int64_t i = 0; i < wanted.size(); ++i)
    places[bytesOf(wanted, i)] = keys.size();
  for (int64_t i = keys.size(); i-- > 0;)
    if (const auto found = places.find(bytesOf(keys, i)); found != places.end())
      found->second = i;
  Tensor result(DType::I64, out[0].dims());
  for (int64_t i = 0; i < wanted.size(); ++i)
    result.mutableData<int64_t>()[i] = places[bytesOf(wanted, i)];
  return {result};
}

} // namespace lathe::nn
