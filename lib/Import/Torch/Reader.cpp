// An exported program's signature: its inputs, weights, state and outputs.
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"
#include "Import/Inlining.h"
#include "Import/Torch/Graph.h"
#include "Import/Torch/Operators.h"
#include "Import/Torch/Torch.h"

namespace lathe::torch {
namespace {

using Slot = Aliases::Slot;

/// A name for each leaf of a tree of results. Below a dict it is the path of keys and positions;
/// else it is empty.
void nameLeaves(Json tree, const std::string &path, std::vector<std::string> &names) {
  if (!tree.find("type"))
    return names.push_back(path);
  const std::optional<Json> context = tree.find("context");
  const bool mayHaveKeys = context && context->isText() && context->text().starts_with("[");
  const llvm::json::Value parsed = mayHaveKeys ? parseJson(context->text()) : llvm::json::Array();
  const std::vector<Json> keys = Json(parsed).items();
  const std::vector<Json> children = tree["children_spec"].items();
  for (auto [i, child] : llvm::enumerate(children)) {
    const bool hasKey = keys.size() == children.size() && keys[i].isText();
    const std::string own = hasKey ? keys[i].text().str() : cat(i);
    nameLeaves(child, path.empty() ? (hasKey ? own : "") : cat(path, "_", own), names);
  }
}

std::vector<std::string> resultNames(Json module) {
  std::vector<std::string> names;
  for (const Json entry : module["module_call_graph"].items()) {
    if (!entry["fqn"].text().empty() || !entry.find("signature"))
      continue;
    const llvm::json::Value tree = parseJson(entry["signature"]["out_spec"].text());
    if (const std::vector<Json> versionAndTree = Json(tree).items(); versionAndTree.size() == 2)
      nameLeaves(versionAndTree[1], "", names);
  }
  return names;
}

class ProgramReader {
public:
  ProgramReader(MLIRContext *context, const Archive &archive)
      : archive(archive), ops(context), aliases(ops), module(ModuleOp::create(ops.getUnknownLoc())),
        function(nn::addFunction(*module, nn::kDefaultSignature)) {}

  mlir::OwningOpRef<ModuleOp> read() {
    const Json program = archive.program()["graph_module"];
    GraphReader graph(ops, aliases, program["graph"]);
    ops.setInsertionPointToEnd(&function.front());
    SmallVector<Slot *> inputs;
    for (const Json spec : program["signature"]["input_specs"].items())
      inputs.push_back(addInput(spec, graph));
    addOutputs(program, graph.read(inputs));
    nn::eraseUnused(function, [](Operation *op) {
      // Another library's op may write to its arguments.
      return !op->getName().getStringRef().contains("::") || findLowering(op);
    });
    return std::move(module);
  }

private:
  struct Stored {
    std::string name;
    Slot *slot = nullptr;
    /// Null until it is read.
    Value initial;
  };

  Value load(mlir::OpBuilder &at, StringRef name) const {
    nn::Builder b(at, mlir::NameLoc::get(at.getStringAttr(name)));
    return within(cat("the tensor ", quote(name)), [&] { return archive.tensor(b, name); });
  }

  Slot *addInput(Json spec, const GraphReader &graph) {
    const auto [kind, content] = spec.alternative();
    if (kind == "user_input" && !nameIn(content["arg"]).empty()) {
      const nn::Port port{nameIn(content["arg"]).str(), graph.typeOf(content["arg"])};
      LATHE_REQUIRE(nn::findDType(port.type), "the dtype or the layout of its input ",
                    quote(port.name), " is not supported");
      return userInputs[port.name] = aliases.addBase(nn::addInput(function, port));
    }
    if (kind != "parameter" && kind != "buffer" && kind != "tensor_constant") {
      LATHE_REQUIRE(kind == "user_input" || kind == "constant_input", "an input is a ", kind,
                    ", which is not supported");
      return nullptr;
    }
    const StringRef name = content[cat(kind, "_name")].text();
    Stored &tensor = stored[archive.identityOf(name)];
    if (!tensor.slot)
      tensor = {name.str(), aliases.addBase({}, [this, &tensor] {
                  return tensor.initial = load(ops, tensor.name);
                })};
    return tensor.slot;
  }

