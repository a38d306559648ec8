// What LiteRT's fused recurrent kernels compute. The plain integer LSTM is exactly Micro's. The
// other integer ones are followed in float, rounding wherever they do.
#include "Dialect/NN/Build/Cells.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// One direction of a recurrent op.
class Cell {
public:
  Cell(Builder &b, Node &n) : b(b), n(n), isInteger(isQuantized(n[0])) {}

  Builder &b;
  Node &n;
  const bool isInteger;

  /// An operand as floats; null if it is left out.
  Value real(size_t i) { return n.optional(i) ? dequantize(b, n[i]) : Value(); }

  Value plus(Value x, size_t bias) { return n.optional(bias) ? b.add(x, real(bias)) : x; }

  /// x times the transposed weights of operand `i`.
  Value project(Value x, size_t i) {
    const Value product = b.matmul(x, real(i), false, true);
    if (isInteger || !isQuantized(n[i]))
      return product;
    return makeQuantized(b, product.getDefiningOp(), {x, n[i]}, product.getType(),
                         n.flag("asymmetric_quantize_inputs"))[0];
  }

  Value activate(Value x) {
    constexpr int64_t kTanh = 4;
    const int64_t number = n.integer("fused_activation_function", 0);
    LATHE_REQUIRE(number >= 0 && number <= kTanh, "its activation ", number, " is not supported");
    return number == kTanh ? b.unary(Unary::Tanh, x)
                           : b.activate(static_cast<Activation>(number), x);
  }

  Value clip(Value x, StringRef option) {
    const double limit = n.real(option, 0);
    return limit > 0 ? b.min(b.max(x, -limit), limit) : x;
  }

  /// The nearest numbers that `type` holds.
  Value roundTo(Value x, Type type) {
    return isInteger && isQuantized(type) ? dequantize(b, quantize(b, x, type)) : x;
  }

  Value roundToInt16(Value x, int fractionBits) {
    const kernels::Quantization fixed{
        DType::I16, INT16_MIN, INT16_MAX, {}, {std::ldexp(1.0F, -fractionBits)}, {0}};
    return roundTo(x, quantizedType(b.ops.getContext(), fixed, {}));
  }

  void keep(size_t operand, Value state) {
    Operation *variable = n.op->getOperand(operand).getDefiningOp();
    if (variable && isConstant(variable) && n.op->getName().getStringRef() == kSequenceLstm)
      return;
    LATHE_REQUIRE(variable && variable->getName().getStringRef() == kVariable, "its input ",
                  operand, " is not a variable tensor");
    const Value stored = convertTo(b, b.reshape(state, shapeOf(n[operand])), n[operand].getType());
    SetStateOp::create(b.ops, b.location, stored, variable->getAttrOfType<mlir::StringAttr>("key"));
  }

  /// Runs `step` along the inputs, [batch, width] or with an axis of time, from the states in the
  /// given operands, whose rows have the given widths.
  Value scan(ValueRange inputs, Dims stateOperands, Dims widths, bool backward,
             RecurrentStep step) {
    Values states;
    for (auto [operand, width] : llvm::zip(stateOperands, widths))
      states.push_back(b.reshape(dequantize(b, n[operand]), {-1, width}));
    Value output;
    if (rankOf(inputs[0]) == 2) {
      states = step(inputs, states);
      output = states[0];
    } else {
      output = scanSteps(b, inputs, states, n.flag("time_major", true) ? 0 : 1, backward, step);
    }
    for (auto [operand, state] : llvm::zip(stateOperands, states))
      keep(operand, state);
    return output;
  }
};

/// Where one direction of an LSTM has its operands. Gates come as input, forget, cell, output.
struct LstmOperands {
  int64_t first;
  int64_t states;
  /// Negative if there are none.
  int64_t norms = -1;
  int64_t auxiliary = -1;
};

Type intermediateOf(const Node &n, size_t i) {
  const auto types = n.attribute<mlir::ArrayAttr>(kIntermediates);
  LATHE_REQUIRE(types.size() == 5, "an integer LSTM with ", types.size(),
                " intermediate tensors is not supported");
  return cast<mlir::TypeAttr>(types[i]).getValue();
}

