#include "Quantize/Translate.h"

#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/DeclaredRange.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Quantize/Graph.h"
#include "Quantize/IntegerOps.h"
#include "Quantize/Plan.h"
#include "Quantize/WeightOps.h"

namespace lathe::quant {
namespace {

using namespace nn;
using Obstacle = Outcome::Obstacle;
/// For each operand or result of a region; nothing for one that is not quantized.
using Forms = SmallVector<std::optional<Quantization>>;

constexpr int64_t kLargeConstant = 1024;

Quantization asUnsigned(Quantization numbers) {
  numbers = {DType::U8, 0, UINT8_MAX, {}, numbers.scales, {numbers.zeroPoint() - INT8_MIN}};
  return numbers;
}

class Translator {
public:
  Translator(ModuleOp prepared, const Recipe &recipe, const TargetRules &target,
             const Ranges &ranges, Weights &weights)
      : prepared(prepared), recipe(recipe), plan(prepared, recipe, target, ranges, weights.ties),
        d(prepared.getContext(), target, ranges, weights) {}

  Quantized run() {
    prepared.walk([&](ReadVariableOp read) {
      if (!specOf(read).isStatic())
        floatVariables.insert(read.getVariable());
    });
    result.module = cast<ModuleOp>(prepared->cloneWithoutRegions());
    d.ops.createBlock(&result.module->getBodyRegion());
    for (Operation &op : *prepared.getBody()) {
      d.ops.setInsertionPointToEnd(result.module->getBody());
      if (auto function = dyn_cast<FuncOp>(op))
        translateFunction(function);
      else
        d.ops.clone(op);
    }
    openFakeQuantization(*result.module);
    eraseDeadOps(*result.module);
    llvm::DenseSet<Value> alive;
    result.module->walk([&](Operation *op) { alive.insert_range(op->getResults()); });
    for (const auto &[op, outcome] : result.outcomes)
      for (const Value old : op->getResults())
        if (!trainedGridOf(op) && alive.contains(d.made(old)))
          result.counterparts[old] = d.made(old);
    return std::move(result);
  }

private:
  /// An op that only moves elements keeps the width in which they come.
  Storage widthOf(Operation *op) {
    Storage widest;
    for (const Value operand : op->getOperands())
      if (isFloat32(operand) && isQuantized(d.made(operand)))
        widest = std::max<Storage>(widest, dtypeOf(d.made(operand)));
    if (!widest || !plan.askedOf(op) || !onlyMovesElements(op) ||
        (plan.keepsFloat(op) && llvm::count_if(op->getOperands(), isFloat32) > 1))
      return plan.widthOf(op);
    return plan.formFor(op, llvm::count_if(op->getOperands(), isFloat32) > 1 && !isa<PadOp>(op)
                                ? std::max(widest, plan.askedOf(op))
                                : widest);
  }

  void translateFunction(FuncOp old) {
    auto function = cast<FuncOp>(d.ops.insert(old->cloneWithoutRegions()));
    const DType inputType = old.isPublic() ? recipe.inputType : DType::F32;
    const DType outputType = old.isPublic() ? recipe.outputType : DType::F32;
    auto storageFor = [](DType port) { return port == DType::I16 ? DType::I16 : DType::I8; };
    mlir::Block &block = *d.ops.createBlock(&function.getBody());
    for (auto [argument, port] : llvm::zip(old.getArguments(), inputsOf(old))) {
      d.b.location = mlir::NameLoc::get(d.ops.getStringAttr(port.name));
      const auto declared = sizeOf(inputType) == 1 ? declaredLevelsOf(argument) : std::nullopt;
      const auto numbers = declared ? declared : d.ranges.of(argument, storageFor(inputType));
      if (inputType == DType::F32 || !isFloat32(argument)) {
        d.counterparts.map(argument, block.addArgument(port.type, argument.getLoc()));
        continue;
      }
      LATHE_REQUIRE(numbers, "--io-type needs the range of the input ", quote(port.name));
      const Type type =
          d.typeOf(inputType == DType::U8 ? asUnsigned(*numbers) : *numbers, port.type);
      d.counterparts.map(argument, d.convert(block.addArgument(type, argument.getLoc()), *numbers));
    }
    d.ops.setInsertionPointToEnd(&block);
    translateOps(old.front());
    Values outputs;
    for (auto [output, port] : llvm::zip(old.front().back().getOperands(), outputsOf(old))) {
      if (outputType == DType::F32 || !isFloat32(output)) {
        outputs.push_back(d.asFloat(output));
        continue;
      }
      const Value value = d.asIntegers(output, storageFor(outputType));
      LATHE_REQUIRE(value, "--io-type needs the range of the output ", quote(port.name));
      outputs.push_back(outputType == DType::U8
                            ? d.convert(value, asUnsigned(quantizationOf(value.getType())))
                            : value);
    }
    mlir::func::ReturnOp::create(d.ops, old.front().back().getLoc(), outputs);
    updateFunctionType(function);
  }