  /// What the program writes to becomes a variable.
  void keepAsState(const Stored &tensor) {
    const Value last = aliases.read(tensor.slot);
    if (Operation *source = last.getDefiningOp();
        source && source->getName().stripDialect() == kSpoiled) {
      mlir::emitWarning(ops.getUnknownLoc(),
                        "it was exported in training mode, so it normalizes by each batch's own "
                        "statistics; call model.eval() before the export");
      return;
    }
    for (const auto &[identity, other] : stored)
      LATHE_REQUIRE(&other == &tensor || !other.initial ||
                        archive.storageOf(other.name) != archive.storageOf(tensor.name),
                    "it writes to ", quote(tensor.name), ", which shares its memory with ",
                    quote(other.name));
    const Location location = mlir::NameLoc::get(ops.getStringAttr(tensor.name));
    nn::AssignVariableOp::create(ops, location, last, tensor.name);
    auto atStart = mlir::OpBuilder::atBlockBegin(&nn::ensureInitializer(*module).front());
    nn::AssignVariableOp::create(atStart, location, load(atStart, tensor.name), tensor.name);
    if (Value initial = tensor.initial) {
      atStart.setInsertionPointAfterValue(initial);
      initial.replaceAllUsesWith(
          nn::ReadVariableOp::create(atStart, location, initial.getType(), tensor.name));
    }
  }

  void addOutputs(Json program, ArrayRef<Slot *> outputs) {
    const std::vector<std::string> keys = resultNames(program);
    const std::vector<Json> specs = program["signature"]["output_specs"].items();
    LATHE_REQUIRE(specs.size() == outputs.size(), "its signature does not suit its graph");
    nn::Values results;
    std::vector<std::string> names;
    SmallVector<std::pair<Slot *, Value>> writes;
    for (size_t leaf = 0; auto [spec, slot] : llvm::zip(specs, outputs)) {
      const auto [kind, content] = spec.alternative();
      if (kind == "user_output") {
        const std::string key = leaf < keys.size() ? keys[leaf++] : "";
        if (!slot)
          continue;
        names.push_back(key.empty() || llvm::is_contained(names, key) ? cat("result", names.size())
                                                                      : key);
        results.push_back(asOutput(aliases.read(slot)));
        continue;
      }
      StringRef what = kind;
      LATHE_REQUIRE(slot && what.consume_back("_mutation"), "an output is a ", kind,
                    ", which is not supported");
      const StringRef name = content[cat(what, "_name")].text();
      Slot *target = what == "user_input" ? userInputs.lookup(name.str())
                                          : stored[archive.identityOf(name)].slot;
      LATHE_REQUIRE(target, "it writes to ", quote(name), ", which is none of its inputs");
      writes.emplace_back(target, aliases.read(slot));
    }
    for (const auto &[target, value] : writes)
      aliases.write(target, value);
    for (const auto &[identity, tensor] : stored)
      if (tensor.slot->version > 0)
        keepAsState(tensor);
    for (const auto &[name, slot] : userInputs)
      if (slot->version > 0)
        mlir::emitWarning(ops.getUnknownLoc(),
                          cat("it changes its input ", quote(name),
                              " in place, which the caller will not see; return it instead"));
    LATHE_REQUIRE(!results.empty(), "it returns no tensor");
    nn::setOutputs(function, results, names);
  }

  /// Sizes are int32 inside, and Python's ints outside.
  Value asOutput(Value value) {
    if (nn::findDType(value.getType()) != DType::I64 || nn::rankOf(value) != 0)
      return value;
    return nn::CastOp::create(ops, value.getLoc(), value.getType(), value, DType::I64);
  }

  const Archive &archive;
  mlir::OpBuilder ops;
  Aliases aliases;
  mlir::OwningOpRef<ModuleOp> module;
  FuncOp function;
  std::map<std::string, Stored> stored;
  llvm::MapVector<std::string, Slot *, std::map<std::string, unsigned>> userInputs;
};

} // namespace

Reader reader() {
  return {"PyTorch", [](const ModelFile &file) { return isTorchFile(file.content.view); },
          [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
             LoadedModel &model) {
            const Archive archive(file.content);
            model.module =
                nn::importModule(*ProgramReader(context, archive).read(), findLowering, selection);
          }};
}

} // namespace lathe::torch
