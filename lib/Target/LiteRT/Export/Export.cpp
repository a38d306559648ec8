#include "Dialect/NN/Analysis/Dependence.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Import/Detection.h"
#include "Target/LiteRT/Export/Builtin.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/LiteRT.h"
#include "mlir/Transforms/RegionUtils.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// LiteRT numbers its variables from 0, and keeps tables under the same numbers.
constexpr int64_t kFirstTableId = 1 << 20;

Operation *create(Builder &b, StringRef builtin, ValueRange operands, mlir::TypeRange results,
                  ArrayRef<mlir::NamedAttribute> options = {}) {
  return b.ops.create(b.location, b.ops.getStringAttr(cat("tfl.", builtin)), operands, results,
                      options);
}

Attribute toAttribute(mlir::Builder &make, const Builtin::Option &setting) {
  if (const auto *number = std::get_if<int64_t>(&setting))
    return make.getI64IntegerAttr(*number);
  if (const auto *number = std::get_if<float>(&setting))
    return make.getF32FloatAttr(*number);
  return make.getDenseI64ArrayAttr(std::get<Shape>(setting));
}

/// LiteRT resizes the result of READ_VARIABLE only if it has no rank, and otherwise overruns it.
Value readAtAnySize(Builder &b, ReadVariableOp read, DType stored) {
  const Spec spec = specOf(read);
  const Value unranked =
      ReadVariableOp::create(b.ops, b.location, b.type({stored}), read.getVariable());
  if (!spec.shape)
    return unranked;
  const Value sizes = b.reshape(b.shape(unranked), Dims(spec.rank()));
  Values known;
  for (auto [axis, size] : llvm::enumerate(spec.dims()))
    known.push_back(size == kDynamic ? b.slice(sizes, 0, static_cast<int64_t>(axis), 1)
                                     : b.ints(size));
  return b.reshape(unranked, known.empty() ? b.ints({}) : b.concat(known, 0));
}

/// XNNPACK takes over float variables, and never resizes them. So these are stored as int32.
void spellVariablesOfChangingSize(ModuleOp module) {
  llvm::DenseSet<StringRef> changing;
  module.walk([&](ReadVariableOp read) {
    if (!specOf(read).isStatic())
      changing.insert(read.getVariable());
  });
  module.walk([&](Operation *op) {
    mlir::OpBuilder ops(op);
    Builder b(ops, op->getLoc());
    if (auto write = dyn_cast<AssignVariableOp>(op)) {
      if (changing.contains(write.getVariable()) && dtypeOf(write.getValue()) == DType::F32)
        write.getValueMutable().assign(b.make<BitcastOp>(write.getValue(), DType::I32));
    } else if (auto read = dyn_cast<ReadVariableOp>(op);
               read && changing.contains(read.getVariable())) {
      const bool isFloat = dtypeOf(read) == DType::F32;
      const Value stored = readAtAnySize(b, read, isFloat ? DType::I32 : dtypeOf(read));
      read.replaceAllUsesWith(isFloat ? b.make<BitcastOp>(stored, DType::F32) : stored);
      read.erase();
    }
  });
}

