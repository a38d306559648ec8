// Resource variables, and TF1's reference variables, whose reads were made ops before import.
#include "Dialect/NN/IR/Module.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// Ends the name of the variable that says whether another has a value.
constexpr llvm::StringLiteral kFlagSuffix = " is initialized";

Values lowerHandle(Builder &b, Node &n) {
  const std::string name =
      variableName(n.text("container", ""), n.text("shared_name", ""), layerOf(n.op));
  return HandleOp::create(b.ops, b.location, b.type({DType::Resource, Shape()}), name,
                          b.type({n.dtype("dtype"), shapeAttribute(n, "shape")}))
      .getResult();
}

Value read(Builder &b, Value handle) {
  HandleOp variable = variableOf(handle);
  return ReadVariableOp::create(b.ops, b.location, variable.getContent(), variable.getVariable());
}

Values assign(Builder &b, Value handle, Value value) {
  HandleOp variable = variableOf(handle);
  LATHE_REQUIRE(specOf(value).compatible(specOf(variable.getContent())), "the variable holds ",
                specOf(variable.getContent()), ", not ", specOf(value));
  AssignVariableOp::create(b.ops, b.location, value, variable.getVariable());
  return handle;
}

Values lowerIsInitialized(Builder &b, Node &n) {
  return ReadVariableOp::create(b.ops, b.location, b.type({DType::Bool, Shape()}),
                                cat(variableOf(n[0]).getVariable(), kFlagSuffix))
      .getResult();
}

/// (variable, indices, updates). Unless `Tuples`, an index names a row.
template <bool Tuples, Binary... Combine>
Values lowerScatter(Builder &b, Node &n) {
  const Value old = read(b, n[0]);
  const Value indices = Tuples ? n[1] : b.expandDims(n[1], -1);
  Value updates = n[2];
  if (!Tuples && rankOf(updates) == 0)
    updates = b.broadcastTo(updates, b.shape(b.gather(old, n[1])));
  mlir::StringAttr combine;
  ((combine = b.ops.getStringAttr(kindName(Combine))), ...);
  return assign(b, n[0], b.make<ScatterNdOp>(old, indices, updates, OutOfRange::Error, combine));
}

/// (variable, begin, end, strides, value)
Values lowerSliceAssign(Builder &b, Node &n) {
  const Value handle = n[0];
  n.operands[0] = read(b, handle);
  return assign(b, handle, operators().find("TensorStridedSliceUpdate")->lower(b, n)[0]);
}

/// Adds the op for reference variables, and its twin for resource variables, which has no result.
void addTwins(Operators &rows, StringRef name, Lowering lower) {
  rows.add(name, lower);
  rows.add(cat("Resource", name), lower, "");
}

template <Binary Kind>
Values lowerUpdate(Builder &b, Node &n) {
  return assign(b, n[0], b.binary(Kind, read(b, n[0]), n[1]));
}

Values lowerResourceGather(Builder &b, Node &n) {
  n.operands[0] = read(b, n[0]);
  const int64_t batchRank = n.integer("batch_dims", 0);
  return lowerGather(b, n, batchRank < 0 ? batchRank + rankOf(n[1]) : batchRank);
}

} // namespace

std::string variableName(StringRef container, StringRef sharedName, StringRef node) {
  // Every eager variable has this shared name, which stands for having none.
  const bool anonymous = sharedName.empty() || sharedName == "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  return cat(container, container.empty() ? "" : "/", anonymous ? node : sharedName);
}

void trackInitialization(ModuleOp module) {
  llvm::SetVector<StringRef> flags;
  module.walk([&](ReadVariableOp op) {
    if (op.getVariable().ends_with(kFlagSuffix))
      flags.insert(op.getVariable());
  });
  auto set = [](mlir::OpBuilder ops, StringRef flag, bool value) {
    Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(flag)));
    AssignVariableOp::create(ops, b.location, b.scalar(DType::Bool, value), flag);
  };
  for (const StringRef flag : flags) {
    const StringRef variable = flag.drop_back(kFlagSuffix.size());
    FuncOp initializer = ensureInitializer(module);
    auto writes = llvm::filter_to_vector(initializer.getOps<AssignVariableOp>(), [&](auto write) {
      return write.getVariable() == variable;
    });
    // What the initializer always assigns needs no flag in a signature.
    module.walk([&](AssignVariableOp write) {
      if (write.getVariable() == variable && (writes.empty() || initializer->isAncestor(write)))
        set(mlir::OpBuilder(write), flag, true);
    });
    set(mlir::OpBuilder::atBlockBegin(&initializer.front()), flag, false);
  }
}

std::optional<StringRef> variableOfFlag(StringRef name) {
  return name.consume_back(kFlagSuffix) ? std::optional(name) : std::nullopt;
}

void addVariableOps(Operators &rows) {
  rows.add("VarHandleOp VariableV2 Variable", lowerHandle);
  rows.add("VarIsInitializedOp IsVariableInitialized", lowerIsInitialized);
  rows.add("Assign", [](Builder &b, Node &n) { return assign(b, n[0], n[1]); });
  rows.add("AssignAdd", lowerUpdate<Binary::Add>);
  rows.add("AssignSub", lowerUpdate<Binary::Sub>);
  addTwins(rows, "StridedSliceAssign", lowerSliceAssign);
  addTwins(rows, "ScatterUpdate", lowerScatter<false>);
  addTwins(rows, "ScatterAdd", lowerScatter<false, Binary::Add>);
  addTwins(rows, "ScatterSub", lowerScatter<false, Binary::Sub>);
  addTwins(rows, "ScatterMul", lowerScatter<false, Binary::Mul>);
  addTwins(rows, "ScatterDiv", lowerScatter<false, Binary::Div>);
  addTwins(rows, "ScatterMin", lowerScatter<false, Binary::Min>);
  addTwins(rows, "ScatterMax", lowerScatter<false, Binary::Max>);
  addTwins(rows, "ScatterNdUpdate", lowerScatter<true>);
  addTwins(rows, "ScatterNdAdd", lowerScatter<true, Binary::Add>);
  addTwins(rows, "ScatterNdSub", lowerScatter<true, Binary::Sub>);
  addTwins(rows, "ScatterNdMax", lowerScatter<true, Binary::Max>);
  addTwins(rows, "ScatterNdMin", lowerScatter<true, Binary::Min>);
  rows.add("ReadVariableOp", [](Builder &b, Node &n) -> Values { return read(b, n[0]); });
  rows.add("AssignVariableOp", [](Builder &b, Node &n) { return assign(b, n[0], n[1]); }, "");
  rows.add("AssignAddVariableOp", lowerUpdate<Binary::Add>, "");
  rows.add("AssignSubVariableOp", lowerUpdate<Binary::Sub>, "");
  rows.add("ResourceGather", lowerResourceGather);
  rows.add("ResourceGatherNd", [](Builder &b, Node &n) -> Values {
    return b.make<GatherNdOp>(read(b, n[0]), n[1], OutOfRange::Error);
  });
  rows.add("VariableShape", [](Builder &b, Node &n) -> Values {
    return b.cast(b.shape(read(b, n[0])), n.dtype("out_type", DType::I32));
  });
}

} // namespace lathe::tf