Values lstmStep(Cell &c, const LstmOperands &at, ValueRange inputs, ValueRange states) {
  Builder &b = c.b;
  Node &n = c.n;
  auto gate = [&](Gate which, Value cell) {
    const size_t i = llvm::to_underlying(which);
    const size_t recurrent = at.first + 4 + i;
    const size_t bias = at.first + 11 + i;
    const bool normalizes = at.norms >= 0 && n.optional(at.norms + i);
    auto round = [&](Value x) {
      return c.isInteger && normalizes ? c.roundTo(x, intermediateOf(n, i)) : c.roundToInt16(x, 12);
    };
    Value sum = c.project(inputs[0], at.first + i);
    sum = round(normalizes ? sum : c.plus(sum, bias));
    if (inputs.size() > 1)
      sum = b.add(sum, c.project(inputs[1], at.auxiliary + i));
    sum = b.add(sum, rankOf(n[recurrent]) == 1 ? b.mul(states[0], c.real(recurrent))
                                               : c.project(states[0], recurrent));
    if (const Value peephole = i == 2 ? Value() : c.real(at.first + 8 + std::min<size_t>(i, 2)))
      sum = b.add(sum, b.mul(cell, peephole));
    sum = round(sum);
    if (!normalizes)
      return sum;
    const Value standard = b.make<NormalizeOp>(sum, b.ints(-1), 1e-8);
    return c.roundToInt16(c.plus(b.mul(standard, c.real(at.norms + i)), bias), 12);
  };
  auto sigmoid = [&](Value x) { return c.roundToInt16(b.unary(Unary::Logistic, x), 15); };
  auto squash = [&](Value x) {
    return c.isInteger ? c.roundToInt16(b.unary(Unary::Tanh, x), 15) : c.activate(x);
  };
  auto asCell = [&](Value x) { return c.roundTo(x, n[at.states + 1].getType()); };

  const LstmStep next = stepLstm(
      b, states[1], {gate, !n.optional(at.first), n.real("cell_clip", 0), sigmoid, squash, asCell});
  Value output = next.hidden;
  const bool projects = n.optional(at.first + 15) != nullptr;
  if (c.isInteger) {
    kernels::Quantization hidden = quantizationOf(intermediateOf(n, 4));
    // Before a projection, the kernel negates this zero point.
    if (projects)
      hidden.zeroPoints = {-hidden.zeroPoint()};
    output = quantize(b, output, quantizedType(b.ops.getContext(), hidden, {}));
    output = dequantize(b, projects ? output : convertTo(b, output, n[at.states].getType()));
  }
  if (projects)
    output = c.clip(c.plus(c.project(output, at.first + 15), at.first + 16), "proj_clip");
  return {c.roundTo(output, n[at.states].getType()), next.cell};
}

Value runLstm(Cell &c, const LstmOperands &at, ValueRange inputs, bool backward = false) {
  const Shape widths{dimOf(c.n[at.first + 7], -1), dimOf(c.n[at.first + 3], 0)};
  LATHE_REQUIRE(c.n.operands.size() > at.states + 1, "it has too few operands");
  std::optional<Lstm> exact;
  if (c.isInteger && c.n.op->getName().getStringRef() == kSequenceLstm &&
      llvm::all_of(ValueRange(c.n.operands).slice(1, at.states - 1),
                   [](Value x) { return !x || isConstant(x); }))
    exact = plainLstmOf(c.n.operands, c.n.op->getAttrDictionary());
  return c.scan(
      inputs, {at.states, at.states + 1}, widths, backward, [&](ValueRange now, ValueRange states) {
        return exact ? stepIntegerLstm(c.b, *exact, now[0], states) : lstmStep(c, at, now, states);
      });
}

/// The operands from `first` on are the weights, the recurrent weights, the bias and the state.
Value runRnn(Cell &c, int64_t first, int64_t auxiliary, ValueRange inputs, bool backward = false) {
  return c.scan(inputs, first + 3, dimOf(c.n[first], 0), backward,
                [&](ValueRange now, ValueRange states) -> Values {
                  Value sum = c.plus(c.project(now[0], first), first + 2);
                  if (now.size() > 1)
                    sum = c.b.add(sum, c.project(now[1], auxiliary));
                  return c.activate(c.b.add(sum, c.project(states[0], first + 1)));
                });
}

