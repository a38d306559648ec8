// Writes the loop of a plain LSTM as UNIDIRECTIONAL_SEQUENCE_LSTM.
//
// That builtin keeps its state from run to run, where the loop starts from zeros. So it is given
// one more moment at the start, in which one more feature shuts the input and forget gates.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Module.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// A gate whose sum is this far below 0 is shut to within float rounding.
constexpr double kShut = 100;
constexpr int64_t kTanh = 4;

/// Whether `test` holds for the operands of a binary op of that kind, in either order.
bool matchEitherWay(Value value, Binary kind, function_ref<bool(Value, Value)> test) {
  BinaryOp op = matchBinary(value, kind);
  return op && (test(op.getLhs(), op.getRhs()) || test(op.getRhs(), op.getLhs()));
}

Value beforeReshape(Value value) {
  while (isa_and_nonnull<ReshapeOp, ExpandDimsOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool isPlainLayer(MatmulOp op) {
  return op && !op.getTransposeInput() && op.getActivation() == Activation::None &&
         isConstant(op.getWeights()) && rankOf(op.getWeights()) == 2 &&
         (!op.getBias() || isConstant(op.getBias())) && dtypeOf(op) == DType::F32 &&
         isRealFloat(op.getWeights()) && specOf(op).isStatic();
}

class Lstm {
public:
  explicit Lstm(WhileOp loop) : loop(loop), body(loop.getBody().front()) {}

  bool match() {
    auto splits = body.getOps<SplitOp>();
    if (!llvm::hasSingleElement(splits) || !mlir::isMemoryEffectFree(loop))
      return false;
    gates = *splits.begin();
    return gates.getNumResults() == 4 && !gates.getSizes() && hasRank(gates.getInput()) &&
           rankOf(gates.getInput()) == 2 && resolveAxis(gates.getAxis(), 2) == 1 && matchSums() &&
           matchCell() && countsMoments() &&
           llvm::all_of(loop.getResults(), [&](mlir::OpResult result) {
             return result.use_empty() || isLastOutput(result) || isSequence(result);
           });
  }

  void replace() {
    mlir::OpBuilder ops(loop);
    Builder b(ops, loop.getLoc());
    const Value outputs = build(b);
    for (mlir::OpResult result : loop.getResults()) {
      if (result.use_empty())
        continue;
      const int64_t first = isSequence(result) ? 1 : dimOf(projection, 0);
      result.replaceAllUsesWith(b.reshape(b.slice(outputs, 0, first, -1), shapeOf(result)));
    }
    loop.erase();
  }

private:
  Value yielded(unsigned position) { return body.back().getOperand(position); }

  /// The next value of a loop value that starts as zeros; null for any other value.
  Value nextOf(Value state) {
    auto argument = dyn_cast_or_null<mlir::BlockArgument>(state);
    return argument && argument.getOwner() == &body &&
                   uniformValue(loop.getOperand(argument.getArgNumber())) == 0
               ? yielded(argument.getArgNumber())
               : Value();
  }

  bool isGate(Value value, Unary function, unsigned number) {
    return matchUnary(value, function) == gates.getResult(number);
  }

  bool matchSums() {
    return matchEitherWay(gates.getInput(), Binary::Add, [&](Value left, Value right) {
      auto row = left.getDefiningOp<GatherOp>();
      recurrence = right.getDefiningOp<MatmulOp>();
      projection = row ? row.getInput().getDefiningOp<MatmulOp>() : nullptr;
      counter = row ? row.getIndices() : Value();
      return isPlainLayer(projection) && isPlainLayer(recurrence) && row.getAxis() == 0 &&
             !loop->isAncestor(projection) && left.getType() == right.getType() &&
             rankOf(projection) == 3;
    });
  }

  bool matchCell() {
    output = nextOf(recurrence.getInput());
    Value cell;
    auto isOutput = [&](Value gate, Value squashed) {
      cell = matchUnary(squashed, Unary::Tanh);
      return cell && isGate(gate, Unary::Logistic, 3);
    };
    auto isKept = [&](Value gate, Value old) {
      return isGate(gate, Unary::Logistic, 1) && nextOf(old) == cell;
    };
    auto isAdmitted = [&](Value gate, Value candidate) {
      return isGate(gate, Unary::Logistic, 0) && isGate(candidate, Unary::Tanh, 2);
    };
    return output && matchEitherWay(output, Binary::Mul, isOutput) &&
           matchEitherWay(cell, Binary::Add, [&](Value kept, Value admitted) {
             return matchEitherWay(kept, Binary::Mul, isKept) &&
                    matchEitherWay(admitted, Binary::Mul, isAdmitted);
           });
  }

  bool countsMoments() {
    BinaryOp next = nextOf(counter) ? matchBinary(nextOf(counter), Binary::Add) : nullptr;
    BinaryOp test = matchBinary(loop.getCondition().front().back().getOperand(0), Binary::Less);
    return next && test && next.getLhs() == counter && uniformValue(next.getRhs()) == 1 &&
           test.getLhs() ==
               loop.getCondition().getArgument(cast<mlir::BlockArgument>(counter).getArgNumber()) &&
           dimOf(projection, 0) > 0 &&
           uniformValue(test.getRhs()) == static_cast<double>(dimOf(projection, 0));
  }

  bool isLastOutput(mlir::OpResult result) {
    return beforeReshape(yielded(result.getResultNumber())) == output && specOf(result).isStatic();
  }

  /// Whether each iteration writes the output to its own row of the result.
  bool isSequence(mlir::OpResult result) {
    auto write = yielded(result.getResultNumber()).getDefiningOp<UpdateSliceOp>();
    const Shape row = concatDims({1, shapeOf(output)});
    return write && write.getInput() == body.getArgument(result.getResultNumber()) &&
           beforeReshape(write.getUpdate()) == output && shapeOf(write.getUpdate()) == row &&
           shapeOf(result) == concatDims({dimOf(projection, 0), shapeOf(output)}) &&
           matchEitherWay(write.getStarts(), Binary::Mul, [&](Value index, Value axes) {
             return index == counter && constantInts(axes) == Shape{1, 0, 0};
           });
  }

  static Value weightsOf(Builder &b, MatmulOp layer) {
    return layer.getTransposeWeights() ? layer.getWeights()
                                       : b.transpose(layer.getWeights(), {1, 0});
  }

  /// The outputs of all moments, the added one first.
  Value build(Builder &b) {
    const int64_t batch = dimOf(output, 0);
    const int64_t units = dimOf(output, 1);
    const Value recurrent = weightsOf(b, recurrence);
    Value bias = b.constant(Tensor::zeros(DType::F32, 4 * units));
    for (MatmulOp layer : {projection, recurrence})
      if (layer.getBias())
        bias = b.add(bias, layer.getBias());
    // Outputs lie within [-1, 1], which bounds what they add to a gate.
    const Value reach = b.add(b.reduce(Reduction::Sum, b.unary(Unary::Abs, recurrent), 1), bias);
    const Value shutter = b.expandDims(b.sub(-kShut, reach), 1);
    const Value weights = b.concat({weightsOf(b, projection), shutter}, 1);

    const Value padded = b.pad(projection.getInput(), {0, 0, 0, 0, 0, 1});
    const Value reset =
        b.pad(b.fill(b.ints({1, batch, 1}), DType::F32, 1), {0, 0, 0, 0, dimOf(padded, 2) - 1, 0});
    auto create = [&](StringRef name, ValueRange operands, Type type,
                      ArrayRef<mlir::NamedAttribute> options = {}) -> Value {
      return b.ops.create(b.location, b.ops.getStringAttr(name), operands, type, options)
          ->getResult(0);
    };
    const Value none = create(kNoValue, {}, b.ops.getNoneType());
    Values operands = b.concat({reset, padded}, 0);
    auto addGates = [&](Value all) {
      for (int64_t gate = 0; gate < 4; ++gate)
        operands.push_back(b.slice(all, 0, gate * units, units));
    };
    addGates(weights);
    addGates(recurrent);
    operands.append(3, none);
    addGates(bias);
    operands.append(2, none);
    const auto place = std::distance(loop->getBlock()->begin(), loop->getIterator());
    for (const char *state : {"output", "cell"})
      operands.push_back(
          create(kVariable, {}, output.getType(),
                 {{"key", b.ops.getStringAttr(cat(loop->getParentOfType<FuncOp>().getName(), ":",
                                                  place, ":", state))}}));
    operands.append(4, none);
    return create("tfl.unidirectional_sequence_lstm", operands,
                  b.type({DType::F32, Shape{dimOf(projection, 0) + 1, batch, units}}),
                  {{"fused_activation_function", b.ops.getI64IntegerAttr(kTanh)},
                   {"time_major", b.ops.getI64IntegerAttr(1)}});
  }

  WhileOp loop;
  mlir::Block &body;
  SplitOp gates;
  /// The products of the whole input sequence, and of the last output.
  MatmulOp projection, recurrence;
  Value counter;
  Value output;
};

} // namespace

void fuseRnns(ModuleOp module) {
  module.getContext()->loadDialect<TFLDialect>();
  for (FuncOp function : signaturesOf(module)) {
    for (WhileOp loop : llvm::make_early_inc_range(function.getOps<WhileOp>())) {
      if (Lstm lstm(loop); lstm.match())
        lstm.replace();
      else
        mlir::emitWarning(loop.getLoc(),
                          "--fuse-rnn left a loop, as it is no unmasked float32 LSTM "
                          "of fixed sizes that starts from zeros");
    }
    eraseDeadOps(function);
  }
}

} // namespace lathe::tfl
