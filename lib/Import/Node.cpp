#include "Import/Node.h"

#include "Dialect/NN/IR/Constants.h"
#include "Import/Importer.h"

namespace lathe::nn {

Value Node::operator[](size_t index) const {
  LATHE_REQUIRE(optional(index), "its input ", index, " is missing");
  return operands[index];
}

Value Node::optional(size_t index) const {
  return index < operands.size() ? operands[index] : Value();
}

Values Node::range(size_t first, std::optional<size_t> count) const {
  Values values;
  for (size_t i = first; count ? i - first < *count : i < operands.size(); ++i)
    values.push_back((*this)[i]);
  return values;
}

Shape Node::constantInts(size_t index, StringRef what) const {
  if (std::optional<Shape> elements = nn::constantInts((*this)[index]))
    return *elements;
  fail(what, " must be constant");
}

int64_t Node::constantInt(size_t index, StringRef what) const {
  const Shape elements = constantInts(index, what);
  LATHE_REQUIRE(elements.size() == 1, what, " must be one number");
  return elements[0];
}

bool Node::lacksOptional(StringRef name) const {
  if (optionalAttributes)
    optionalAttributes->push_back(name.str());
  return !op->hasAttr(name);
}

int64_t Node::integer(StringRef name, std::optional<int64_t> fallback) const {
  if (fallback && lacksOptional(name))
    return *fallback;
  const llvm::APInt value = attribute<mlir::IntegerAttr>(name).getValue();
  return value.getBitWidth() == 1 ? value.getBoolValue() : value.getSExtValue();
}

double Node::real(StringRef name, std::optional<double> fallback) const {
  // In an op library, people write 1 for 1.0.
  if (op->hasAttrOfType<mlir::IntegerAttr>(name))
    return static_cast<double>(integer(name, 0));
  return fallback && lacksOptional(name) ? *fallback
                                         : attribute<mlir::FloatAttr>(name).getValueAsDouble();
}

bool Node::flag(StringRef name, bool fallback) const { return integer(name, fallback) != 0; }

StringRef Node::text(StringRef name, std::optional<StringRef> fallback) const {
  return fallback && lacksOptional(name) ? *fallback : attribute<mlir::StringAttr>(name).getValue();
}

DType Node::dtype(StringRef name, std::optional<DType> fallback) const {
  return fallback && lacksOptional(name) ? *fallback
                                         : dtypeOf(attribute<mlir::TypeAttr>(name).getValue());
}

Shape Node::ints(StringRef name, std::optional<Shape> fallback) const {
  if (fallback && lacksOptional(name))
    return *fallback;
  if (auto dense = op->getAttrOfType<mlir::DenseI64ArrayAttr>(name))
    return Shape(dense.asArrayRef());
  Shape values;
  for (const Attribute element : attribute<mlir::ArrayAttr>(name)) {
    LATHE_REQUIRE(isa<mlir::IntegerAttr>(element), "its attribute ", quote(name),
                  " is not a list of integers");
    values.push_back(cast<mlir::IntegerAttr>(element).getValue().getSExtValue());
  }
  return values;
}

Values call(Builder &b, const Node &node, StringRef name, ValueRange arguments) {
  return node.importer.call(b, node.attribute<mlir::FlatSymbolRefAttr>(name).getValue(), arguments);
}

} // namespace lathe::nn
