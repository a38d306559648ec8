// The custom calls that JAX and XLA write.
#include "Import/Importer.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// Calls that say where or how a value is stored, or check it.
constexpr auto kAnnotations =
    std::to_array<llvm::StringLiteral>({"Sharding", "shape_assertion", "annotate_device_placement",
                                        "LayoutConstraint", "xla.sdy.FuncResultSharding"});

/// The k largest or smallest along the last axis, and their places.
Values extremes(Builder &b, Value x, Value k, bool largest) {
  auto turned = [&](Value y) {
    return largest ? y : b.unary(isFloat(dtypeOf(y)) ? Unary::Neg : Unary::Not, y);
  };
  const Values found = b.makeSeveral<TopKOp>(2, turned(x), k);
  return {turned(found[0]), found[1]};
}

Value declaredSize(Builder &b, const Node &n, int64_t axis) {
  const Spec result = declared(n);
  const int64_t size = result.dims()[resolveAxis(axis, std::ssize(result.dims()))];
  LATHE_REQUIRE(size != kDynamic, "its result's sizes must be known");
  return b.index(size);
}

Values lowerTopK(Builder &b, Node &n) {
  return extremes(b, n[0], declaredSize(b, n, -1), n.flag("largest", true));
}

/// (values, places, two initial values) and perhaps k. The exact answer is a valid one, and the one
/// that XLA gives on the CPU.
Values lowerApproximateTopK(Builder &b, Node &n) {
  const int64_t axis = n.integer("reduction_dim");
  auto prefersFirst = [&](double first, double second) {
    const DType dtype = dtypeOf(n[0]);
    const Value place = b.scalar(dtypeOf(n[1]), 0);
    const Values holds =
        apply(b, n, 0, Values{b.scalar(dtype, first), b.scalar(dtype, second), place, place});
    return holds.size() == 1 && uniformValue(holds[0]) == 1;
  };
  LATHE_REQUIRE(prefersFirst(1, 0) != prefersFirst(0, 1), "its comparator is not supported");
  const Values found =
      extremes(b, b.moveAxis(n[0], axis, -1),
               n.optional(4) ? b.asInts(n[4]) : declaredSize(b, n, axis), prefersFirst(1, 0));
  const Value places = b.gather(b.moveAxis(n[1], axis, -1), found[1], -1, rankOf(n[0]) - 1);
  return {b.moveAxis(found[0], -1, axis), b.moveAxis(places, -1, axis)};
}

StringRef adviceFor(StringRef target) {
  if (target.contains("callback"))
    return "; it calls Python, so take the callback or the debugging print out of the function";
  if (target.starts_with("lapack_") || target.starts_with("blas_"))
    return target.ends_with("_ffi") ? "" : "; export the function again with a current JAX";
  if (target.starts_with("cu") || target.starts_with("hip") || target.starts_with("tpu_") ||
      llvm::is_contained(
          {"Qr", "Eigh", "LuDecomposition", "ProductOfElementaryHouseholderReflectors"}, target))
    return "; it is for an accelerator, so export with platforms=['cpu']";
  return "";
}

Values lowerCustomCall(Builder &b, Node &n) {
  const StringRef target = n.text("word0");
  // For results of dynamic sizes, the last operands repeat those.
  if (const size_t shapes = n.ints("indices_of_shape_operands", Shape()).size();
      shapes < n.operands.size())
    n.operands.pop_back_n(shapes);
  if (target == "cpu_lgamma_ffi" || target == "cpu_digamma_ffi")
    return rowFor(target.split('_').second.split('_').first)(b, n);
  if (llvm::is_contained(kAnnotations, target))
    return n.operands;
  if (target == "mhlo.topk" || target == "TopK")
    return lowerTopK(b, n);
  if (target == "ApproxTopK" || target == "stablehlo.dynamic_approx_top_k")
    return lowerApproximateTopK(b, n);
  if (const Lowering routine = findLapackRoutine(target))
    return routine(b, n);
  // An op that StableHLO lacks, or lacks with dynamic sizes, travels under its name.
  const auto [dialect, name] = target.split('.');
  if (const Lowering row = rowFor(name);
      row && name != "custom_call" && (dialect == "mhlo" || dialect == "stablehlo"))
    return row(b, n);
  fail("the custom call ", quote(target), " is not supported", adviceFor(target));
}

} // namespace

void addCustomCalls(Lowerings &rows) {
  rows["custom_call"] = lowerCustomCall;
  rows["dynamic_top_k"] = [](Builder &b, Node &n) {
    return extremes(b, n[0], b.asInts(n[1]), true);
  };
}

} // namespace lathe::hlo
