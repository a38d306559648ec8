#include "Import/Torch/Graph.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

bool isAmong(StringRef name, StringRef names) {
  return llvm::is_contained(llvm::split(names, ' '), name);
}

/// Their results always share the storage of their first argument.
constexpr StringRef kViews =
    "_conj _neg_view _unsafe_view adjoint alias as_strided atleast_1d atleast_2d atleast_3d "
    "broadcast_to "
    "chunk conj detach diagonal dsplit expand expand_as hsplit imag lift_fresh matrix_H mH "
    "moveaxis "
    "movedim mT narrow numpy_T permute positive real resolve_conj resolve_neg select slice split "
    "split_with_sizes squeeze swapaxes swapdims t tensor_split transpose unbind unflatten unfold "
    "unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze view view_as view_as_complex "
    "view_as_real vsplit alpha_dropout dropout feature_alpha_dropout feature_dropout";
/// These do where they need not copy.
constexpr StringRef kLazyCopies = "contiguous flatten ravel reshape reshape_as to type_as";

struct Target {
  /// Without its overload, and without what says that it works in place or copies.
  std::string name;
  bool isInPlace = false;
  bool copies = false;
};

/// From "torch.ops.aten.add_.Tensor", "torch.ops.prims.iota.default" or "_operator.add".
Target targetOf(StringRef text) {
  if (!text.consume_front("torch.ops."))
    return {cat("python::", text.rsplit('.').second)};
  const auto [space, rest] = text.split('.');
  StringRef name = rest.split('.').first;
  if (space != "aten")
    return {cat(space, "::", name)};
  if (isAmong(name, "__iand__ __ior__ __ixor__ __ilshift__ __irshift__"))
    return {cat("__", name.drop_front(3)), true};
  const bool isInPlace = !name.ends_with("__") && name.consume_back("_");
  StringRef view = name;
  const bool copies = view.consume_back("_copy") && isAmong(view, kViews);
  // Some change only a view's own shape.
  return {(copies ? view : name).str(), isInPlace && !isAmong(name, kViews), copies};
}

/// The last of "key,path,class;key,path,class".
StringRef modulePathOf(Json node) {
  const std::optional<Json> stack = node["metadata"].find("nn_module_stack");
  const StringRef all = stack ? stack->text() : "";
  const StringRef path = all.substr(all.rfind(';') + 1).split(',').second.rsplit(',').first;
  return path.starts_with("_empty_nn_module_stack") ? "" : path;
}

} // namespace

StringRef nameIn(Json argument) {
  const auto [kind, value] = argument.alternative();
  if (kind == "as_tensor")
    return value["name"].text();
  const std::optional<Json> symbol =
      kind.starts_with("as_sym_") ? value.find("as_name") : std::nullopt;
  return symbol ? symbol->text() : "";
}

std::optional<TensorMeta> GraphReader::metaOf(StringRef name) const {
  const std::optional<Json> meta = graph["tensor_values"].find(name);
  return meta ? std::optional(TensorMeta(*meta)) : std::nullopt;
}

Type GraphReader::typeOf(Json argument) const {
  const StringRef kind = argument.alternative().first;
  if (kind.starts_with("as_sym_")) {
    const DType other = kind == "as_sym_bool" ? DType::Bool : DType::F32;
    return nn::typeOf(ops.getContext(), {kind == "as_sym_int" ? DType::I64 : other, Shape()});
  }
  return tensorTypeOf(nameIn(argument));
}

Type GraphReader::tensorTypeOf(StringRef name) const {
  const std::optional<TensorMeta> meta = metaOf(name);
  return meta && meta->dtype ? Type(nn::typeOf(ops.getContext(), {*meta->dtype, meta->shape}))
                             : ops.getNoneType();
}

GraphReader::Slot *GraphReader::slotOf(StringRef name) const {
  Slot *slot = slots.lookup(name);
  LATHE_REQUIRE(slot, "nothing makes ", quote(name), " before it is used");
  return slot;
}

GraphReader::Slot *GraphReader::slotOf(StringRef kind, Json value) {
  if (kind == "as_tensor" || kind == "as_name")
    return slotOf(kind == "as_name" ? value.text() : value["name"].text());
  if (kind.starts_with("as_sym_"))
    return slotOf(value.alternative().first, value.alternative().second);
  nn::Builder b(ops, ops.getUnknownLoc());
  if (kind == "as_int")
    return aliases.addBase(b.constant(Tensor::ofInts(DType::I64, {}, value.integer())));
  if (kind == "as_float" || kind == "as_bool")
    return aliases.addBase(kind == "as_bool" ? b.scalar(DType::Bool, value.flag() ? 1 : 0)
                                             : b.scalar(DType::F32, value.real()));
  return nullptr;
}

