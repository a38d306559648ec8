#include "Import/Importer.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Inlining.h"
#include "Import/Squeezes.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::nn {
namespace {

bool isUntyped(Value value) { return value && !findDType(value.getType()); }

Values makeOpaque(Builder &b, const Node &node, std::optional<std::string> reason,
                  mlir::DictionaryAttr settings = {}) {
  const auto operands = llvm::filter_to_vector(node.operands, [](Value v) { return v != nullptr; });
  const auto types = llvm::map_to_vector(node.op->getResultTypes(), [&](Type type) {
    return isa<mlir::TensorType>(type) && findDType(type) ? type : b.ops.getNoneType();
  });
  // An op whose results nobody reads can be there only for its effect.
  const bool hasEffects = node.op->use_empty() || llvm::any_of(operands, [](Value operand) {
                            return operand.getDefiningOp<HandleOp>();
                          });
  auto opaque =
      OpaqueOp::create(b.ops, b.location, types, operands, node.op->getName().stripDialect(),
                       reason ? b.ops.getStringAttr(*reason) : nullptr, hasEffects);
  if (settings)
    opaque->setAttr(kSourceSettings, settings);
  return ValueRange(opaque.getResults());
}

/// How values with bundles among them are laid out as plain values.
class Layout {
public:
  Values flatten(ValueRange values, ArrayRef<Value> locals) {
    Values flat;
    widths.clear();
    for (const Value value : values) {
      widths.push_back(partsOf(value).size());
      flat.append(partsOf(value));
    }
    llvm::append_range(flat, locals);
    return flat;
  }

  Values restore(Builder &b, ValueRange flat, std::vector<Value> &locals) const {
    Values values;
    for (const size_t width : widths) {
      values.push_back(width == 1 ? flat[0] : bundle(b, flat.take_front(width)));
      flat = flat.drop_front(width);
    }
    locals.assign(flat.begin(), flat.end());
    return values;
  }

private:
  SmallVector<size_t> widths;
};

/// An op that is made again may know less of its sizes than the model did.
void keepKnownSizes(Operation *op, ValueRange results) {
  for (auto [before, result] : llvm::zip(op->getResults(), results))
    if (isa_and_nonnull<Computation>(result.getDefiningOp()) && findDType(before.getType()) &&
        specOf(before).compatible(specOf(result)))
      Value(result).setType(withShape(result.getType(), specOf(before).meet(specOf(result)).shape));
}

} // namespace

Value bundle(Builder &b, ValueRange parts) {
  return mlir::UnrealizedConversionCastOp::create(b.ops, b.location,
                                                  b.type({DType::Variant, Shape()}), parts)
      .getResult(0);
}

Values partsOf(Value value) {
  auto op = value.getDefiningOp<mlir::UnrealizedConversionCastOp>();
  return op ? Values(op.getInputs()) : Values(value);
}

Values Importer::branch(Builder &b, Value condition, function_ref<Values()> then,
                        function_ref<Values()> otherwise) {
  if (uniformValue(condition))
    return b.branch(condition, then, otherwise);
  const std::vector<Value> before = locals;
  // After a failure, what the abandoned regions held must not be seen again.
  llvm::scope_exit undo([&] { locals = before; });
  Layout layout;
  auto run = [&](function_ref<Values()> side) {
    locals = before;
    const Values results = side();
    return layout.flatten(results, ArrayRef(locals).take_front(before.size()));
  };
  const Values flat =
      b.branch(condition, [&] { return run(then); }, [&] { return run(otherwise); });
  undo.release();
  return layout.restore(b, flat, locals);
}

Values Importer::loop(Builder &b, ValueRange initial, function_ref<Value(ValueRange)> condition,
                      function_ref<Values(ValueRange)> body) {
  const std::vector<Value> before = locals;
  llvm::scope_exit undo([&] { locals = before; });
  Layout layout;
  auto test = [&](ValueRange flat) {
    const Value holds = condition(layout.restore(b, flat, locals));
    LATHE_REQUIRE(
        llvm::equal(flat.take_back(before.size()), ArrayRef(locals).take_front(before.size())),
        "its condition writes to a TensorArray or a stack");
    return holds;
  };
  const Values flat = b.loop(layout.flatten(initial, locals), test, [&](ValueRange values) {
    const Values results = body(layout.restore(b, values, locals));
    return Layout().flatten(results, ArrayRef(locals).take_front(before.size()));
  });
  undo.release();
  return layout.restore(b, flat, locals);
}

Values Importer::call(Builder &b, StringRef function, ValueRange arguments) {
  auto callee = symbols.lookup<FuncOp>(function);
  LATHE_REQUIRE(callee && !callee.isExternal(), "the function ", quote(function), " is missing");
  return inlineRegion(b, callee.getBody(), arguments);
}