/// Whether `op` may skip a region because a size would not suit it. LiteRT prepares regions that do
/// not run, and would fail on just that size.
bool mayGuardSizes(Operation *op) {
  auto loop = dyn_cast<WhileOp>(op);
  if (loop ? !dependsOnInput(loop.getCondition().front().back().getOperand(0),
                             Through::FirstIteration)
           : !isa<IfOp>(op))
    return false;
  return op
      ->walk([&](Operation *inner) {
        const bool mayMisfit =
            inner != op && !isa<YieldOp, ShapeOp>(inner) &&
            (!loop || loop.getBody().isAncestor(inner->getParentRegion())) &&
            llvm::any_of(inner->getOperands(), [](Value x) { return !specOf(x).isStatic(); });
        return mayMisfit ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

class Exporter {
public:
  explicit Exporter(ModuleOp module) : module(module) {}

  void run() {
    spellVariablesOfChangingSize(module);
    module.walk([&](Operation *op) {
      if (mayGuardSizes(op))
        guards.insert(op);
    });
    module.walk([&](FindOp find) { exportFind(find); });
    FuncOp initializer = initializerOf(module);
    for (FuncOp function : signaturesOf(module)) {
      computeEmptyOutputs(function);
      auto ops = mlir::OpBuilder::atBlockBegin(&function.front());
      if (Builder b(ops, function.getLoc()); initializer)
        create(b, "call_once", {}, {}, subgraphOption("init_subgraph_index", initializer));
    }
    // Outlining adds functions at the end, which this loop reaches too.
    for (const FuncOp function : module.getOps<FuncOp>())
      exportFunction(function);
  }

private:
  static Value emptyBytesLike(Builder &b, Value x) {
    const Shape shape = concatDims({shapeOf(x), static_cast<int64_t>(sizeOf(dtypeOf(x)))});
    return create(b, "fill", {b.ints(shape), b.scalar(DType::I8, 0)}, b.type({DType::I8, shape}))
        ->getResult(0);
  }

  /// LiteRT gives an empty constant no address, and then cannot return it.
  static void computeEmptyOutputs(FuncOp function) {
    mlir::OpBuilder ops(function.front().getTerminator());
    Builder b(ops, function.getLoc());
    for (mlir::OpOperand &output : function.front().back().getOpOperands()) {
      const Value x = output.get();
      if (!isConstant(x) || elementCount(shapeOf(x)) != 0)
        continue;
      const Value zero = b.scalar(dtypeOf(x), 0);
      const Value shape = b.ints(shapeOf(x));
      if (findOperator("fill")->dtypes.has(dtypeOf(x)))
        output.set(create(b, "fill", {shape, zero}, x.getType())->getResult(0));
      else if (findOperator("broadcast_to")->dtypes.has(dtypeOf(x)))
        output.set(create(b, "broadcast_to", {zero, shape}, x.getType())->getResult(0));
      else
        output.set(create(b, "bitcast", emptyBytesLike(b, x), x.getType())->getResult(0));
    }
  }

  static mlir::NamedAttribute subgraphOption(StringRef name, FuncOp function) {
    return {name, mlir::FlatSymbolRefAttr::get(function.getNameAttr())};
  }

  /// A search among constant strings asks a table of their places, which the initializer fills.
  void exportFind(FindOp find) {
    if (isConstant(find.getResult()))
      return;
    const Tensor keys = constantValue(find.getKeys());
    const auto strings = keys.values<std::string_view>();
    const auto [entry, isNew] =
        tables.try_emplace({strings.begin(), strings.end()}, kFirstTableId + tables.size());
    auto openTable = [&](Builder &b) {
      return create(b, "hashtable", {}, b.type({DType::Resource, Shape{1}}),
                    {{"table_id", b.ops.getI64IntegerAttr(entry->second)},
                     {"key_dtype", b.ops.getI64IntegerAttr(tensorTypeOf(DType::String))},
                     {"value_dtype", b.ops.getI64IntegerAttr(tensorTypeOf(DType::I64))}})
          ->getResult(0);
    };
    mlir::OpBuilder ops(find);
    Builder b(ops, find.getLoc());
    const Value missing = b.constant(Tensor::ofInts(DType::I64, 1, keys.size()));
    find->replaceAllUsesWith(
        create(b, "hashtable_find", {openTable(b), find.getWanted(), missing}, find.getType()));
    find.erase();
    if (!isNew)
      return;
    ops.setInsertionPointToStart(&ensureInitializer(module).front());
    const Value places = b.constant(Tensor::ofInts(DType::I64, keys.size(), iota(0, keys.size())));
    create(b, "hashtable_import", {openTable(b), b.constant(keys), places}, {});
  }

  /// Last op first, since a spelling may look at the nn ops before it, and leave one unused.
  void exportFunction(FuncOp function) {
    handles.clear();
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front()))) {
      if (!isa_and_nonnull<NNDialect>(op.getDialect()) || isConstant(&op))
        continue;
      if (!mlir::isOpTriviallyDead(&op)) {
        mlir::OpBuilder ops(op.getNextNode());
        Builder b(ops, op.getLoc());
        op.replaceAllUsesWith(exportOp(b, &op)->getResults().take_front(op.getNumResults()));
      }
      op.erase();
    }
    eraseDeadOps(function);
  }

  Operation *exportOp(Builder &b, Operation *op) {
    if (auto read = dyn_cast<ReadVariableOp>(op))
      return create(b, "read_variable", handleOf(op, read.getVariable()), op->getResultTypes());
    if (auto assign = dyn_cast<AssignVariableOp>(op))
      return create(b, "assign_variable", {handleOf(op, assign.getVariable()), assign.getValue()},
                    {});
    if (isa<DetectOp>(op))
      return create(b, cat("custom.", kDetection), op->getOperands(), op->getResultTypes(),
                    {{kCustomOptions, b.ops.getStringAttr(encodeOptions(detectionOptionsOf(op)))}});
    if (op->getNumRegions() == 0)
      return createBuiltin(b, builtinFor(op), op->getResultTypes());

    // Subgraphs capture nothing, so what the regions use from outside is passed in.
    llvm::SetVector<Value> outside;
    mlir::getUsedValuesDefinedAbove(op->getRegions(), outside);
    auto captured = llvm::filter_to_vector(outside, [](Value value) { return !isConstant(value); });
    const bool isLoop = isa<WhileOp>(op);
    Values operands(op->getOperands());
    const Value gate = guards.contains(op) ? b.ints(0) : Value();
    for (mlir::Region &region : op->getRegions().drop_front(isLoop ? 1 : 0))
      if (gate && region.front().getOperations().size() > 1)
        deferPreparation(region, gate);
    if (gate)
      captured.push_back(gate);
    operands.append(captured);
    SmallVector<Type> results(op->getResultTypes());
    if (isLoop)
      llvm::append_range(results, ValueRange(captured).getTypes());
    const FuncOp first = outline(op->getRegion(0), captured, false);
    const FuncOp second = outline(op->getRegion(1), captured, isLoop);
    return create(b, isLoop ? "while" : "if", operands, results,
                  {subgraphOption(isLoop ? "cond_subgraph_index" : "then_subgraph_index", first),
                   subgraphOption(isLoop ? "body_subgraph_index" : "else_subgraph_index", second)});
  }

  /// LiteRT prepares a subgraph up to its first operator whose size is known only at run time, and
  /// the rest when it runs. `gate`, a vector of one 0, is no constant in there.
  static void deferPreparation(mlir::Region &region, Value gate) {
    auto ops = mlir::OpBuilder::atBlockBegin(&region.front());
    Builder b(ops, region.getParentOp()->getLoc());
    create(b, "slice", {gate, gate, gate}, b.type({DType::I32, Shape{kDynamic}}));
  }

  FuncOp outline(mlir::Region &region, ArrayRef<Value> captured, bool returnsCaptured) {
    FuncOp function = addFunction(module, cat("__subgraph", ++outlined));
    function.setPrivate();
    function.getBody().takeBody(region);
    mlir::Block &block = function.front();
    for (const Value value : captured)
      mlir::replaceAllUsesInRegionWith(value, block.addArgument(value.getType(), value.getLoc()),
                                       function.getBody());
    // Constants are copied in, pending ones with the ops behind them.
    for (llvm::SetVector<Value> constants;; constants.clear()) {
      function.walk([&](Operation *user) {
        for (Value operand : user->getOperands())
          if (!function.getBody().isAncestor(operand.getParentRegion()))
            constants.insert(operand);
      });
      if (constants.empty())
        break;
      for (const Value constant : constants) {
        Operation *copy = mlir::OpBuilder::atBlockBegin(&block).clone(*constant.getDefiningOp());
        mlir::replaceAllUsesInRegionWith(
            constant, copy->getResult(cast<mlir::OpResult>(constant).getResultNumber()),
            function.getBody());
      }
    }
    Values results(block.back().getOperands());
    if (returnsCaptured)
      llvm::append_range(results, block.getArguments().take_back(captured.size()));
    copySharedResults(block, results, returnsCaptured);
    block.back().erase();
    setOutputs(function, results);
    return function;
  }

  /// LiteRT lets a subgraph's outputs share memory with the next iteration's inputs. So each must
  /// be a tensor of its own, or the input in its own place.
  static void copySharedResults(mlir::Block &block, Values &results, bool isLoopBody) {
    llvm::DenseSet<Value> seen;
    for (auto [place, result] : llvm::enumerate(results)) {
      auto argument = dyn_cast<mlir::BlockArgument>(result);
      const bool isMoved = isLoopBody && argument && argument.getArgNumber() != place;
      if (!isMoved && (seen.insert(result).second && !(isLoopBody && isConstant(result))))
        continue;
      mlir::OpBuilder ops(&block.back());
      Builder b(ops, result.getLoc());
      result = create(b, "reshape", {result, b.shape(result)}, result.getType())->getResult(0);
    }
  }

  Value handleOf(Operation *user, StringRef variable) {
    Value &handle = handles[variable];
    if (!handle) {
      auto ops = mlir::OpBuilder::atBlockBegin(user->getBlock());
      Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(variable)));
      handle = create(b, "var_handle", {}, b.type({DType::Resource, Shape()}),
                      {{"container", ops.getStringAttr("")},
                       {"shared_name", ops.getStringAttr(variable)}})
                   ->getResult(0);
    }
    return handle;
  }

  ModuleOp module;
  llvm::DenseSet<Operation *> guards;
  int outlined = 0;
  std::map<std::vector<std::string>, int64_t> tables;
  llvm::StringMap<Value> handles;
};

} // namespace

Operation *createBuiltin(Builder &b, const Builtin &written, mlir::TypeRange results) {
  Values operands;
  for (const Builtin::Operand &operand : written.operands) {
    if (const auto *tensor = std::get_if<Tensor>(&operand))
      operands.push_back(b.constant(*tensor));
    else if (const Value value = std::get<Value>(operand))
      operands.push_back(value);
    else
      operands.push_back(
          b.ops.create(b.location, b.ops.getStringAttr(kNoValue), {}, b.ops.getNoneType())
              ->getResult(0));
  }
  SmallVector<mlir::NamedAttribute> options;
  for (const auto &[name, setting] : written.options)
    options.emplace_back(name, toAttribute(b.ops, setting));
  return create(b, written.row->name, operands, results, options);
}

void exportModule(ModuleOp module) {
  module.getContext()->loadDialect<TFLDialect>();
  Exporter(module).run();
  startLstmStates(module);
}

} // namespace lathe::tfl