Attribute GraphReader::attributeOf(StringRef kind, Json value, Arguments &arguments) {
  auto reference = [&](StringRef name, Type type) {
    arguments.state.operands.push_back(aliases.read(slotOf(name)));
    return ops.getIntegerAttr(type, std::ssize(arguments.state.operands) - 1);
  };
  if (kind == "as_tensor")
    return reference(value["name"].text(), ops.getIndexType());
  if (kind == "as_name")
    return reference(value.text(), ops.getI32Type());
  if (isAmong(kind, "as_sym_int as_sym_float as_sym_bool as_optional_tensor")) {
    const auto [inner, content] = value.alternative();
    return attributeOf(inner, content, arguments);
  }
  if (isAmong(kind, "as_int as_scalar_type as_layout as_memory_format"))
    return ops.getI64IntegerAttr(value.integer());
  if (kind == "as_float")
    return ops.getF64FloatAttr(value.real());
  if (kind == "as_bool")
    return ops.getBoolAttr(value.flag());
  if (kind == "as_string")
    return ops.getStringAttr(value.text());
  if (kind == "as_complex")
    return ops.getDenseF64ArrayAttr({value["real"].real(), value["imag"].real()});
  if (!isAmong(kind, "as_tensors as_optional_tensors as_ints as_floats as_bools as_strings "
                     "as_sym_ints as_sym_floats as_sym_bools"))
    return ops.getUnitAttr();
  SmallVector<Attribute> list;
  for (const Json item : value.items())
    list.push_back(attributeOf(kind.drop_back(), item, arguments));
  return ops.getArrayAttr(list);
}

SmallVector<std::pair<StringRef, Type>> GraphReader::outputsOf(Json node) const {
  SmallVector<std::pair<StringRef, Type>> outputs;
  for (const Json output : node["outputs"].items()) {
    const auto [kind, value] = output.alternative();
    if (kind != "as_tensors" && (kind != "as_none" || node["outputs"].items().size() > 1))
      outputs.emplace_back(nameIn(output), typeOf(output));
    for (const Json item : kind == "as_tensors" ? value.items() : std::vector<Json>())
      outputs.emplace_back(item["name"].text(), tensorTypeOf(item["name"].text()));
  }
  return outputs;
}

bool GraphReader::isView(StringRef op, const Arguments &arguments, StringRef result) const {
  if (arguments.self.empty() || !isAmong(op, kLazyCopies))
    return !arguments.self.empty() && isAmong(op, kViews);
  const auto copies = dyn_cast_or_null<mlir::BoolAttr>(arguments.state.attributes.get("copy"));
  const std::optional<TensorMeta> before = metaOf(arguments.self);
  const std::optional<TensorMeta> after = metaOf(result);
  return !(copies && copies.getValue()) && before && after && before->dtype == after->dtype &&
         before->runs() == after->runs();
}

/// In training, a norm updates its statistics, though its name does not say so.
void GraphReader::spoilStatistics(const Arguments &arguments) {
  const mlir::NamedAttrList &given = arguments.state.attributes;
  const Attribute yes = ops.getBoolAttr(true);
  const StringRef name = arguments.state.name.stripDialect();
  if (name.ends_with("_functional") ||
      (given.get("training") != yes && given.get("use_input_stats") != yes &&
       name != "_batch_norm_with_update"))
    return;
  for (const StringRef statistic : {"running_mean", "running_var"}) {
    Slot *slot = arguments.tensors.lookup(statistic);
    if (!slot)
      continue;
    mlir::OperationState state(arguments.state.location, cat("aten.", kSpoiled), {},
                               aliases.read(slot).getType());
    aliases.write(slot, ops.create(state)->getResult(0));
  }
}

void GraphReader::readCall(Json node, Location location) {
  const Target target = targetOf(node["target"].text());
  Arguments arguments{{location, cat("aten.", target.name)}};
  mlir::OperationState &state = arguments.state;
  for (const Json input : node["inputs"].items()) {
    const auto [kind, value] = input["arg"].alternative();
    const std::string name = input["name"].text().empty()
                                 ? cat("argument", state.attributes.getAttrs().size())
                                 : input["name"].text().str();
    if (kind == "as_tensor")
      arguments.tensors[name] = slotOf(value["name"].text());
    if (kind == "as_tensor" && state.operands.empty())
      arguments.self = value["name"].text();
    if (kind != "as_none" && name != "out")
      state.attributes.set(name, attributeOf(kind, value, arguments));
  }
  if (const std::optional<TensorMeta> meta = metaOf(arguments.self);
      meta && (target.name.starts_with("as_strided") || target.name.starts_with("sym_st"))) {
    state.attributes.set(kStrides, ops.getDenseI64ArrayAttr(meta->strides));
    state.attributes.set(kOffset, ops.getI64IntegerAttr(meta->offset));
  }
  const auto outputs = outputsOf(node);
  llvm::append_range(state.types, llvm::make_second_range(outputs));
  Operation *op = ops.create(state);
  Slot *self = arguments.self.empty() ? nullptr : slotOf(arguments.self);
  Slot *written = target.isInPlace ? self : arguments.tensors.lookup("out");
  for (auto [output, result] : llvm::zip(outputs, op->getOpResults())) {
    if (written && result.getResultNumber() == 0)
      aliases.write(slots[output.first] = written, result);
    else if (!target.copies && isView(target.name, arguments, output.first))
      slots[output.first] = aliases.addView(self, result);
    else
      slots[output.first] = aliases.addBase(result);
  }
  spoilStatistics(arguments);
}

