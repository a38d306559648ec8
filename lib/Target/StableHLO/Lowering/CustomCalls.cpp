// The custom calls that JAX writes, LAPACK's among them.
#include "Import/Formulas/Formula.h"
#include "Kernels/UnaryKind.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// LAPACK's settings are letters.
bool says(const Node &n, StringRef setting, char letter) {
  return n.attribute<mlir::IntegerAttr>(setting).getValue() == letter;
}

/// LAPACK's status for each matrix: 0 for success.
Value statusOf(Builder &b, Value matrices) {
  return b.cast(logicalNot(b, b.reduce(Reduction::All, isFinite(b, matrices), {-2, -1})),
                DType::I32);
}

/// Nothing for a routine that is not known.
Values lowerLapack(Builder &b, const Node &n, StringRef routine) {
  LATHE_REQUIRE(rankOf(n[0]) >= 2, "it needs matrices, not ", specOf(n[0]));
  if (routine == "trsm" && n.operands.size() == 2)
    return solveSystem(b, n,
                       {says(n, "uplo", 'L'), says(n, "side", 'L'), says(n, "diag", 'U'),
                        !says(n, "trans_x", 'N')});
  if (routine == "potrf") {
    const Value factor = choleskyOf(b, n, says(n, "uplo", 'U'));
    return {factor, statusOf(b, factor)};
  }
  if (routine == "getrf" && dimOf(n[0], -1) == dimOf(n[0], -2)) {
    const Lu lu = factorLu({b, n[0]});
    return {lu.factors, lu.swaps + 1, statusOf(b, b.fillLike(n[0], 0))};
  }
  if (routine == "syevd") {
    const Value lower = says(n, "uplo", 'U') ? b.moveAxis(n[0], -1, -2) : n[0];
    const Values pairs = formula(b, n, "SelfAdjointEigV2", lower);
    return {pairs[1], pairs[0], statusOf(b, pairs[1])};
  }
  return {};
}

Values lowerCustomCall(Builder &b, Node &n) {
  const StringRef target = n.text("word0");
  if (target == "Sharding" || target == "shape_assertion" || target == "annotate_device_placement")
    return n.operands;
  if (target == "mhlo.erf")
    return b.unary(Unary::Erf, n[0]);
  if (target == "mhlo.tan")
    return formula(b, n, "Tan", n.operands);
  if (target == "stablehlo.dynamic_top_k")
    return b.makeSeveral<TopKOp>(2, n[0], b.asInts(n[1]));
  if (StringRef routine = target;
      (routine.consume_front("lapack_s") || routine.consume_front("lapack_d")) &&
      routine.consume_back("_ffi"))
    if (Values results = lowerLapack(b, n, routine); !results.empty())
      return results;
  fail("the custom call ", quote(target), " is not supported");
}

} // namespace

void addCustomCalls(Lowerings &rows) { rows["custom_call"] = lowerCustomCall; }

} // namespace lathe::hlo
