#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Import/Importer.h"
#include "Support/Nesting.h"
#include "Target/StableHLO/Artifact/Artifact.h"
#include "Target/StableHLO/JaxNames.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "Target/StableHLO/Lowering/Raising.h"
#include "Target/StableHLO/StableHLO.h"
#include "Target/StableHLO/State.h"
#include "Target/StableHLO/Tuples.h"
#include "mlir/IR/Verifier.h"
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
      .Case("rng_algorithm", "algorithm")
      .Case("rng_distribution", "distribution")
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
        nested && (name.ends_with("dimension_numbers") || name.ends_with("backend_config") ||
                   name == "composite_attributes" || name == "mhlo.attributes"))
      flatten(nested, flat);
    if (auto dense = dyn_cast<mlir::DenseIntElementsAttr>(value);
        dense && name != "value" && nn::findDType(dense.getType()) && dense.size() <= 2 * kMaxRank)
      value = make.getDenseI64ArrayAttr(nn::fromAttribute(dense).toInts());
    if (auto flags = dyn_cast<mlir::DenseBoolArrayAttr>(value))
      value = make.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(flags.asArrayRef()));
    flat.set(shortName(name), value);
  }
}

/// VHLO lists the axis of each role in a convolution; the text lists the role of each axis.
void addLayouts(mlir::NamedAttrList &flat, mlir::Builder make) {
  for (const auto [key, side, first, last] :
       {std::tuple("dim_numbers", "input", "batch", "feature"),
        {"dim_numbers.1", "kernel", "output_feature", "input_feature"},
        {"dim_numbers.2", "output", "batch", "feature"}}) {
    auto spatial =
        dyn_cast_or_null<mlir::DenseI64ArrayAttr>(flat.get(cat(side, "_spatial_dimensions")));
    if (!spatial)
      return;
    Shape axes(spatial.asArrayRef());
    for (const StringRef role : {first, last})
      if (auto axis =
              dyn_cast_or_null<mlir::IntegerAttr>(flat.get(cat(side, "_", role, "_dimension"))))
        axes.insert(axes.begin(), axis.getValue().getSExtValue());
    Shape roles;
    for (const int64_t axis : iota(0, std::ssize(axes)))
      roles.push_back(llvm::find(axes, axis) - axes.begin() - 2);
    flat.set(key, make.getDenseI64ArrayAttr(roles));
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
  addLayouts(flat, mlir::Builder(op->getContext()));
  op->setDiscardableAttrs(flat.getDictionary(op->getContext()));
}

nn::Lowering plainLowering(Operation *op) {
  const StringRef name = op->getName().stripDialect();
  if (auto call = dyn_cast<mlir::func::CallOp>(op))
    return findJaxFunction(call);
  if (op->getName().getDialectNamespace() == "sdy" && name == "sharding_constraint")
    return rowFor("optimization_barrier");
  const nn::Lowering row = isHlo(op) ? rowFor(name) : nullptr;
  auto isQuantized = [](Type type) { return nn::isQuantized(type); };
  if (row && llvm::none_of(op->getOperandTypes(), isQuantized) &&
      llvm::is_contained({"add", "subtract", "multiply", "divide", "maximum", "minimum", "compare",
                          "negate", "sqrt", "rsqrt", "fma"},
                         name))
    return [](nn::Builder &b, nn::Node &n) {
      return lowerBeforeBroadcasts(b, n, rowFor(n.op->getName().stripDialect()));
    };
  if (!row ||
      (llvm::none_of(op->getOperandTypes(), isQuantized) &&
       llvm::none_of(op->getResultTypes(), isQuantized)) ||
      llvm::is_contained({"constant", "bitcast_convert", "while", "case", "if", "composite",
                          "custom_call", "optimization_barrier"},
                         name))
    return row;
  return [](nn::Builder &b, nn::Node &n) {
    return lowerQuantized(b, n, rowFor(n.op->getName().stripDialect()));
  };
}

/// Holds each result to the shape that the file gives it, as broadcasts are left out where
/// possible.
nn::Values lowerChecked(nn::Builder &b, nn::Node &n) {
  nn::Values results = plainLowering(n.op)(b, n);
  for (auto [source, result] : llvm::zip(n.op->getResults(), results))
    if (nn::findDType(source.getType()) && nn::findDType(result.getType()) &&
        keepsItsShape(source) && (!source.use_empty() || n.op->use_empty()))
      LATHE_REQUIRE(nn::specOf(result).compatible({nn::dtypeOf(result), nn::shapeOf(source)}),
                    "it gives ", nn::specOf(result), ", but its type says ", nn::specOf(source));
  return results;
}

/// JAX leaves the comparators and reducers of custom calls public, though they are no signatures.
void hideCalledComputations(ModuleOp edge) {
  const mlir::SymbolTable symbols(edge);
  edge.walk([&](Operation *op) {
    if (auto called = op->getAttrOfType<mlir::ArrayAttr>("called_computations"))
      for (auto symbol : llvm::map_range(called, llvm::DynCastTo<mlir::FlatSymbolRefAttr>))
        if (auto function = symbol ? symbols.lookup<FuncOp>(symbol.getAttr()) : nullptr)
          function.setPrivate();
  });
}

/// Any form of StableHLO, as ops whose attributes have one spelling.
mlir::OwningOpRef<ModuleOp> parse(MLIRContext *context, const Bytes &file) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(context, [&](mlir::Diagnostic &diagnostic) {
    auto place = diagnostic.getLocation()->findInstanceOf<mlir::FileLineColLoc>();
    if (problem.empty() && diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error)
      problem = cat(place ? cat("line ", place.getLine(), ": ") : "",
                    StringRef(diagnostic.str()).take_front(300));
    return mlir::success(diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error);
  });
  // Sharding attributes belong to dialects that mean nothing on one device.
  context->allowUnregisteredDialects();
  mlir::OwningOpRef<ModuleOp> edge;
  if (StringRef text = file.view; text.starts_with(kMagic)) {
    edge = readArtifact(context, file);
    LATHE_REQUIRE(mlir::succeeded(mlir::verify(*edge)), "it is not valid StableHLO: ", problem);
  } else {
    text.consume_front("\xef\xbb\xbf");
    requireShallow(text, kMaxMlirNesting);
    // The parser needs the text to end in a NUL.
    edge = mlir::parseSourceString<ModuleOp>(text.str(), context);
    LATHE_REQUIRE(edge, "it is not valid StableHLO: ", problem);
  }
  adoptOps(*edge);
  edge.get()->setDiscardableAttrs(mlir::DictionaryAttr::get(context));
  return edge;
}

