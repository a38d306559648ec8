#include "NN/IR/Module.h"
#include "NN/Import/Importer.h"
#include "StableHLO/Lowering/Families.h"
#include "StableHLO/StableHLO.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringSwitch.h"

namespace lathe::hlo {
namespace {

bool isHlo(Operation *op) {
  const StringRef dialect = op->getName().getDialectNamespace();
  return dialect == "stablehlo" || dialect == "mhlo" || dialect == "chlo";
}

/// The custom syntax's name for an attribute of the generic one.
StringRef shortName(StringRef name) {
  return llvm::StringSwitch<StringRef>(name)
      .Cases({"broadcast_dimensions", "permutation", "dimensions"}, "dims")
      .Cases({"dimension", "iota_dimension"}, "dim")
      .Cases({"comparison_direction", "call_target_name", "name"}, "word0")
      .Cases({"lhs_dilation", "base_dilations"}, "lhs_dilate")
      .Cases({"rhs_dilation", "window_dilations"}, "rhs_dilate")
      .Case("compare_type", "word1")
      .Case("slice_sizes", "sizes")
      .Case("edge_padding_low", "low")
      .Case("edge_padding_high", "high")
      .Case("interior_padding", "interior")
      .Case("fft_type", "type")
      .Case("fft_length", "length")
      .Case("window_strides", "stride")
      .Case("padding", "pad")
      .Case("window_reversal", "reverse")
      .Case("lhs_batching_dimensions", "batching_dims")
      .Case("rhs_batching_dimensions", "batching_dims.1")
      .Case("lhs_contracting_dimensions", "contracting_dims")
      .Case("rhs_contracting_dimensions", "contracting_dims.1")
      .Default(name);
}

/// Gives attributes one spelling, whichever syntax and release they came in.
void flatten(mlir::DictionaryAttr attributes, mlir::NamedAttrList &flat) {
  mlir::Builder make(attributes.getContext());
  for (const mlir::NamedAttribute attribute : attributes) {
    const StringRef name = attribute.getName();
    Attribute value = attribute.getValue();
    if (auto nested = dyn_cast<mlir::DictionaryAttr>(value);
        nested && name.ends_with("dimension_numbers"))
      flatten(nested, flat);
    if (auto dense = dyn_cast<mlir::DenseIntElementsAttr>(value);
        dense && name != "value" && dense.size() <= 2 * kMaxRank)
      value = make.getDenseI64ArrayAttr(nn::fromAttribute(dense).toInts());
    if (auto flags = dyn_cast<mlir::DenseBoolArrayAttr>(value))
      value = make.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(flags.asArrayRef()));
    flat.set(shortName(name), value);
  }
}

void normalize(Operation *op) {
  // Without names in the text, an op is known by its line.
  if (auto place = dyn_cast<mlir::FileLineColLoc>(op->getLoc()))
    op->setLoc(
        mlir::NameLoc::get(mlir::StringAttr::get(op->getContext(), cat("line ", place.getLine()))));
  if (!isHlo(op))
    return;
  mlir::NamedAttrList flat;
  flatten(op->getDiscardableAttrDictionary(), flat);
  if (auto properties = dyn_cast_or_null<mlir::DictionaryAttr>(op->getPropertiesAsAttribute()))
    flatten(properties, flat);
  op->setDiscardableAttrs(flat.getDictionary(op->getContext()));
}

nn::Lowering findLowering(Operation *op) {
  static const Lowerings rows = [] {
    Lowerings all;
    addElementwiseOps(all);
    addIndexingOps(all);
    addProductOps(all);
    addReducingOps(all);
    addStructureOps(all);
    return all;
  }();
  const bool isQuantized = llvm::any_of(op->getResultTypes(), [](Type type) {
    return isa<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(type));
  });
  return isHlo(op) && !isQuantized ? rows.lookup(op->getName().stripDialect()) : nullptr;
}

} // namespace

bool isStableHloText(StringRef file) {
  return !file.take_front(1024).contains('\0') && file.contains("func.func") &&
         (file.contains("stablehlo.") || file.contains("mhlo.") || file.contains("chlo.")) &&
         !file.contains("\"tf.");
}

mlir::OwningOpRef<ModuleOp> importText(MLIRContext *context, StringRef text,
                                       const nn::Selection &selection) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    if (problem.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      problem = cat(place ? cat("line ", place.getLine(), ": ") : "",
                    StringRef(diagnostic.str()).take_front(300));
    return mlir::success(diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error);
  });
  text.consume_front("\xef\xbb\xbf");
  // Sharding attributes belong to dialects that mean nothing on one device.
  context->allowUnregisteredDialects();
  // The parser needs the text to end in a NUL.
  const mlir::OwningOpRef<ModuleOp> edge = mlir::parseSourceString<ModuleOp>(text.str(), context);
  LATHE_REQUIRE(edge, "it is not valid StableHLO: ", problem);
  edge.get().walk(normalize);
  edge.get()->setDiscardableAttrs(mlir::DictionaryAttr::get(context));
  if (auto main = edge.get().lookupSymbol<FuncOp>("main");
      main && !edge.get().lookupSymbol(nn::kDefaultSignature))
    main.setName(nn::kDefaultSignature);
  for (FuncOp function : nn::signaturesOf(*edge))
    for (const nn::Port &port : nn::inputsOf(function))
      LATHE_REQUIRE(isa<mlir::TensorType>(port.type) && nn::findDType(port.type) &&
                        !isa<mlir::quant::QuantizedType>(mlir::getElementTypeOrSelf(port.type)),
                    "the input ", quote(port.name), " has the type ", port.type,
                    ", which is not supported");
  return nn::importModule(*edge, findLowering, selection);
}

} // namespace lathe::hlo