  void translateOps(mlir::Block &block) {
    for (Operation &op : block.without_terminator()) {
      d.b.location = op.getLoc();
      d.counterparts.map(op.getResults(), translateOp(&op));
    }
  }

  Values translateOp(Operation *op) {
    if (isa<WhileOp, IfOp>(op))
      return translateRegions(op);
    if (isa<ReadVariableOp, AssignVariableOp>(op))
      return translateVariable(op);
    if (isConstant(op) || !touchesFloats(op) || isQuantizedFamily(op))
      return ValueRange(d.clone(op)->getResults());
    const Mode mode = plan.modeOf(op);
    Outcome outcome;
    Values made;
    if (const Storage width = widthOf(op)) {
      made = buildInIntegers(d, op, *width);
      outcome = {width == DType::I8 ? Mode::Int8 : Mode::Int16x8, Obstacle::NoRange};
      if (auto test = dyn_cast<BinaryOp>(op); test && isComparison(test.getKind()))
        outcome.obstacle = Obstacle::ComparedRange;
      // Only now are the scales known, of which the delegate takes some ratios alone.
      if (!made.empty() && width == DType::I8 && plan.mindsDelegate() && isa<BinaryOp>(op) &&
          isa_and_nonnull<QuantizedOp>(made[0].getDefiningOp()) &&
          !d.target.isDelegated(made[0].getDefiningOp()) && d.target.isDelegated(op)) {
        made.clear();
        outcome.obstacle = Obstacle::Cost;
      }
    } else if (storageOf(mode)) {
      outcome.obstacle = plan.formFor(op, storageOf(mode))
                             ? (plan.isCostly(op) ? Obstacle::Cost : Obstacle::None)
                             : Obstacle::NoForm;
    } else if (const int64_t count = mode == Mode::Float ? 0 : weightCountOf(op, mode)) {
      if (count >= recipe.minElements || mode != recipe.modeOf(layerOf(op)))
        made = buildWithSmallWeights(d, op, mode, recipe);
      const bool isWorthNaming = weightCountOf(op, Mode::WeightInt8) > 0;
      outcome = {mode, !isWorthNaming               ? Obstacle::None
                       : count < recipe.minElements ? Obstacle::FewWeights
                                                    : Obstacle::NoForm};
    }
    if (made.empty() && outcome.obstacle == Obstacle::None && mode != Mode::Float &&
        llvm::any_of(op->getOperands(), [&](Value x) {
          // A gain for each channel of a wide layer is not worth naming.
          return isFloat32(x) && isConstant(x) &&
                 elementsOf(x) >=
                     std::max(recipe.minElements, kLargeConstant * (rankOf(x) > 1 ? 1 : 32));
        }))
      outcome.obstacle = Obstacle::NoWeights;
    result.outcomes[op] =
        made.empty() ? Outcome{Mode::Float, outcome.obstacle} : Outcome{outcome.mode};
    return made.empty() ? Values(ValueRange(d.clone(op)->getResults())) : made;
  }

  Value inForm(Value old, const std::optional<Quantization> &form) {
    return form ? d.as(old, *form) : d.asFloat(old);
  }

