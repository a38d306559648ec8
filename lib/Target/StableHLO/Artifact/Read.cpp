// MLIR's own bytecode reader needs a class for every op of every dialect in the file, and trusts
// it.
#include "Target/StableHLO/Artifact/Artifact.h"
#include "Target/StableHLO/Artifact/Tables.h"
#include "Target/StableHLO/Lowering/Families.h"
#include "mlir/Bytecode/Encoding.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::hlo {
namespace {

namespace bytecode = mlir::bytecode;
namespace has = bytecode::OpEncodingMask;

constexpr int kMostNesting = 200;

/// Ops whose results are their operands on one device.
bool passesThrough(const Tables::OpName &op) {
  return op.name == "unrealized_conversion_cast" ||
         (op.dialect == "sdy" && llvm::is_contained({"sharding_constraint", "reshard", "mesh",
                                                     "sharding_group", "propagation_barrier"},
                                                    op.name));
}

/// VHLO names a function by a string.
Attribute asSymbol(Attribute name) {
  auto text = dyn_cast<mlir::StringAttr>(name);
  return text ? mlir::FlatSymbolRefAttr::get(text) : name;
}

bool isRead(Operation *op) {
  const StringRef name = op->getName().stripDialect();
  return name == "return" || name == "tuple" || rowFor(name);
}

/// Of an argument's or a result's attributes, the strings and the flags are all that matters.
mlir::ArrayAttr portAttributes(mlir::Builder &make, Attribute stored, size_t count) {
  SmallVector<Attribute> ports(count, make.getDictionaryAttr({}));
  if (auto array = dyn_cast_or_null<mlir::ArrayAttr>(stored))
    for (auto [port, element] : llvm::zip(ports, array))
      if (auto all = dyn_cast<mlir::DictionaryAttr>(element))
        port = make.getDictionaryAttr(llvm::filter_to_vector(all, [](mlir::NamedAttribute one) {
          return isa<mlir::StringAttr, mlir::BoolAttr>(one.getValue()) &&
                 one.getName().getValue().contains('.');
        }));
  return make.getArrayAttr(ports);
}

class OpReader {
public:
  OpReader(MLIRContext *context, const Bytes &artifact) : tables(context, artifact), ops(context) {}

  mlir::OwningOpRef<ModuleOp> read() {
    module = ModuleOp::create(ops.getUnknownLoc());
    Cursor in(tables.ops);
    readBlock(in, *module->getBody());
    return std::move(module);
  }

private:
  /// Ids count the values of all enclosing regions, up to an op that is isolated from above.
  struct Scope {
    llvm::DenseMap<uint64_t, Value> values;
    uint64_t next = 0;
    uint64_t end = 0;
  };

  void define(Value value) {
    LATHE_REQUIRE(scope.next < scope.end, kDamaged);
    scope.values[scope.next++] = value;
  }

  static void skipUseOrders(Cursor &in, size_t values) {
    for (size_t left = values > 1 ? in.count() : 1; left > 0; --left) {
      if (values > 1)
        in.number();
      for (size_t uses = in.bounded(in.flagged().first); uses > 0; --uses)
        in.number();
    }
  }

  void readArguments(Cursor &in, mlir::Block &block) {
    LATHE_REQUIRE(&block != module->getBody(), kDamaged);
    for (size_t left = in.count(); left > 0; --left) {
      const auto [type, hasLocation] = tables.version >= bytecode::kElideUnknownBlockArgLocation
                                           ? in.flagged()
                                           : std::pair(in.number(), true);
      const Location location = hasLocation ? tables.location(in.number()) : ops.getUnknownLoc();
      define(block.addArgument(tables.type(type), location));
    }
    if (tables.version >= bytecode::kUseListOrdering && in.byte())
      skipUseOrders(in, block.getNumArguments());
  }

  void readBlock(Cursor &in, mlir::Block &block) {
    const auto [count, hasArguments] = in.flagged();
    if (hasArguments)
      readArguments(in, block);
    for (size_t left = in.bounded(count); left > 0; --left)
      readOp(in, block);
  }

  void readRegion(Cursor &in, mlir::Block &block) {
    const llvm::SaveAndRestore nested(depth, depth + 1);
    LATHE_REQUIRE(depth < kMostNesting, "regions nest more than ", kMostNesting, " deep");
    LATHE_REQUIRE(in.number() == 1, "a region must have exactly one block");
    const llvm::SaveAndRestore next(scope.next, scope.end);
    llvm::SaveAndRestore end(scope.end, scope.end + in.count());
    readBlock(in, block);
    for (uint64_t id = end.get(); id < scope.next; ++id)
      scope.values.erase(id);
  }

  void readRegions(Cursor &in, bool isIsolated, ArrayRef<mlir::Block *> blocks) {
    Scope outer = isIsolated ? std::exchange(scope, Scope()) : Scope();
    const bool hasSection = isIsolated && tables.version >= bytecode::kLazyLoading;
    Cursor section(hasSection ? in.section().second : "");
    for (mlir::Block *block : blocks)
      readRegion(hasSection ? section : in, *block);
    if (isIsolated)
      scope = std::move(outer);
  }

  void readProperties(Cursor stored, StringRef names, mlir::NamedAttrList &attributes) {
    for (const StringRef name : llvm::split(names, ' '))
      attributes.set(name, tables.attribute(stored.number()));
    LATHE_REQUIRE(stored.atEnd(), kDamaged);
  }