/// A module for several platforms takes the number of one first. The CPU's code is the plainest.
void choosePlatform(FuncOp main, ArrayRef<std::string> platforms) {
  if (main.isExternal() || main.getNumArguments() == 0)
    return;
  const auto role = main.getArgAttrOfType<mlir::StringAttr>(0, "jax.global_constant");
  if (platforms.size() < 2 && !(role && role.getValue() == "_platform_index"))
    return;
  const auto *cpu =
      llvm::find_if(platforms, [](StringRef name) { return name.equals_insensitive("cpu"); });
  Value index = main.getArgument(0);
  auto ops = mlir::OpBuilder::atBlockBegin(&main.front());
  index.replaceAllUsesWith(
      nn::Builder(ops, main.getLoc())
          .scalar(nn::dtypeOf(index),
                  cpu == platforms.end() ? 0 : static_cast<double>(cpu - platforms.begin())));
  (void)main.eraseArgument(0);
}

/// JAX passes the arrays that a function closes over as arguments, unless it exports the function.
void requireWeights(FuncOp main) {
  for (unsigned i = 0; i < main.getNumArguments(); ++i)
    if (auto isWeight = main.getArgAttrOfType<mlir::BoolAttr>(i, "jax.const"))
      LATHE_REQUIRE(!isWeight.getValue(),
                    "JAX left the weights out of this module, and made them arguments; save it "
                    "with jax.export.export(jax.jit(f))(x).serialize(), which keeps them");
}

} // namespace

nn::Lowering findLowering(Operation *op) { return plainLowering(op) ? lowerChecked : nullptr; }

