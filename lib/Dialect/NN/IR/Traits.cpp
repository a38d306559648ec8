#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {
namespace {

bool hasRole(Operation *op, Role role) {
  auto computation = dyn_cast_or_null<Computation>(op);
  return computation && computation.traits().role == role;
}

} // namespace

bool onlyReshapes(Operation *op) { return hasRole(op, Role::Reshapes); }

bool onlyPermutes(Operation *op) { return onlyReshapes(op) || hasRole(op, Role::Permutes); }

bool onlyMovesData(Operation *op) { return onlyPermutes(op) || hasRole(op, Role::Moves); }

bool onlyMovesElements(Operation *op) { return onlyMovesData(op) || hasRole(op, Role::Chooses); }

bool isContraction(Operation *op) { return hasRole(op, Role::Contracts); }

AxisMap axisMapOf(Operation *op) {
  auto computation = dyn_cast_or_null<Computation>(op);
  return computation ? computation.traits().axes : AxisMap::Other;
}

SmallVector<unsigned, 3> dataOperandsOf(Operation *op) {
  auto computation = dyn_cast_or_null<Computation>(op);
  if (!computation || op->getNumOperands() == 0)
    return {};
  auto places = llvm::to_vector<3>(llvm::seq(op->getNumOperands()));
  switch (computation.traits().data) {
  case DataOperands::First:
    return {0};
  case DataOperands::FirstTwo:
    return {0, 1};
  case DataOperands::FirstAndThird:
    return {0, 2};
  case DataOperands::AllButFirst:
    places.erase(places.begin());
    break;
  case DataOperands::FloatsLikeFirst:
    llvm::erase_if(places, [&, dtype = dtypeOf(op->getOperand(0))](unsigned i) {
      return i > 0 && (dtypeOf(op->getOperand(i)) != dtype || isInteger(dtype));
    });
    break;
  case DataOperands::All:
    break;
  }
  return places;
}

} // namespace lathe::nn
