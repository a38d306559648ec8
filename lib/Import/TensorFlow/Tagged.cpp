#include "Import/TensorFlow/Tagged.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Ops.h"
#include "Import/Detection.h"
#include "Import/Importer.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// Asks TensorFlow's converter for a custom operator, whatever the body is.
constexpr llvm::StringLiteral kFusable = "tfl_fusable_op";

/// Whether `result` is computed from the elements of `arguments`, and is not just one of them.
bool isComputedFrom(Value result, ValueRange arguments) {
  llvm::SetVector<Value> reached;
  reached.insert(result);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (llvm::is_contained(arguments, reached[i])) {
      if (i > 0)
        return true;
      continue;
    }
    if (op && !isa<Computation, ConstantOp>(op))
      return true;
    auto product = dyn_cast_or_null<BinaryOp>(op);
    const bool isZeroed =
        product && product.getKind() == Binary::Mul &&
        llvm::any_of(op->getOperands(), [](Value v) { return uniformValue(v) == 0; });
    if (op && !isa<ShapeOp>(op) && !isZeroed)
      reached.insert_range(op->getOperands());
  }
  return false;
}

} // namespace

void applyTag(mlir::OperationState &call, mlir::FlatSymbolRefAttr function, StringRef name,
              mlir::DictionaryAttr attributes) {
  call.name = mlir::OperationName(cat("tf.", name), function.getContext());
  call.attributes = attributes;
  if (name != kDetection)
    call.attributes.set(kTaggedFunction, function);
}

Values lowerTagged(Builder &b, Node &n) {
  const Values results = call(b, n, kTaggedFunction, n.operands);
  const bool isStub = !results.empty() && !llvm::all_of(n.operands, [](Value v) {
    return isConstant(v);
  }) && llvm::none_of(results, [&](Value result) { return isComputedFrom(result, n.operands); });
  if (!isStub && !n.flag(kFusable))
    return results;
  mlir::NamedAttrList settings(n.op->getAttrDictionary());
  settings.erase(kTaggedFunction);
  settings.erase(kFusable);
  // No NodeDef: TensorFlow has no kernel for it.
  settings.set(kSourceBytes, b.ops.getStringAttr(""));
  auto opaque = OpaqueOp::create(
      b.ops, b.location, ValueRange(results).getTypes(), n.operands, n.op->getName().stripDialect(),
      b.ops.getStringAttr(cat("its function is ", isStub ? "only a stub" : "tagged tfl_fusable_op",
                              ", and stands for a custom operator")),
      false);
  opaque->setAttr(kSourceSettings, settings.getDictionary(b.ops.getContext()));
  return ValueRange(opaque.getResults());
}

} // namespace lathe::tf
