#include "Import/TensorFlow/Text/Attributes.h"

#include "Import/TensorFlow/Text/Syntax.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

namespace lathe::tf {
namespace {

/// TensorFlow's locations hold "Op:" and "node@function". Without them, the line has to do.
Location nodeLocation(Operation *op) {
  std::string name;
  op->getLoc()->walk([&](Location part) {
    if (auto named = dyn_cast<mlir::NameLoc>(part);
        named && !named.getName().strref().ends_with(":"))
      name = named.getName().strref().split('@').first;
    else if (auto place = dyn_cast<mlir::FileLineColLoc>(part))
      name = cat("line ", place.getLine());
    return name.empty() ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  });
  return mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), name));
}

/// The element type that a GraphDef would name for a tensor of `type`. Null if it has none.
Attribute dtypeAttribute(Type type) {
  if (!type || !(nn::findDType(type) || isVariant(type)))
    return nullptr;
  return mlir::TypeAttr::get(
      nn::typeOf(type.getContext(), isVariant(type) ? DType::Variant : nn::dtypeOf(type)));
}

/// The type of the items that an op on a list takes or gives, or null.
Type itemTypeOf(Operation *op) {
  auto at = [](mlir::TypeRange types, size_t i) { return i < types.size() ? types[i] : Type(); };
  const mlir::TypeRange operands(op->getOperands());
  const mlir::TypeRange results(op->getResults());
  return llvm::StringSwitch<Type>(op->getName().stripDialect())
      .Cases({"EmptyTensorList", "TensorListReserve"}, subtypeOf(results[0]))
      .Cases({"TensorListScatter", "TensorListScatterV2", "TensorListSplit"}, at(operands, 0))
      .Case("TensorListPushBack", at(operands, 1))
      .Case("TensorListSetItem", at(operands, 2))
      .Cases({"TensorListGetItem", "TensorListStack"}, results[0])
      .Case("TensorListPopBack", at(results, 1))
      .Default(Type());
}

void restoreComponents(Operation *op) {
  mlir::Builder make(op->getContext());
  SmallVector<Attribute> dtypes;
  SmallVector<Attribute> shapes;
  for (const Type type : op->getResultTypes()) {
    if (!dtypes.emplace_back(dtypeAttribute(type)))
      return;
    auto ranked = dyn_cast<mlir::RankedTensorType>(type);
    shapes.push_back(ranked ? Attribute(make.getDenseI64ArrayAttr(ranked.getShape()))
                            : make.getUnitAttr());
  }
  op->setAttr("output_types", make.getArrayAttr(dtypes));
  op->setAttr("output_shapes", make.getArrayAttr(shapes));
}

/// The text leaves out the attributes that the types imply.
void restoreAttributes(Operation *op) {
  if (auto properties = dyn_cast_or_null<mlir::DictionaryAttr>(op->getPropertiesAsAttribute()))
    for (const mlir::NamedAttribute property : properties)
      op->setDiscardableAttr(property.getName(), property.getValue());
  if (op->getNumResults() == 0 || op->getName().getDialectNamespace() != "tf")
    return;
  const Type first = op->getResult(0).getType();
  // Older text spells them out, as strings.
  for (const mlir::NamedAttribute attribute : op->getDiscardableAttrDictionary())
    if (auto text = dyn_cast<mlir::StringAttr>(attribute.getValue());
        text && text.strref().starts_with("tfdtype$"))
      op->removeAttr(attribute.getName());
  setSpec(op, nn::findDType(first) ? first : subtypeOf(first));
  if (const Attribute dtype = dtypeAttribute(itemTypeOf(op)))
    op->setAttr("element_dtype", dtype);
  if (is(op, "tf.OptionalGetValue"))
    restoreComponents(op);
  if (op->getNumResults() > 1 && nn::findDType(op->getResult(1).getType()))
    for (const char *name : {"out_idx", "index_type", "output_idx_type", "Targmax"})
      op->setAttr(name, mlir::TypeAttr::get(mlir::getElementTypeOrSelf(op->getResult(1))));
  // A cast of a handle only changes what its type says.
  if (is(op, "tf.Cast") && op->getNumOperands() == 1 && isa<mlir::TensorType>(first) &&
      !nn::findDType(first))
    op->getResult(0).replaceAllUsesWith(op->getOperand(0));
}

} // namespace

void setSpec(Operation *op, Type type) {
  if (!type || !nn::findDType(type))
    return;
  mlir::Builder make(op->getContext());
  const auto dtype = mlir::TypeAttr::get(nn::typeOf(op->getContext(), nn::dtypeOf(type)));
  for (const char *name : {"dtype", "DstT", "out_type", "output_type", "output_dtype",
                           "element_dtype", "Tout", "type"})
    if (!op->hasAttr(name))
      op->setAttr(name, dtype);
  if (const auto shape = nn::specOf(type).shape; shape && is(op, "tf.VarHandleOp"))
    op->setAttr("shape", make.getDenseI64ArrayAttr(*shape));
}

void adoptOps(ModuleOp module) {
  module.walk([](Operation *op) {
    if (op->isRegistered())
      return;
    op->setLoc(nodeLocation(op));
    restoreAttributes(op);
  });
}

} // namespace lathe::tf
