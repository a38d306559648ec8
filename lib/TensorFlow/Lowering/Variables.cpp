// Resource variables.
#include "TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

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
  return {};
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

void addVariableOps(Operators &rows) {
  rows.add("VarHandleOp", lowerHandle);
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