/// The form with one matrix for all gates, whose states are ordinary operands and results.
Values lowerBasicLstm(Builder &b, Node &n) {
  Cell c(b, n);
  const Value joined = b.concat({c.real(0), c.real(1)}, -1);
  const Value sums = c.roundToInt16(c.plus(c.project(joined, 2), 3), 12);
  const Values gates = b.makeSeveral<SplitOp>(4, sums, Value(), -1);
  auto sigmoid = [&](size_t i) { return b.unary(Unary::Logistic, gates[i]); };
  const Value cell =
      b.add(b.mul(sigmoid(0), b.unary(Unary::Tanh, gates[1])), b.mul(sigmoid(2), c.real(4)));
  Values results{b.mul(sigmoid(3), b.unary(Unary::Tanh, cell)), cell, joined, sums};
  for (const auto &[operand, state] : {std::pair(1, results[0]), {4, cell}})
    if (Operation *maker = n.op->getOperand(operand).getDefiningOp();
        maker && maker->getName().getStringRef() == kVariable)
      c.keep(operand, state);
  for (auto [result, declared] : llvm::zip(results, n.op->getResultTypes()))
    result = convertTo(b, result, declared);
  return results;
}

Values lowerLstm(Builder &b, Node &n) {
  if (n.flag("kernel_type"))
    return lowerBasicLstm(b, n);
  Cell c(b, n);
  const Value output = runLstm(c, {1, 18, 20}, dequantize(b, n[0]));
  if (!c.isInteger || n.op->getNumResults() == 0)
    return output;
  return convertTo(b, quantize(b, output, n[18].getType()), n.op->getResult(0).getType());
}

/// Runs both directions. An auxiliary input that has no weights is the backward one's input.
Values bidirectional(Builder &b, Node &n, size_t auxiliary, size_t auxiliaryWeights,
                     function_ref<Value(ValueRange, bool)> run) {
  Values forward{n[0]};
  if (n.optional(auxiliary) && n.optional(auxiliaryWeights))
    forward.push_back(n[auxiliary]);
  const bool isLinked = n.optional(auxiliary) && forward.size() == 1;
  const Values outputs{run(forward, false), run(isLinked ? Values(n[auxiliary]) : forward, true)};
  return n.flag("merge_outputs") ? Values(b.concat(outputs, -1)) : outputs;
}

/// Each filter keeps its last features, and weighs them over time.
Values lowerSvdf(Builder &b, Node &n) {
  Cell c(b, n);
  const int64_t filters = dimOf(n[2], 0);
  const int64_t memory = dimOf(n[2], 1);
  const int64_t rank = n.integer("rank");
  LATHE_REQUIRE(rank > 0 && filters > 0 && filters % rank == 0 && memory > 0, "its rank ", rank,
                " does not suit weights of ", show(shapeOf(n[2])));
  const Value past = b.reshape(dequantize(b, n[4]), {-1, filters, memory});
  const Value features = c.roundTo(c.project(dequantize(b, n[0]), 1), n[4].getType());
  const Value state = b.concat({b.slice(past, 2, 1, -1), b.expandDims(features, 2)}, 2);
  c.keep(4, state);
  const Value weighted =
      b.reshape(b.mul(state, dequantize(b, n[2])), {-1, filters / rank, rank * memory});
  const Value output = c.plus(b.reduce(Reduction::Sum, weighted, 2), 3);
  // The integer kernel leaves the activation to the range of its result.
  if (!c.isInteger || n.op->getNumResults() == 0)
    return c.activate(output);
  return convertTo(b, output, n.op->getResult(0).getType());
}

} // namespace

void addRecurrentMeanings(Lowerings &rows) {
  rows["lstm"] = rows["unidirectional_sequence_lstm"] = lowerLstm;
  rows["svdf"] = lowerSvdf;
  rows["rnn"] = rows["unidirectional_sequence_rnn"] = [](Builder &b, Node &n) -> Values {
    Cell c(b, n);
    return runRnn(c, 1, -1, n[0]);
  };
  rows["bidirectional_sequence_lstm"] = [](Builder &b, Node &n) {
    Cell c(b, n);
    return bidirectional(b, n, 39, 41, [&](ValueRange inputs, bool backward) {
      return runLstm(c, backward ? LstmOperands{18, 37, -1, 44} : LstmOperands{1, 35, -1, 40},
                     inputs, backward);
    });
  };
  rows["bidirectional_sequence_rnn"] = [](Builder &b, Node &n) {
    Cell c(b, n);
    return bidirectional(b, n, 9, 10, [&](ValueRange inputs, bool backward) {
      return runRnn(c, backward ? 5 : 1, backward ? 11 : 10, inputs, backward);
    });
  };
}

} // namespace lathe::tfl
