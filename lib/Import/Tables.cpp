#include "Import/Tables.h"

#include "Dialect/NN/IR/TableOps.h"
#include "Import/Lowerings.h"

namespace lathe::nn {
namespace {

std::string columnOf(Value handle, StringRef column) {
  return cat(variableOf(handle).getVariable(), "/", column);
}

Value readColumn(Builder &b, Value handle, StringRef column, DType dtype) {
  return ReadVariableOp::create(b.ops, b.location, b.type({dtype, Shape{kDynamic}}),
                                columnOf(handle, column));
}

Value readKeys(Builder &b, Value handle) {
  return readColumn(b, handle, "keys", dtypeOf(variableOf(handle).getContent()));
}

} // namespace

Value makeTableHandle(Builder &b, StringRef name, DType keys) {
  return HandleOp::create(b.ops, b.location, b.type({DType::Resource, Shape()}), name,
                          b.type({keys}));
}

void fillTable(Builder &b, Value handle, Value keys, Value values) {
  LATHE_REQUIRE(Spec({dtypeOf(values), specOf(keys).shape}).compatible(specOf(values)),
                "a table needs one value for each key, not ", specOf(values), " for ",
                specOf(keys));
  for (const auto &[column, content] : {std::pair("keys", keys), std::pair("values", values)})
    AssignVariableOp::create(b.ops, b.location,
                             rankOf(content) == 1 ? content : b.reshape(content, Dims(-1)),
                             columnOf(handle, column));
}

Values lowerTableImport(Builder &b, Node &n) {
  fillTable(b, n[0], n[1], n[2]);
  return {};
}

Values lowerTableFind(Builder &b, Node &n) {
  const Value places = b.make<FindOp>(readKeys(b, n[0]), n[1]);
  const Value values = readColumn(b, n[0], "values", dtypeOf(n[2]));
  return b.gather(b.concat({values, b.reshape(n[2], Dims(1))}, 0), places);
}

Values lowerTableSize(Builder &b, Node &n) {
  // A key may have been given twice, but only its first place finds itself.
  const Value keys = readKeys(b, n[0]);
  const Value places = b.make<RangeOp>(b.index(0), b.dim(keys, 0), b.index(1));
  const Value isFirst = b.equal(b.make<FindOp>(keys, keys), b.cast(places, DType::I64));
  return b.reduce(Reduction::Sum, b.cast(isFirst, DType::I64), 0);
}

} // namespace lathe::nn