  Operation *makeFunction(const mlir::OperationState &state) {
    auto name = dyn_cast_or_null<mlir::StringAttr>(state.attributes.get("sym_name"));
    auto stored = dyn_cast_or_null<mlir::TypeAttr>(state.attributes.get("function_type"));
    auto type = stored ? dyn_cast<mlir::FunctionType>(stored.getValue()) : nullptr;
    LATHE_REQUIRE(name && type && state.regions.size() == 1 && state.types.empty() &&
                      ops.getBlock() == module->getBody(),
                  kDamaged);
    auto function = FuncOp::create(ops, state.location, name, type);
    if (state.attributes.get("sym_visibility") == ops.getStringAttr("private"))
      function.setPrivate();
    function.setArgAttrsAttr(
        portAttributes(ops, state.attributes.get("arg_attrs"), type.getNumInputs()));
    function.setResAttrsAttr(
        portAttributes(ops, state.attributes.get("res_attrs"), type.getNumResults()));
    return function;
  }

  /// A version whose attributes are not known keeps its suffix, and so finds no lowering.
  Operation *makeOp(const Tables::OpName &op, bool isKnown, mlir::OperationState &state) {
    const StringRef name = isKnown ? op.name.rsplit("_v").first : op.name;
    for (const StringRef key : {"callee", "decomposition"})
      if (const Attribute function = state.attributes.get(key))
        state.attributes.set(key, asSymbol(function));
    if (auto called =
            dyn_cast_or_null<mlir::ArrayAttr>(state.attributes.get("called_computations")))
      state.attributes.set("called_computations",
                           ops.getArrayAttr(llvm::map_to_vector(called, asSymbol)));
    if (isKnown && name == "func")
      return makeFunction(state);
    const bool isPlain = isKnown && state.regions.empty();
    if (isPlain && name == "return" && state.types.empty() &&
        isa<FuncOp>(ops.getBlock()->getParentOp()))
      return mlir::func::ReturnOp::create(ops, state.location, state.operands);
    if (auto callee = dyn_cast_or_null<mlir::FlatSymbolRefAttr>(state.attributes.get("callee"));
        isPlain && name == "call" && callee)
      return mlir::func::CallOp::create(ops, state.location, callee, state.types, state.operands);
    state.name = mlir::OperationName(
        cat("stablehlo.", op.dialect == "vhlo" ? "" : cat(op.dialect, "."), name),
        ops.getContext());
    return ops.create(state);
  }

  [[nodiscard]] bool isFromLaterRelease() const {
    return llvm::VersionTuple(tables.release.getMajor(), tables.release.getMinor().value_or(0)) >
           kNewestRelease;
  }

  void readOp(Cursor &in, mlir::Block &block) {
    const Tables::OpName &op = in.pick(tables.opNames);
    const uint8_t parts = in.byte();
    mlir::OperationState state(tables.location(in.number()), "stablehlo.unknown");
    const std::optional<StringRef> names =
        op.dialect == "vhlo" ? attributesOf(op.name) : std::nullopt;
    if (parts & has::kHasAttrs)
      if (auto all = dyn_cast<mlir::DictionaryAttr>(tables.attribute(in.number())))
        state.attributes = all;
    if (parts & has::kHasProperties)
      if (const uint64_t index = in.number(); names)
        readProperties(Cursor(Cursor::at(tables.properties, index)), *names, state.attributes);
    for (size_t left = parts & has::kHasResults ? in.count() : 0; left > 0; --left)
      state.addTypes(tables.type(in.number()));
    for (size_t left = parts & has::kHasOperands ? in.count() : 0; left > 0; --left) {
      const uint64_t id = in.number();
      LATHE_REQUIRE(id < scope.end && scope.values.contains(id), kDamaged);
      state.addOperands(scope.values.at(id));
    }
    LATHE_REQUIRE(!(parts & has::kHasSuccessors), "a region must have exactly one block");
    if (parts & has::kHasUseListOrders)
      skipUseOrders(in, state.types.size());
    const auto [regions, isIsolated] =
        parts & has::kHasInlineRegions ? in.flagged() : std::pair(uint64_t{0}, false);

    if (depth == 0) {
      LATHE_REQUIRE(op.name == "module" && regions == 1, kDamaged);
      return readRegions(in, isIsolated, module->getBody());
    }
    if (passesThrough(op)) {
      LATHE_REQUIRE(regions == 0 && state.types.size() <= state.operands.size(), kDamaged);
      for (const Value operand : ArrayRef(state.operands).take_front(state.types.size()))
        define(operand);
      return;
    }
    for (size_t left = in.bounded(regions); left > 0; --left)
      state.addRegion();
    ops.setInsertionPointToEnd(&block);
    const bool isKnown = names || (op.dialect == "vhlo" && op.name.ends_with("_v1"));
    Operation *made = makeOp(op, isKnown, state);
    if (op.dialect == "vhlo" && !names && isFromLaterRelease() && !isRead(made))
      refuseAsTooNew(cat("the op ", quote(op.name)), tables.release);
    if (regions > 0)
      readRegions(in, isIsolated, llvm::map_to_vector(made->getRegions(), [](mlir::Region &region) {
                    return &region.emplaceBlock();
                  }));
    for (const Value result : made->getResults())
      define(result);
  }

  Tables tables;
  mlir::OpBuilder ops;
  mlir::OwningOpRef<ModuleOp> module;
  Scope scope;
  int depth = 0;
};

} // namespace

mlir::OwningOpRef<ModuleOp> readArtifact(MLIRContext *context, const Bytes &artifact) {
  return OpReader(context, artifact).read();
}

} // namespace lathe::hlo
