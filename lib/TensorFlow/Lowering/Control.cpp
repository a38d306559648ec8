// Calls, branches, loops, and ops that only pass values on.
#include "TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

Values passOn(Builder &, Node &n) { return n.operands; }

/// A scalar is true unless it is zero; any other tensor, unless it is empty.
Value truthOf(Builder &b, Value x) {
  if (hasRank(x) && rankOf(x) > 0)
    x = b.reduce(Reduction::Prod, b.shape(x), 0);
  return asCondition(b, x);
}

Values lowerIf(Builder &b, Node &n) {
  return b.branch(
      truthOf(b, n[0]), [&] { return call(b, n, "then_branch", n.range(1)); },
      [&] { return call(b, n, "else_branch", n.range(1)); });
}

Values lowerWhile(Builder &b, Node &n) {
  auto condition = [&](ValueRange values) {
    const Values results = call(b, n, "cond", values);
    LATHE_REQUIRE(results.size() == 1, "its condition gives ", results.size(), " values");
    return findDType(results[0].getType()) ? truthOf(b, results[0]) : results[0];
  };
  return b.loop(n.operands, condition,
                [&](ValueRange values) { return call(b, n, "body", values); });
}

Values lowerEnsureShape(Builder &b, Node &n) {
  const Spec promised{dtypeOf(n[0]), shapeAttribute(n, "shape")};
  LATHE_REQUIRE(promised.compatible(specOf(n[0])), "its input is ", specOf(n[0]), ", not ",
                promised);
  const Spec known = promised.meet(specOf(n[0]));
  if (known == specOf(n[0]) || !asReshapeOperand(known.dims()))
    return n[0];
  return b.reshape(n[0], known.dims());
}

} // namespace

std::optional<Shape> shapeAttribute(const Node &node, StringRef name) {
  auto sizes = node.op->getAttrOfType<mlir::DenseI64ArrayAttr>(name);
  if (!sizes)
    return std::nullopt;
  return llvm::map_to_vector<6>(sizes.asArrayRef(),
                                [](int64_t size) { return size < 0 ? kDynamic : size; });
}

void addControlOps(Operators &rows) {
  rows.add("Identity StopGradient PreventGradient Snapshot CheckNumerics CheckNumericsV2 "
           "GuaranteeConst PlaceholderWithDefault DebugIdentity DeepCopy Print",
           passOn);
  rows.add("IdentityN", passOn, "output*T");
  rows.add("EnsureShape", lowerEnsureShape);
  rows.add("NoOp Assert PrintV2 DisableCopyOnRead", [](Builder &, Node &) { return Values(); }, "");
  rows.add(
      "PartitionedCall StatefulPartitionedCall",
      [](Builder &b, Node &n) { return call(b, n, "f", n.operands); }, "output*Tout");
  rows.add("If StatelessIf", lowerIf, "output*Tout");
  rows.add("While StatelessWhile", lowerWhile, "output*T");
}

} // namespace lathe::tf