void adoptOps(ModuleOp edge) {
  edge.walk([&](mlir::Block *block) {
    Operation *owner = block->getParentOp();
    LATHE_REQUIRE(!(isHlo(owner) || isa<FuncOp>(owner)) ||
                      (!block->empty() && block->back().getName().stripDialect() == "return"),
                  "a region of ", owner->getName(), " does not end in a return");
  });
  edge.walk(normalize);
  flattenTuples(edge);
  hideCalledComputations(edge);
}

nn::Lowering rowFor(StringRef name) {
  static const Lowerings rows = [] {
    Lowerings all;
    addCustomCalls(all);
    addComposites(all);
    addElementwiseOps(all);
    addIndexingOps(all);
    addProductOps(all);
    addRandomOps(all);
    addReducingOps(all);
    addStructureOps(all);
    return all;
  }();
  return rows.lookup(name);
}

bool isStableHloBinary(StringRef file) { return file.starts_with(kMagic) || readExported(file); }

bool isStableHloText(StringRef file) {
  return !file.take_front(1024).contains('\0') && file.contains("func.func") &&
         (file.contains("stablehlo.") || file.contains("mhlo.") || file.contains("chlo.")) &&
         !file.contains("\"tf.");
}

nn::Values inlineModule(nn::Builder &b, const Bytes &file, ArrayRef<std::string> platforms,
                        ValueRange arguments, nn::Definitions *definitions) {
  const mlir::OwningOpRef<ModuleOp> edge = parse(b.ops.getContext(), file);
  if (auto main = edge.get().lookupSymbol<FuncOp>("main"))
    choosePlatform(main, platforms);
  nn::Importer importer(*edge, findLowering);
  importer.definitions = definitions;
  return importer.call(b, "main", arguments);
}

nn::Values lowerForeign(nn::Builder &b, const nn::Node &node, StringRef name, StringRef combiner) {
  const mlir::OwningOpRef<ModuleOp> edge = ModuleOp::create(b.location);
  mlir::OpBuilder ops(edge.get().getBodyRegion());
  auto create = [&](StringRef opName, ValueRange operands, mlir::TypeRange types) {
    return ops.create(b.location, ops.getStringAttr(cat("stablehlo.", opName)), operands, types);
  };
  mlir::OperationState state(b.location, cat("stablehlo.", name), node.range(0),
                             node.op->getResultTypes(), node.op->getAttrs());
  state.addAttribute(kClipsWindows, ops.getBoolAttr(true));
  state.addRegion();
  Operation *op = ops.create(state);
  normalize(op);
  const Type scalar = mlir::RankedTensorType::get({}, mlir::getElementTypeOrSelf(node[0]));
  const ValueRange pair =
      ops.createBlock(&op->getRegion(0), {}, {scalar, scalar}, {b.location, b.location})
          ->getArguments();
  create("return", combiner.empty() ? pair[1] : create(combiner, pair, scalar)->getResult(0), {});
  nn::Importer importer(*edge, findLowering);
  nn::Node inner(op, node.operands, importer);
  return lowerChecked(b, inner);
}

mlir::OwningOpRef<ModuleOp> importFile(MLIRContext *context, const Bytes &file,
                                       const nn::Selection &selection) {
  const Exported exported = readExported(file.view).value_or(Exported{file.view});
  const mlir::OwningOpRef<ModuleOp> edge = parse(context, file.share(exported.artifact));
  if (auto main = edge.get().lookupSymbol<FuncOp>("main")) {
    requireWeights(main);
    choosePlatform(main, exported.platforms);
    adoptJaxNames(main, exported.keptArguments);
    if (!edge.get().lookupSymbol(nn::kDefaultSignature))
      main.setName(nn::kDefaultSignature);
  }
  restoreState(*edge);
  for (FuncOp function : nn::signaturesOf(*edge))
    for (const nn::Port &port : nn::inputsOf(function))
      LATHE_REQUIRE(isa<mlir::TensorType>(port.type) && nn::findDType(port.type), "the input ",
                    quote(port.name), " has the type ", port.type, ", which is not supported");
  return nn::importModule(*edge, findLowering, selection);
}

} // namespace lathe::hlo