  /// What a loop carries or a branch gives is quantized, unless a float op makes it.
  Forms formsOf(Operation *op) {
    Forms forms;
    for (const mlir::OpResult value : op->getResults()) {
      Operation *maker =
          op->getRegion(1).front().back().getOperand(value.getResultNumber()).getDefiningOp();
      const bool staysFloat = !recipe.integerOnly && plan.isPlannedFloat(maker);
      const bool wasSeen =
          isFloat32(value) &&
          (isa<WhileOp>(op) || llvm::all_of(op->getRegions(), [&](mlir::Region &branch) {
             return d.ranges
                 .of(branch.front().back().getOperand(value.getResultNumber()), DType::I8)
                 .has_value();
           }));
      forms.push_back(wasSeen && plan.askedOf(op) && !staysFloat
                          ? d.ranges.of(value, *plan.askedOf(op))
                          : std::nullopt);
    }
    return forms;
  }

  Values translateRegions(Operation *op) {
    const Forms forms = formsOf(op);
    const bool isLoop = isa<WhileOp>(op);
    auto typeAt = [&](size_t i, Value old) {
      return forms[i] ? d.typeOf(*forms[i], old.getType()) : old.getType();
    };
    mlir::OperationState state(op->getLoc(), op->getName());
    state.addAttributes(op->getAttrs());
    for (auto [i, operand] : llvm::enumerate(op->getOperands()))
      state.addOperands(isLoop ? inForm(operand, forms[i]) : d.made(operand));
    for (auto [i, value] : llvm::enumerate(op->getResults()))
      state.addTypes(typeAt(i, value));
    for (mlir::Region &region : op->getRegions()) {
      const mlir::OpBuilder::InsertionGuard guard(d.ops);
      mlir::Block &block = *d.ops.createBlock(state.addRegion());
      for (auto [i, argument] : llvm::enumerate(region.getArguments()))
        d.counterparts.map(argument, block.addArgument(typeAt(i, argument), argument.getLoc()));
      translateOps(region.front());
      Values yielded;
      for (auto [i, value] : llvm::enumerate(region.front().back().getOperands()))
        yielded.push_back(isFloat32(value) ? inForm(value, forms[i]) : d.made(value));
      YieldOp::create(d.ops, region.front().back().getLoc(), yielded);
    }
    if (llvm::any_of(op->getResults(), isFloat32)) {
      const bool hasAll =
          llvm::all_of_zip(op->getResults(), forms,
                           [](Value value, const auto &form) { return form || !isFloat32(value); });
      result.outcomes[op] = hasAll ? Outcome{recipe.modeOf(layerOf(op))} : Outcome{};
    }
    return ValueRange(d.ops.create(state)->getResults());
  }

  Values translateVariable(Operation *op) {
    const StringRef name = op->getAttrOfType<mlir::StringAttr>("variable");
    const Storage storage =
        floatVariables.contains(name) ? std::nullopt : storageOf(recipe.modeOf(name));
    const std::optional<Quantization> form =
        storage ? d.ranges.ofVariable(name, *storage) : std::nullopt;
    if (touchesFloats(op))
      result.outcomes[op] = {form ? recipe.modeOf(name) : Mode::Float};
    if (auto write = dyn_cast<AssignVariableOp>(op)) {
      AssignVariableOp::create(d.ops, op->getLoc(), inForm(write.getValue(), form), name);
      return {};
    }
    const Type type = op->getResult(0).getType();
    return ReadVariableOp::create(d.ops, op->getLoc(), form ? d.typeOf(*form, type) : type, name)
        .getResult();
  }

  ModuleOp prepared;
  const Recipe &recipe;
  const Plan plan;
  QuantizedBuilder d;
  Quantized result;
  llvm::StringSet<> floatVariables;
};

} // namespace

Quantized translate(ModuleOp prepared, const Recipe &recipe, const TargetRules &target,
                    const Ranges &ranges, Weights &weights) {
  return Translator(prepared, recipe, target, ranges, weights).run();
}

} // namespace lathe::quant
