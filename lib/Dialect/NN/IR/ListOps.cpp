#include "Dialect/NN/IR/ListOps.h"

#include "Kernels/Movement.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/ListOps.cpp.inc"

namespace lathe::nn {

void addListFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/ListOps.cpp.inc"
      >();
}

namespace {

struct List {
  /// What all items fit.
  std::optional<Shape> shape;
  /// An item that was never written is no tensor.
  std::vector<Tensor> items;
};

const List &listIn(const Tensor &variant) {
  LATHE_REQUIRE(variant.dtype() == DType::Variant, "expected a list, found ", variant.spec());
  return variant.object<List>();
}

Tensors wrap(List list) {
  return {Tensor::ofObject(DType::Variant, std::make_shared<List>(std::move(list)))};
}

std::optional<Shape> shapeIn(const Tensor &operand) {
  if (operand.rank() == 0)
    return std::nullopt;
  Shape shape = operand.toInts();
  llvm::replace(shape, int64_t{-1}, kDynamic);
  return shape;
}

size_t lengthIn(const Tensor &operand) {
  LATHE_REQUIRE(operand.size() == 1 && operand.toInts()[0] >= 0,
                "a list's length must be one number that is not negative");
  return operand.toInts()[0];
}

size_t checked(const List &list, int64_t index) {
  LATHE_REQUIRE(index >= 0 && index < list.items.size(), "the index ", index,
                " is outside a list of ", counted(list.items.size(), "item"));
  return index;
}

Spec narrowed(const Spec &known, const Spec &more) {
  LATHE_REQUIRE(known.compatible(more), "the list's items differ: ", known, " and ", more);
  return known.meet(more);
}

} // namespace

Tensors ListMakeOp::execute(Inputs in, Runtime &) {
  return wrap({shapeIn(in[1]), std::vector<Tensor>(lengthIn(in[0]))});
}

Tensors ListFromOp::execute(Inputs in, Runtime &) {
  const int64_t length = in[0].dim(0);
  const Dims shape = Dims(in[0].shape()).drop_front();
  List list;
  for (int64_t i = 0; i < length; ++i)
    list.items.push_back(in[0].part(i * elementCount(shape), shape));
  // Without items, only this remembers their shape.
  if (length == 0)
    list.shape = Shape(shape);
  return wrap(std::move(list));
}

Tensors ListLengthOp::execute(Inputs in, Runtime &) {
  return {Tensor::ofInts(DType::I32, {}, static_cast<int64_t>(listIn(in[0]).items.size()))};
}

Tensors ListResizeOp::execute(Inputs in, Runtime &) {
  List list = listIn(in[0]);
  list.items.resize(std::max(lengthIn(in[1]), getOnlyGrows() ? list.items.size() : 0));
  return wrap(std::move(list));
}

Tensors ListReadOp::execute(Inputs in, Runtime &) {
  const List &list = listIn(in[0]);
  const Shape outer = in.size() > 2 ? in[2].shape() : Shape{std::ssize(list.items)};
  const Shape indices = in.size() > 2 ? in[2].toInts() : iota(0, outer[0]);
  const Spec result = specOf(getType());
  Spec item{result.dtype};
  for (const int64_t index : indices)
    if (const Tensor &written = list.items[checked(list, index)])
      item = narrowed(item, written.spec());
  if (!item.isStatic())
    item = narrowed({item.dtype, list.shape}, {item.dtype, shapeIn(in[1])});
  if (!item.isStatic() && result.shape)
    item = narrowed(item, {item.dtype, Shape(Dims(*result.shape).drop_front(outer.size()))});
  for (size_t i = 0; i < list.items.size() && !item.isStatic(); ++i)
    if (list.items[i])
      item = narrowed(item, list.items[i].spec());
  LATHE_REQUIRE(item.isStatic(), "nothing was written to the list, so its items have no shape");

  const Shape row = concatDims({1, item.dims()});
  Tensors rows;
  for (const int64_t index : indices)
    rows.push_back(list.items[index] ? list.items[index].reshaped(row)
                                     : Tensor::zeros(item.dtype, row));
  const Shape shape = concatDims({outer, item.dims()});
  if (rows.size() <= 1)
    return {rows.empty() ? Tensor::zeros(item.dtype, shape) : rows[0].reshaped(shape)};
  Tensor stacked = kernels::concat(rows, 0);
  if (item.dtype == DType::String)
    stacked.retain(in[0]);
  return {stacked};
}

Tensors ListWriteOp::execute(Inputs in, Runtime &) {
  List list = listIn(in[0]);
  LATHE_REQUIRE(in[1].size() == 1, "a list is written at one index at a time");
  narrowed({in[2].dtype(), list.shape}, in[2].spec());
  list.items[checked(list, in[1].toInts()[0])] = in[2];
  return wrap(std::move(list));
}

} // namespace lathe::nn