Values Importer::inlineRegion(Builder &b, mlir::Region &region, ValueRange arguments) {
  LATHE_REQUIRE(region.hasOneBlock() && !region.front().empty(),
                "a function must have exactly one block");
  // MLIR lets any op that it does not know end a block.
  Operation &last = region.front().back();
  auto function = dyn_cast<FuncOp>(region.getParentOp());
  LATHE_REQUIRE(last.getNumResults() == 0 &&
                    (!function || last.getNumOperands() == function.getNumResults()),
                "a function does not end by returning its results");
  LATHE_REQUIRE(arguments.size() == region.getNumArguments(), "a function of ",
                counted(region.getNumArguments(), "argument"), " is given ", arguments.size());
  LATHE_REQUIRE(open.size() < kMaxNesting, "functions nest more than ", kMaxNesting, " deep");
  if (open.empty()) {
    requireInlinable(region, symbols);
    locals.clear();
  }
  LATHE_REQUIRE(open.insert(&region).second, "a function calls itself; write it as a loop");
  const llvm::scope_exit close([&] { open.erase(&region); });
  const llvm::SaveAndRestore callerLocation(b.location);

  for (auto [parameter, argument] : llvm::zip(region.getArguments(), arguments))
    lowered[parameter] = argument;
  for (Operation &op : llvm::drop_end(region.front())) {
    b.location = op.getLoc();
    Values results = lower(b, &op);
    if (isWeight && op.getNumOperands() == 0 && results.size() == 1)
      results[0] = keepWeight(b, layerOf(&op), results[0]);
    if (watcher)
      watcher(&op, results);
    for (auto [result, value] : llvm::zip(op.getResults(), results))
      lowered[result] = value;
  }
  Values results;
  for (const Value value : last.getOperands())
    results.push_back(lowered.lookup(value));
  return results;
}

Values Importer::lower(Builder &b, Operation *op) {
  Node node(op, {}, *this);
  for (const Value operand : op->getOperands())
    node.operands.push_back(lowered.lookup(operand));
  const bool native = isa_and_nonnull<NNDialect>(op->getDialect()) || isa<mlir::func::CallOp>(op);
  const Lowering lowering = findLowering(op);
  try {
    const std::optional<Values> defined =
        definitions && !native ? definitions->expand(b, node) : std::nullopt;
    if (!defined && !native && !lowering)
      return makeOpaque(b, node, "this op is not supported", op->getAttrDictionary());
    Values results = defined    ? *defined
                     : lowering ? lowerForEachRank(b, node, lowering)
                                : takeOver(b, node);
    LATHE_REQUIRE(results.size() >= op->getNumResults(), "it has ",
                  counted(op->getNumResults(), "result"), " where ", results.size(),
                  " are expected");
    if (isa_and_nonnull<NNDialect>(op->getDialect()))
      keepKnownSizes(op, results);
    return results;
  } catch (const Error &error) {
    // What fails for want of an operand is not a second problem.
    if (llvm::any_of(node.operands, isUntyped))
      return makeOpaque(b, node, std::nullopt);
    return makeOpaque(b, node, error.what(),
                      op->hasAttr(kSourceBytes) ? op->getAttrDictionary() : nullptr);
  }
}

Values Importer::takeOver(Builder &b, Node &node) {
  Operation *op = node.op;
  if (isa<Computation>(op))
    return b.remake(op, node.operands);
  if (auto callOp = dyn_cast<mlir::func::CallOp>(op))
    return call(b, callOp.getCallee(), node.operands);
  if (isa<IfOp>(op))
    return branch(
        b, node[0], [&] { return inlineRegion(b, op->getRegion(0), {}); },
        [&] { return inlineRegion(b, op->getRegion(1), {}); });
  if (isa<WhileOp>(op))
    return loop(
        b, node.operands, [&](ValueRange v) { return inlineRegion(b, op->getRegion(0), v)[0]; },
        [&](ValueRange v) { return inlineRegion(b, op->getRegion(1), v); });
  mlir::IRMapping operands;
  operands.map(op->getOperands(), node.operands);
  mlir::visitUsedValuesDefinedAbove(op->getRegions(), [&](mlir::OpOperand *use) {
    operands.map(use->get(), lowered.lookup(use->get()));
  });
  return ValueRange(b.ops.clone(*op, operands)->getResults());
}

Value Importer::keepWeight(Builder &b, StringRef name, Value value) {
  auto constant = value ? value.getDefiningOp<ConstantOp>() : nullptr;
  if (!constant || name.empty() || !isFloat(realOf(dtypeOf(value))) ||
      !isWeight(name, shapeOf(value)))
    return value;
  // Signatures share a weight by its name, which a format need not keep unique.
  const Tensor elements = constantValue(value);
  for (int twin = 0;; ++twin) {
    const std::string variable = twin == 0 ? name.str() : cat(name, "_", twin);
    const Tensor known =
        fromAttribute(weights.try_emplace(variable, constant.getValue()).first->second);
    if (known.spec() == elements.spec() && known.raw() == elements.raw())
      return ReadVariableOp::create(b.ops, b.location, value.getType(), variable);
  }
}

void Importer::initializeWeights(ModuleOp module) const {
  for (const auto &[name, elements] : weights) {
    auto ops = mlir::OpBuilder::atBlockBegin(&ensureInitializer(module).front());
    Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(name)));
    AssignVariableOp::create(ops, b.location, b.constant(elements), name);
  }
}

} // namespace lathe::nn
