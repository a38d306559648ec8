#include "Dialect/NN/IR/CoreOps.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/CoreOps.cpp.inc"

namespace lathe::nn {

void addCoreFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/CoreOps.cpp.inc"
      >();
}

namespace {

bool holds(const Tensor &condition) {
  LATHE_REQUIRE(condition.dtype() == DType::Bool && condition.size() == 1,
                "a condition must be one bool, not ", condition.spec());
  return *condition.data<bool>();
}

bool compatible(mlir::TypeRange a, mlir::TypeRange b) {
  return llvm::equal(a, b, [](Type x, Type y) {
    return !findDType(x) || !findDType(y) || specOf(x).compatible(specOf(y));
  });
}

bool yields(mlir::Region &region, mlir::TypeRange types) {
  auto yield = dyn_cast<YieldOp>(region.front().back());
  return yield && compatible(yield->getOperandTypes(), types);
}

} // namespace

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

void OpaqueOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects) {
  if (getHasEffects())
    effects.emplace_back(mlir::MemoryEffects::Write::get());
  for (const mlir::OpResult result : getResults())
    effects.emplace_back(mlir::MemoryEffects::Allocate::get(), result);
}

Tensors OpaqueOp::execute(Inputs, Runtime &) { fail("there is no kernel for this op"); }

Tensors ReadVariableOp::execute(Inputs, Runtime &runtime) {
  const Tensor &value = runtime.state(getVariable());
  LATHE_REQUIRE(value, "the variable ", quote(getVariable()), " is read before it has a value");
  LATHE_REQUIRE(value.spec().compatible(specOf(getType())), "the variable ", quote(getVariable()),
                " holds ", value.spec(), ", not ", specOf(getType()));
  return {value};
}

Tensors AssignVariableOp::execute(Inputs in, Runtime &runtime) {
  runtime.state(getVariable()) = in[0];
  return {};
}

Tensors AssertOp::execute(Inputs in, Runtime &) {
  LATHE_REQUIRE(!llvm::is_contained(in[0].values<bool>(), false), "the model's own check failed",
                getMessage().empty() ? "" : ": " + quote(getMessage()));
  return {};
}

Tensors RandomOp::execute(Inputs in, Runtime &runtime) {
  std::mt19937_64 &generator =
      runtime.generator(*this, getSeed() * 0x9e3779b97f4a7c15U ^ getSeed2());
  const DType dtype = dtypeOf(getType());
  // Only as many bits as the dtype holds, so that rounding cannot reach 1.
  const int bits = isNarrowFloat(dtype) ? 8 : 24;
  std::normal_distribution<double> normal;
  Tensor result(DType::F64, in[0].toInts());
  std::generate_n(result.mutableData<double>(), result.size(), [&] {
    return getKind() == Distribution::Normal
               ? normal(generator)
               : std::ldexp(static_cast<double>(generator() >> (64 - bits)), -bits);
  });
  return {result.cast(dtype)};
}

mlir::LogicalResult IfOp::verifyRegions() {
  if (!yields(getThenBranch(), getResultTypes()) || !yields(getElseBranch(), getResultTypes()))
    return emitOpError("needs both regions to yield its result types");
  return mlir::success();
}

Tensors IfOp::execute(Inputs in, Runtime &runtime) {
  return runtime.runRegion(holds(in[0]) ? getThenBranch() : getElseBranch(), {});
}

mlir::LogicalResult WhileOp::verifyRegions() {
  const mlir::TypeRange types = getResultTypes();
  if (!compatible(getOperandTypes(), types) || !yields(getBody(), types) ||
      !compatible(getBody().getArgumentTypes(), types) ||
      !compatible(getCondition().getArgumentTypes(), types))
    return emitOpError("needs its operands, arguments and body to agree with its result types");
  if (!yields(getCondition(), typeOf(getContext(), Spec{DType::Bool})))
    return emitOpError("needs its condition to yield one bool");
  return mlir::success();
}

Tensors WhileOp::execute(Inputs in, Runtime &runtime) {
  Tensors values(in);
  while (holds(runtime.runRegion(getCondition(), values)[0]))
    values = runtime.runRegion(getBody(), values);
  return values;
}

} // namespace lathe::nn
