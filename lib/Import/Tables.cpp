#include "Import/Tables.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Import/Lowerings.h"

namespace lathe::nn {
namespace {

/// On a table's handle.
constexpr llvm::StringLiteral kValueType = "nn.value_type";

Shape valueShapeOf(Value handle) {
  return variableOf(handle)->hasAttr(kValueType) ? tableValueOf(handle).dims() : Shape();
}

Value readColumn(Builder &b, Value handle, StringRef suffix, DType dtype, Dims row) {
  HandleOp table = variableOf(handle);
  auto read =
      ReadVariableOp::create(b.ops, b.location, b.type({dtype, concatDims({Shape{kDynamic}, row})}),
                             cat(table.getVariable(), suffix));
  read->setDiscardableAttrs(table->getDiscardableAttrDictionary());
  read->removeAttr(kValueType);
  return read;
}

Value readKeys(Builder &b, Value handle) {
  return readColumn(b, handle, kKeysSuffix, dtypeOf(variableOf(handle).getContent()), {});
}

} // namespace

Value makeTableHandle(Builder &b, StringRef name, DType keys, const std::optional<Spec> &value) {
  auto handle =
      HandleOp::create(b.ops, b.location, b.type({DType::Resource, Shape()}), name, b.type({keys}));
  if (value) {
    LATHE_REQUIRE(value->isStatic(), "the shape of a table's values must be known");
    handle->setAttr(kValueType, mlir::TypeAttr::get(b.type(*value)));
  }
  return handle;
}

Spec tableValueOf(Value handle) {
  auto type = variableOf(handle)->getAttrOfType<mlir::TypeAttr>(kValueType);
  LATHE_REQUIRE(type, "its input is no table");
  return specOf(type.getValue());
}

Columns readTable(Builder &b, Value handle) {
  const Spec value = tableValueOf(handle);
  return {readKeys(b, handle), readColumn(b, handle, kValuesSuffix, value.dtype, value.dims())};
}

Columns columnsOf(Builder &b, Value handle, Value keys, Value values) {
  const Shape row = valueShapeOf(handle);
  LATHE_REQUIRE(
      !hasRank(keys) ||
          Spec({dtypeOf(values), concatDims({shapeOf(keys), row})}).compatible(specOf(values)),
      "a table needs one value for each key, not ", specOf(values), " for ", specOf(keys));
  if (hasRank(keys) && hasRank(values) && rankOf(keys) == 1)
    return {keys, values};
  return {b.reshape(keys, Dims(-1)), b.reshape(values, concatDims({Shape{-1}, row}))};
}

void fillTable(Builder &b, Value handle, Value keys, Value values) {
  const Columns columns = columnsOf(b, handle, keys, values);
  const StringRef name = variableOf(handle).getVariable();
  AssignVariableOp::create(b.ops, b.location, columns.keys, cat(name, kKeysSuffix));
  AssignVariableOp::create(b.ops, b.location, columns.values, cat(name, kValuesSuffix));
}

Values lowerTableImport(Builder &b, Node &n) {
  fillTable(b, n[0], n[1], n[2]);
  return {};
}

Values lowerTableFind(Builder &b, Node &n) {
  const Shape row = valueShapeOf(n[0]);
  const Value keys = readKeys(b, n[0]);
  const Value places = b.make<FindOp>(keys, n[1]);
  const Value values = readColumn(b, n[0], kValuesSuffix, dtypeOf(n[2]), row);
  const Shape oneRow = concatDims({Shape{1}, row});
  if (!hasRank(n[2]) || rankOf(n[2]) <= std::ssize(row) ||
      elementCount(shapeOf(n[2])) == elementCount(row))
    return b.gather(b.concat({values, b.reshape(n[2], oneRow)}, 0), places);
  // Each key has a default of its own, and those follow the table's values.
  const Columns defaults = columnsOf(b, n[0], n[1], n[2]);
  const Value own = b.reshape(countTo(b, countOf(b, n[1])), b.shape(n[1]));
  const Value found = b.cast(places, DType::I32);
  return b.gather(b.concat({values, defaults.values}, 0),
                  b.select(b.less(found, b.dim(keys, 0)), found, b.add(found, own)));
}

Values lowerTableSize(Builder &b, Node &n) {
  // A key may have been given twice, but only its first place finds itself.
  const Value keys = readKeys(b, n[0]);
  const Value places = b.make<RangeOp>(b.index(0), b.dim(keys, 0), b.index(1));
  const Value isFirst = b.equal(b.make<FindOp>(keys, keys), b.cast(places, DType::I64));
  return b.reduce(Reduction::Sum, b.cast(isFirst, DType::I64), 0);
}

} // namespace lathe::nn
