#include "Dialect/NN/Build/Lstm.h"

#include "Dialect/NN/Build/Cells.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/UnaryKind.h"

namespace lathe::nn {
namespace {

constexpr llvm::StringLiteral kSource = "nn.lstm";

/// The states are the output, the cell, and the cell's largest sizes so far.
Values stepFloatLstm(Builder &b, const Lstm &lstm, Value x, ValueRange states) {
  auto sumOf = [&](Gate gate, Value) {
    const size_t i = llvm::to_underlying(gate);
    return b.add(b.add(b.matmul(x, lstm.inputWeights[i], false, true), lstm.biases[i]),
                 b.matmul(states[0], lstm.stateWeights[i], false, true));
  };
  const LstmStep next = stepLstm(b, states[1], {.sumOf = sumOf, .limit = lstm.limit});
  return {next.hidden, next.cell, b.max(states[2], b.unary(Unary::Abs, next.cell))};
}

/// `lstm` is the op as it is seen from outside, and `inner` from within its body.
Values buildBody(Builder &b, const Lstm &lstm, const Lstm &inner) {
  const bool isInteger = isQuantized(lstm.input);
  const Value zeros = b.constant(Tensor::zeros(DType::F32, lstm.stateType(0).getShape()));
  Values states(isInteger ? 2 : 3, zeros);
  for (auto [i, key] : llvm::enumerate(lstm.stateKeys))
    if (!key.empty())
      states[i] = dequantize(b, StateOp::create(b.ops, b.location, lstm.stateType(i), key));
  const Value outputs = scanSteps(b, dequantize(b, inner.input), states, lstm.isTimeMajor ? 0 : 1,
                                  false, [&](ValueRange now, ValueRange before) {
                                    return isInteger ? stepIntegerLstm(b, lstm, now[0], before)
                                                     : stepFloatLstm(b, inner, now[0], before);
                                  });
  for (auto [i, key] : llvm::enumerate(lstm.stateKeys))
    if (!key.empty())
      SetStateOp::create(b.ops, b.location,
                         isInteger ? quantize(b, states[i], lstm.stateType(i)) : states[i], key);
  if (isInteger)
    return quantize(b, outputs, lstm.stateType(0));
  return {outputs, b.reduce(Reduction::Max, states[2], {0, 1})};
}

void takeOperands(Lstm &lstm, ValueRange operands) {
  lstm.input = operands[0];
  for (auto [i, gates] :
       llvm::enumerate(std::array{&lstm.inputWeights, &lstm.stateWeights, &lstm.biases}))
    llvm::copy(operands.slice(1 + 4 * i, 4), gates->begin());
}

} // namespace

mlir::TensorType Lstm::stateType(size_t which) const {
  return withShape(isQuantized(input) ? stateTypes[which] : input.getType(),
                   Shape{dimOf(input, isTimeMajor ? 1 : 0), dimOf(biases[0], 0)});
}

Values makeLstm(Builder &b, const Lstm &lstm) {
  Values operands = lstm.input;
  for (const Lstm::Gates &gates : {lstm.inputWeights, lstm.stateWeights, lstm.biases})
    llvm::append_range(operands, gates);
  mlir::Region body;
  mlir::OpBuilder ops(b.ops.getContext());
  ops.createBlock(&body, {}, ValueRange(operands).getTypes(),
                  SmallVector<Location>(operands.size(), b.location));
  Lstm inner = lstm;
  takeOperands(inner, body.getArguments());
  Builder inside(ops, b.location);
  const Values results = buildBody(inside, lstm, inner);
  YieldOp::create(ops, b.location, results);
  const mlir::DictionaryAttr settings =
      ops.getDictionaryAttr({{"time_major", ops.getBoolAttr(lstm.isTimeMajor)},
                             {"limit", ops.getF64FloatAttr(lstm.limit)},
                             {"output_key", ops.getStringAttr(lstm.stateKeys[0])},
                             {"cell_key", ops.getStringAttr(lstm.stateKeys[1])},
                             {"cell", mlir::TypeAttr::get(lstm.stateType(1))}});
  auto composite = CompositeOp::create(b.ops, b.location, ValueRange(results).getTypes(), operands,
                                       kSource, settings);
  composite.getBody().takeBody(body);
  return ValueRange(composite.getResults());
}

bool isLstm(Operation *op) {
  auto composite = dyn_cast<CompositeOp>(op);
  return composite && composite.getSource() == kSource;
}

Lstm lstmOf(Operation *op) {
  const mlir::DictionaryAttr settings = cast<CompositeOp>(op).getSettings();
  const auto isTimeMajor = settings.getAs<mlir::BoolAttr>("time_major");
  const auto limit = settings.getAs<mlir::FloatAttr>("limit");
  const auto outputKey = settings.getAs<mlir::StringAttr>("output_key");
  const auto cellKey = settings.getAs<mlir::StringAttr>("cell_key");
  const auto cell = settings.getAs<mlir::TypeAttr>("cell");
  LATHE_REQUIRE(op->getNumOperands() == 13 && op->getNumResults() > 0 && isTimeMajor && limit &&
                    outputKey && cellKey && cell,
                "the LSTM ", quote(layerOf(op)), " lacks an operand or a setting");
  Lstm lstm{.isTimeMajor = isTimeMajor.getValue(),
            .limit = limit.getValueAsDouble(),
            .stateKeys = {outputKey.str(), cellKey.str()},
            .stateTypes = {op->getResult(0).getType(), cell.getValue()}};
  takeOperands(lstm, op->getOperands());
  return lstm;
}

Value scanSteps(Builder &b, ValueRange inputs, Values &states, int64_t axis, bool isBackward,
                RecurrentStep step) {
  const Value length = b.dim(inputs[0], axis);
  const Value shape = b.concat({b.dims(inputs[0], {0, 1}), b.dims(states[0], 1)}, 0);
  Values initial{b.index(0), b.fill(shape, DType::F32, 0)};
  initial.append(states);
  const Values last = b.loop(
      initial, [&](ValueRange values) { return b.less(values[0], length); },
      [&](ValueRange values) {
        const Value time = isBackward ? b.sub(b.sub(length, 1.0), values[0]) : values[0];
        const Values next =
            step(llvm::map_to_vector(inputs, [&](Value x) { return b.gather(x, time, axis); }),
                 values.drop_front(2));
        Values starts(3, b.index(0));
        starts[axis] = time;
        Values carried{
            b.add(values[0], 1.0),
            b.make<UpdateSliceOp>(values[1], b.expandDims(next[0], axis), b.stack(starts, 0))};
        carried.append(next);
        return carried;
      });
  states = ValueRange(last).drop_front(2);
  return last[1];
}

} // namespace lathe::nn
