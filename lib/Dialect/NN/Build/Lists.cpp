#include "Dialect/NN/Build/Lists.h"

#include "Dialect/NN/Analysis/ShapeValues.h"
#include "Dialect/NN/IR/ListOps.h"

namespace lathe::nn {
namespace {

Value asScalar(Builder &b, Value integer) { return b.reshape(b.asInts(integer), Dims()); }

int64_t knownLength(Value length) {
  const int64_t known = partialInts(length).value_or(Shape{kDynamic})[0];
  LATHE_REQUIRE(known >= 0 || known == kDynamic, "a list cannot have ", known, " items");
  return known;
}

Value orUnknown(Builder &b, Value shape) { return shape ? b.asInts(shape) : b.index(-1); }

Type typeOf(Builder &b, const ListSpec &spec) { return spec.type(b.ops.getContext()); }

} // namespace

bool isList(Type type) {
  auto tensor = dyn_cast<mlir::RankedTensorType>(type);
  return tensor && isa<VariantType>(tensor.getElementType()) &&
         isa_and_nonnull<mlir::DictionaryAttr>(tensor.getEncoding());
}

ListSpec ListSpec::of(Type type) {
  LATHE_REQUIRE(isList(type), "it is not known which list is meant; a list must be made inside ",
                "the signature that uses it");
  auto fields = cast<mlir::DictionaryAttr>(cast<mlir::RankedTensorType>(type).getEncoding());
  auto declared = fields.getAs<mlir::TypeAttr>("declared");
  LATHE_REQUIRE(declared, "a list's type does not say what it holds");
  ListSpec spec{.declared = specOf(declared.getValue())};
  if (auto length = fields.getAs<mlir::IntegerAttr>("length"))
    spec.length = length.getValue().getSExtValue();
  if (auto written = fields.getAs<mlir::TypeAttr>("written"))
    spec.written = specOf(written.getValue());
  return spec;
}

Type ListSpec::type(MLIRContext *context) const {
  LATHE_REQUIRE(isData(declared.dtype), "a list of lists or of handles is not supported");
  mlir::Builder make(context);
  mlir::NamedAttrList fields;
  fields.set("declared", mlir::TypeAttr::get(typeOf(context, declared)));
  if (length != kDynamic)
    fields.set("length", make.getI64IntegerAttr(length));
  if (written)
    fields.set("written", mlir::TypeAttr::get(typeOf(context, *written)));
  return mlir::RankedTensorType::get({}, VariantType::get(context), fields.getDictionary(context));
}

ListSpec ListSpec::join(const ListSpec &other) const {
  LATHE_REQUIRE(declared.dtype == other.declared.dtype, "a list holds ", declared.dtype,
                " on one path and ", other.declared.dtype, " on another");
  ListSpec joined{length == other.length ? length : kDynamic, declared.join(other.declared)};
  // An unwritten list still gives zeros of its own shape, if it has one.
  auto held = [](const ListSpec &list) {
    return list.written || list.declared.isStatic() ? std::optional(list.item()) : std::nullopt;
  };
  const std::optional<Spec> first = held(*this);
  const std::optional<Spec> second = held(other);
  if (written || other.written)
    joined.written = first && second ? first->join(*second) : first ? first : second;
  return joined;
}

std::optional<Shape> elementShapeOf(Value operand) {
  std::optional<Shape> shape =
      hasRank(operand) && rankOf(operand) == 1 ? partialInts(operand) : std::nullopt;
  if (shape)
    llvm::replace(*shape, int64_t{-1}, kDynamic);
  return shape;
}

Value elementShape(Builder &b, const std::optional<Shape> &shape) {
  if (!shape)
    return b.index(-1);
  Shape sizes = *shape;
  llvm::replace(sizes, kDynamic, int64_t{-1});
  return b.ints(sizes);
}

Value makeList(Builder &b, DType dtype, Value length, Value elementShape) {
  length = asScalar(b, length);
  elementShape = orUnknown(b, elementShape);
  const ListSpec spec{knownLength(length), {dtype, elementShapeOf(elementShape)}};
  return ListMakeOp::create(b.ops, b.location, typeOf(b, spec), length, elementShape);
}

Value listFrom(Builder &b, Value tensor) {
  LATHE_REQUIRE(rankOf(tensor) > 0, "a list cannot be made from a scalar");
  const Spec item{dtypeOf(tensor), Shape(Dims(shapeOf(tensor)).drop_front())};
  return ListFromOp::create(b.ops, b.location, typeOf(b, {dimOf(tensor, 0), {item.dtype}, item}),
                            tensor);
}

Value listLength(Builder &b, Value list) {
  if (const int64_t length = ListSpec::of(list).length; length != kDynamic)
    return b.index(length);
  if (auto make = list.getDefiningOp<ListMakeOp>())
    return make.getLength();
  return ListLengthOp::create(b.ops, b.location, b.type({DType::I32, Shape()}), list);
}

Value resizeList(Builder &b, Value list, Value length, bool onlyGrows) {
  length = asScalar(b, length);
  ListSpec spec = ListSpec::of(list);
  int64_t next = knownLength(length);
  if (onlyGrows)
    next = isStatic({next, spec.length}) ? std::max(next, spec.length) : kDynamic;
  if (next != kDynamic && next == spec.length)
    return list;
  spec.length = next;
  return ListResizeOp::create(b.ops, b.location, typeOf(b, spec), list, length, onlyGrows);
}

Value readList(Builder &b, Value list, Value indices, Value elementShape) {
  const ListSpec spec = ListSpec::of(list);
  elementShape = orUnknown(b, elementShape);
  const Spec asked{spec.declared.dtype, elementShapeOf(elementShape)};
  Spec result = asked.compatible(spec.item()) ? asked.meet(spec.item()) : spec.item();
  if (indices) {
    indices = b.asInts(indices);
    LATHE_REQUIRE(rankOf(indices) <= 1, "a list's indices must be a scalar or a vector");
  }
  if (result.shape)
    result.shape = concatDims({indices ? shapeOf(indices) : Shape{spec.length}, *result.shape});
  return ListReadOp::create(b.ops, b.location, b.type(result), list, elementShape, indices);
}

Value writeList(Builder &b, Value list, Value index, Value item) {
  ListSpec spec = ListSpec::of(list);
  LATHE_REQUIRE(spec.declared.compatible(specOf(item)), "a list of ", spec.declared,
                " cannot hold ", specOf(item));
  spec.written = spec.written ? spec.written->join(specOf(item)) : specOf(item);
  return ListWriteOp::create(b.ops, b.location, typeOf(b, spec), list, asScalar(b, index), item);
}

Value appendToList(Builder &b, Value list, Value item) {
  const Value length = listLength(b, list);
  return writeList(b, resizeList(b, list, b.add(length, 1), true), length, item);
}

} // namespace lathe::nn