void GraphReader::readRegion(Json subgraph, ArrayRef<Value> captured, size_t carried,
                             mlir::Region &region, StringRef path) {
  const mlir::OpBuilder::InsertionGuard guard(ops);
  mlir::Block *block = ops.createBlock(&region);
  SmallVector<Slot *> inputs;
  for (const Value value : captured)
    inputs.push_back(aliases.addBase(
        inputs.size() < carried ? block->addArgument(value.getType(), value.getLoc()) : value));
  nn::Values results;
  for (Slot *output : GraphReader(ops, aliases, subgraph["graph"], path).read(inputs)) {
    LATHE_REQUIRE(output, "a branch or a loop gives something that is no tensor or number");
    results.push_back(aliases.read(output));
  }
  LATHE_REQUIRE(llvm::all_of(inputs, [](Slot *input) { return input->version == 0; }),
                "a branch or a loop changes one of its inputs in place");
  nn::YieldOp::create(ops, ops.getUnknownLoc(), results);
}

void GraphReader::readHigherOrder(Json node, StringRef name, Location location) {
  std::vector<Json> subgraphs;
  SmallVector<Slot *> inputs;
  for (const Json input : node["inputs"].items()) {
    const auto [kind, value] = input["arg"].alternative();
    if (kind == "as_graph") {
      subgraphs.push_back(value);
    } else if (kind.ends_with("s")) {
      for (const Json item : value.items())
        inputs.push_back(slotOf(kind.drop_back(), item));
    } else if (!subgraphs.empty() || name == "cond") {
      inputs.push_back(slotOf(kind, value));
    }
  }
  const auto outputs = outputsOf(node);
  const StringRef path = modulePathOf(node);
  LATHE_REQUIRE(subgraphs.size() == (name.starts_with("wrap_") ? 1 : 2) &&
                    !llvm::is_contained(inputs, nullptr),
                "the arguments of a ", name, " are not supported");
  if (name.starts_with("wrap_")) {
    for (auto [output, slot] :
         llvm::zip(outputs, GraphReader(ops, aliases, subgraphs[0]["graph"], path).read(inputs)))
      slots[output.first] = slot;
    return;
  }
  const auto values = llvm::map_to_vector(inputs, [&](Slot *slot) { return aliases.read(slot); });
  const size_t own = name == "cond" ? 1 : outputs.size();
  LATHE_REQUIRE(own <= values.size(), "a ", name, " has too few arguments");
  mlir::OperationState state(location, cat("aten.higher_order::", name),
                             ArrayRef(values).take_front(own), {});
  llvm::append_range(state.types, llvm::make_second_range(outputs));
  for (const Json subgraph : subgraphs)
    readRegion(subgraph, ArrayRef(values).drop_front(name == "cond" ? 1 : 0),
               name == "cond" ? 0 : own, *state.addRegion(), path);
  for (auto [output, result] : llvm::zip(outputs, ops.create(state)->getResults()))
    slots[output.first] = aliases.addBase(result);
}

SmallVector<GraphReader::Slot *> GraphReader::read(ArrayRef<Slot *> inputs) {
  const std::vector<Json> parameters = graph["inputs"].items();
  LATHE_REQUIRE(parameters.size() == inputs.size(), "a graph of ",
                counted(parameters.size(), "input"), " is given ", inputs.size());
  for (auto [parameter, slot] : llvm::zip(parameters, inputs))
    slots[nameIn(parameter)] = slot;
  const std::vector<Json> nodes = graph["nodes"].items();
  llvm::StringMap<int> counts;
  for (const Json node : nodes)
    ++counts[modulePathOf(node)];
  for (const Json node : nodes) {
    // A module that is one op goes by its path alone.
    const StringRef own = modulePathOf(node);
    const StringRef path = own.empty() ? outerPath : own;
    const auto outputs = outputsOf(node);
    const StringRef result = outputs.empty() ? "assertion" : outputs[0].first;
    const StringRef name = node.find("name") ? node["name"].text() : result;
    const Location location = mlir::NameLoc::get(ops.getStringAttr(
        !own.empty() && counts[own] == 1 ? own.str() : cat(path, path.empty() ? "" : "/", name)));
    if (StringRef target = node["target"].text();
        target.consume_front("torch.ops.higher_order.") &&
        isAmong(target, "cond while_loop wrap_with_autocast wrap_with_set_grad_enabled"))
      readHigherOrder(node, target, location);
    else
      readCall(node, location);
  }
  return llvm::map_to_vector(graph["outputs"].items(), [&](Json output) {
    return slotOf(output.alternative().first, output.alternative().second);
  });
}

} // namespace lathe::torch
