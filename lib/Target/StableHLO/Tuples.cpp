#include "Target/StableHLO/Tuples.h"

namespace lathe::hlo {
namespace {

bool hasTuple(mlir::TypeRange types) { return llvm::any_of(types, llvm::IsaPred<mlir::TupleType>); }

SmallVector<Type> leavesOfAll(mlir::TypeRange types) {
  SmallVector<Type> leaves;
  for (const Type type : types)
    leaves.append(leavesOf(type));
  return leaves;
}

class Flattener {
public:
  void run(mlir::Region &region) {
    for (mlir::Block &block : region) {
      flattenArguments(block);
      for (Operation &op : llvm::make_early_inc_range(block))
        flatten(&op);
    }
  }

  /// Erases the tuples, which nothing uses by now but each other.
  void finish() {
    for (Operation *op : replaced)
      op->dropAllReferences();
    for (Operation *op : replaced)
      op->erase();
    for (mlir::Block *block : blocks)
      block->eraseArguments([](mlir::BlockArgument old) { return hasTuple(old.getType()); });
  }

private:
  SmallVector<Value> partsOf(ValueRange values) {
    SmallVector<Value> all;
    for (const Value value : values) {
      LATHE_REQUIRE(!hasTuple(value.getType()) || parts.contains(value),
                    "a tuple is used before it is defined");
      llvm::append_range(all, hasTuple(value.getType()) ? parts[value] : ArrayRef(value));
    }
    return all;
  }

  void flattenArguments(mlir::Block &block) {
    if (!hasTuple(block.getArgumentTypes()))
      return;
    blocks.push_back(&block);
    for (const mlir::BlockArgument argument : llvm::to_vector(block.getArguments())) {
      if (!hasTuple(argument.getType()))
        continue;
      SmallVector<Value> &leaves = parts[argument];
      for (const Type leaf : leavesOf(argument.getType()))
        leaves.push_back(block.insertArgument(argument.getArgNumber(), leaf, argument.getLoc()));
    }
  }

  /// `leaves` take the place of the op's results.
  void replace(Operation *op, ValueRange leaves) {
    LATHE_REQUIRE(llvm::equal(leaves.getTypes(), leavesOfAll(op->getResultTypes())), "the type of ",
                  op->getName(), " does not suit its operands");
    for (Value result : op->getResults()) {
      const size_t count = leavesOf(result.getType()).size();
      if (hasTuple(result.getType()))
        parts[result] = leaves.take_front(count);
      else
        result.replaceAllUsesWith(leaves[0]);
      leaves = leaves.drop_front(count);
    }
    replaced.push_back(op);
  }

  SmallVector<Value> elementOf(Operation *op) {
    auto tuple =
        op->getNumOperands() == 1 ? dyn_cast<mlir::TupleType>(op->getOperandTypes()[0]) : nullptr;
    auto generic = op->getAttrOfType<mlir::IntegerAttr>("index");
    auto custom = op->getAttrOfType<mlir::DenseI64ArrayAttr>("ranges");
    const uint64_t index = generic                        ? generic.getValue().getLimitedValue()
                           : custom && custom.size() == 1 ? custom[0]
                                                          : UINT64_MAX;
    LATHE_REQUIRE(tuple && index < tuple.size(), "a get_tuple_element names no element");
    return llvm::to_vector(ArrayRef(partsOf(op->getOperands()))
                               .slice(leavesOfAll(tuple.getTypes().take_front(index)).size(),
                                      leavesOf(tuple.getType(index)).size()));
  }

  static void flattenType(FuncOp function) {
    const mlir::FunctionType type = function.getFunctionType();
    if (hasTuple(type.getInputs()))
      function.removeArgAttrsAttr();
    if (hasTuple(type.getResults()))
      function.removeResAttrsAttr();
    function.setFunctionType(
        type.clone(leavesOfAll(type.getInputs()), leavesOfAll(type.getResults())));
  }

  void flatten(Operation *op) {
    const StringRef name = op->getName().stripDialect();
    if (name == "tuple" || name == "get_tuple_element") {
      LATHE_REQUIRE(op->getNumRegions() == 0, "a ", name, " cannot have a region");
      return replace(op, name == "tuple" ? partsOf(op->getOperands()) : elementOf(op));
    }
    if (auto function = dyn_cast<FuncOp>(op))
      flattenType(function);
    if (hasTuple(op->getOperandTypes()))
      op->setOperands(partsOf(op->getOperands()));
    for (mlir::Region &region : op->getRegions())
      run(region);
    if (!hasTuple(op->getResultTypes()))
      return;
    mlir::OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                               leavesOfAll(op->getResultTypes()),
                               op->getAttrDictionary().getValue());
    for (mlir::Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    replace(op, mlir::OpBuilder(op).create(state)->getResults());
  }

  llvm::DenseMap<Value, SmallVector<Value>> parts;
  SmallVector<Operation *> replaced;
  SmallVector<mlir::Block *> blocks;
};

} // namespace

SmallVector<Type> leavesOf(Type type) {
  // Tuples can share their elements, so a few lines could stand for billions.
  constexpr size_t kMostElements = 1 << 16;
  SmallVector<Type> leaves;
  SmallVector<Type> waiting{type};
  for (size_t seen = 0; !waiting.empty(); ++seen) {
    LATHE_REQUIRE(seen < kMostElements, "a tuple has more than ", kMostElements, " elements");
    const Type next = waiting.pop_back_val();
    if (auto tuple = dyn_cast<mlir::TupleType>(next))
      llvm::append_range(waiting, llvm::reverse(tuple.getTypes()));
    else
      leaves.push_back(next);
  }
  return leaves;
}

void flattenTuples(ModuleOp edge) {
  Flattener flattener;
  flattener.run(edge.getBodyRegion());
  flattener.finish();
}

} // namespace lathe::hlo
