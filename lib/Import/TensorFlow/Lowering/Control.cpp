// Calls, branches, loops, and ops that only pass values on.
#include "Import/Importer.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Variants.h"

namespace lathe::tf {
namespace {

using namespace nn;

Values passOn(Builder &, Node &n) { return n.operands; }

/// A copy that carries a mark for differentiation, until the optimizer drops it.
Value marked(Builder &b, Value x, StringRef mark) {
  if (!findDType(x.getType()) || !isFloat(realOf(dtypeOf(x))) || isConstant(x))
    return x;
  const Value copy = b.make<CastOp>(x, dtypeOf(x));
  copy.getDefiningOp()->setDiscardableAttr(mark, b.ops.getUnitAttr());
  return copy;
}

Values lowerStopGradient(Builder &b, Node &n) { return marked(b, n[0], kStopsGradient); }

Values lowerIdentities(Builder &b, Node &n) {
  Values results = n.operands;
  if (n.op->hasAttr(kGradientOverride))
    for (Value &result : results)
      result = marked(b, result, kHasCustomGradient);
  return results;
}

/// A scalar is true unless it is zero; any other tensor, unless it is empty.
Value truthOf(Builder &b, Value x) {
  if (hasRank(x) && rankOf(x) > 0)
    x = b.reduce(Reduction::Prod, b.shape(x), 0);
  return asCondition(b, x);
}

/// Runs a function that the attribute `name` refers to, or else the op's own region.
Values run(Builder &b, Node &n, StringRef name, unsigned region, ValueRange arguments) {
  if (n.op->getNumRegions() <= region)
    return call(b, n, name, arguments);
  return n.importer.inlineRegion(b, n.op->getRegion(region), arguments);
}

Values lowerIf(Builder &b, Node &n) {
  return branchWithRecords(
      b, n, truthOf(b, n[0]), [&] { return run(b, n, "then_branch", 0, n.range(1)); },
      [&] { return run(b, n, "else_branch", 1, n.range(1)); });
}

/// The branches from `first` on. An index out of range takes the last.
Values lowerCases(Builder &b, Node &n, size_t first) {
  auto branches = n.attribute<mlir::ArrayAttr>("branches");
  LATHE_REQUIRE(first < branches.size() && isa<mlir::FlatSymbolRefAttr>(branches[first]),
                "its branches are not functions");
  auto take = [&] {
    return n.importer.call(b, cast<mlir::FlatSymbolRefAttr>(branches[first]).getValue(),
                           n.range(1));
  };
  if (first + 1 == branches.size())
    return take();
  return branchWithRecords(b, n, asCondition(b, b.equal(n[0], static_cast<double>(first))), take,
                           [&] { return lowerCases(b, n, first + 1); });
}

Values lowerWhile(Builder &b, Node &n) {
  auto condition = [&](ValueRange values) {
    const Values results = run(b, n, "cond", 0, values);
    LATHE_REQUIRE(results.size() == 1, "its condition gives ", results.size(), " values");
    return findDType(results[0].getType()) ? truthOf(b, results[0]) : results[0];
  };
  auto body = [&](ValueRange values) { return run(b, n, "body", 1, values); };
  return loopWithRecords(b, n, condition,
                         [&](ValueRange values) { return iterateOverRows(b, n, values, body); });
}

/// (condition, what to print...)
Values lowerAssert(Builder &b, Node &n) {
  if (findDType(n[0].getType()) != DType::Bool || uniformValue(n[0]) == 1 ||
      !n.importer.readsAssertions)
    return {};
  const Value first = n.optional(1);
  const bool hasText = first && isConstant(first) && specOf(first) == Spec{DType::String, Shape()};
  AssertOp::create(b.ops, b.location, n[0],
                   hasText ? StringRef(constantValue(first).data<std::string_view>()[0]) : "");
  return {};
}

Values refuseStray(Builder &, Node &) { fail("it is not part of a whole branch or loop"); }

Values lowerEnsureShape(Builder &b, Node &n) {
  if (isRecord(n[0]))
    return n[0];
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
  return shapeIn(node.op->getAttr(name));
}

std::optional<Shape> shapeIn(Attribute attribute) {
  auto sizes = dyn_cast_or_null<mlir::DenseI64ArrayAttr>(attribute);
  if (!sizes)
    return std::nullopt;
  return llvm::map_to_vector<6>(sizes.asArrayRef(),
                                [](int64_t size) { return size < 0 ? kDynamic : size; });
}

void addControlOps(Operators &rows) {
  rows.add("Identity PreventGradient Snapshot CheckNumerics CheckNumericsV2 "
           "GuaranteeConst PlaceholderWithDefault DebugIdentity DeepCopy Print RefIdentity",
           passOn);
  rows.add("XlaOptimizationBarrier", passOn, "output*T");
  rows.add("StopGradient", lowerStopGradient);
  rows.add("IdentityN", lowerIdentities, "output*T");
  rows.add("EnsureShape", lowerEnsureShape);
  rows.add("Assert", lowerAssert, "");
  rows.add(
      "NoOp PrintV2 ControlTrigger DisableCopyOnRead", [](Builder &, Node &) { return Values(); },
      "");
  rows.add(
      "PartitionedCall StatefulPartitionedCall",
      [](Builder &b, Node &n) { return call(b, n, "f", n.operands); }, "output*Tout");
  rows.add(
      "BatchFunction", [](Builder &b, Node &n) { return call(b, n, "f", n.operands); },
      "out_tensors*Tout");
  rows.add("If StatelessIf IfRegion XlaIf", lowerIf, "output*Tout");
  rows.add(
      "Case StatelessCase", [](Builder &b, Node &n) { return lowerCases(b, n, 0); }, "output*Tout");
  rows.add("ToBool", [](Builder &b, Node &n) -> Values { return truthOf(b, n[0]); });
  rows.add("While StatelessWhile WhileRegion XlaWhile", lowerWhile, "output*T");

  // These become regions before import.
  rows.add("Switch RefSwitch", refuseStray, "output_false output_true");
  rows.add("Merge RefMerge", refuseStray, "output value_index");
  rows.add("Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond", refuseStray);
}

} // namespace lathe::tf
