#include "Autodiff/Training.h"

#include "Autodiff/Prepare.h"
#include "Autodiff/Reverse.h"
#include "Dialect/NN/Build/Derivatives.h"
#include "Kernels/UnaryKind.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kLabels = "labels";
/// End the names of the variables that hold Adam's averages.
constexpr llvm::StringLiteral kMean = ":adam_m";
constexpr llvm::StringLiteral kMeanSquare = ":adam_v";

Value mean(Builder &b, Value x) { return b.reduce(Reduction::Mean, flatten(b, x), 0); }

Value inputOfUnary(Value y, Unary kind) {
  auto op = y.getDefiningOp<UnaryOp>();
  return op && op.getKind() == kind ? op.getInput() : Value();
}

/// The scores whose softmax is the model's answer, whether it gives those or probabilities.
Value logitsOf(Builder &b, Value y) {
  Value inner = y;
  while (onlyReshapes(inner.getDefiningOp()) || inner.getDefiningOp<CastOp>())
    inner = inner.getDefiningOp()->getOperand(0);
  auto likeOutput = [&](Value x) {
    return b.cast(inner == y ? x : b.reshape(x, b.shape(y)), dtypeOf(y));
  };
  const Value logit = inputOfUnary(inner, Unary::Logistic);
  // A lone score is that of class 1 against class 0.
  if (dimOf(y, -1) == 1)
    return padAlong(b, logit ? likeOutput(logit) : y, -1, 1, int64_t{0});
  if (auto softmax = inner.getDefiningOp<SoftmaxOp>(); softmax && dimOf(inner, -1) == dimOf(y, -1))
    return likeOutput(softmax.getInput());
  auto quotient = inner.getDefiningOp<BinaryOp>();
  if (quotient && quotient.getKind() == Binary::Div)
    if (const Value shifted = inputOfUnary(quotient.getLhs(), Unary::Exp))
      return likeOutput(shifted);
  return logit ? b.unary(Unary::Log, y) : y;
}

/// Adds the input that holds the right answers, and gives the mean loss of `y`.
Value addLoss(Builder &b, FuncOp train, Value y, Loss loss) {
  if (loss == Loss::MeanSquaredError) {
    const Value labels = addInput(train, {kLabels.str(), y.getType()});
    // The reshape fails where a wrong batch size would broadcast.
    return mean(b, b.binary(Binary::SquaredDifference, y, b.reshape(labels, b.shape(y))));
  }
  LATHE_REQUIRE(rankOf(y) > 0, "cross-entropy needs an output with an axis of classes, not ",
                specOf(y));
  const Value labels =
      addInput(train, {kLabels.str(), b.type({DType::I32, Shape(Dims(shapeOf(y)).drop_back())})});
  const Value logs = b.mergeAxes(b.make<SoftmaxOp>(logitsOf(b, y), true), {rankOf(y) - 1, 1});
  return negate(b, mean(b, b.gather(logs, b.mergeAxes(labels, {rankOf(labels), 0}), 1, 1)));
}

/// Updates weights, and knows the variables that it needs for that.
class Updater {
public:
  Updater(Builder &b, const TrainingOptions &options) : b(b), options(options) {}

  void update(StringRef name, Expr weight, Expr gradient) {
    const bool isAdam = options.optimizer == Optimizer::Adam;
    const Expr rate = weight.with(options.learningRate.value_or(isAdam ? 0.001 : 0.01));
    assign(name, weight - (isAdam ? adamChange(name, weight, gradient, rate) : gradient * rate));
  }

  /// Sets the optimizer's variables to how they start.
  void reset(mlir::OpBuilder ops) const {
    for (const Port &slot : slots) {
      Builder at(ops, mlir::NameLoc::get(ops.getStringAttr(slot.name)));
      const Spec spec = specOf(slot.type);
      AssignVariableOp::create(ops, at.location, at.fill(at.ints(spec.dims()), spec.dtype, 0),
                               slot.name);
    }
  }

private:
  Expr adamChange(StringRef name, Expr weight, Expr gradient, Expr rate) {
    constexpr double kFirstDecay = 0.9;
    constexpr double kSecondDecay = 0.999;
    constexpr double kEpsilon = 1e-7;
    if (!steps)
      steps = assign("adam:steps", slot("adam:steps", b.type({DType::F32, Shape()})) + 1);
    auto average = [&](StringRef suffix, Expr target, double decay) {
      const std::string variable = cat(name, suffix);
      const Type type = weight.value.getType();
      assign(variable, movingAverage(slot(variable, type), target, target.with(decay)));
      // Read again, so that verification can put the converted model's average in its place.
      return weight.with(ReadVariableOp::create(b.ops, b.location, type, variable).getResult());
    };
    auto power = [&](double decay) {
      return rate.with(decay).apply(Binary::Pow, b.cast(steps, dtypeOf(rate.value)));
    };
    const Expr first = average(kMean, gradient, kFirstDecay);
    const Expr second = average(kMeanSquare, gradient * gradient, kSecondDecay);
    const Expr firstPower = power(kFirstDecay);
    return adamStep(first, second, firstPower, power(kSecondDecay), rate, rate.with(kEpsilon));
  }

  Expr slot(StringRef name, Type type) {
    slots.push_back({name.str(), type});
    return {b, ReadVariableOp::create(b.ops, b.location, type, name)};
  }

  Expr assign(StringRef name, Expr value) {
    AssignVariableOp::create(b.ops, b.location, value.value, name);
    return value;
  }

  Builder &b;
  const TrainingOptions &options;
  std::vector<Port> slots;
  Value steps;
};

void addAccessors(ModuleOp module, ArrayRef<Port> weights, const Updater &updater) {
  FuncOp getter = addFunction(module, "get_weights");
  FuncOp setter = addFunction(module, "set_weights");
  mlir::OpBuilder reads(getter.getBody());
  mlir::OpBuilder writes(setter.getBody());
  Values values;
  for (const auto &[name, type] : weights) {
    const Location location = mlir::NameLoc::get(reads.getStringAttr(name));
    values.push_back(ReadVariableOp::create(reads, location, type, name));
    AssignVariableOp::create(writes, location, addInput(setter, {name, type}), name);
  }
  updater.reset(writes);
  setOutputs(getter, values, namesOf(weights));
  setOutputs(setter, {});
}

void checkTrainable(FuncOp function, ArrayRef<Port> weights) {
  for (const char *key : {"train", "get_weights", "set_weights"})
    LATHE_REQUIRE(!function->getParentOfType<ModuleOp>().lookupSymbol(key),
                  "the model already has a signature ", quote(key),
                  "; choose another with --signature");
  LATHE_REQUIRE(function.getNumResults() == 1, "the loss needs one output; choose among ",
                quoteAll(namesOf(outputsOf(function))), " with --outputs");
  LATHE_REQUIRE(!llvm::is_contained(namesOf(inputsOf(function)), kLabels),
                "the model already has an input ", quote(kLabels));
  for (const Port &weight : weights) {
    const Spec spec = specOf(weight.type);
    LATHE_REQUIRE(spec.isStatic() && (spec.dtype == DType::F32 || spec.dtype == DType::F64),
                  "the weight ", quote(weight.name), " is ", spec,
                  "; only float32 and float64 of a fixed shape can be trained");
  }
}

} // namespace

int averagedPower(StringRef variable) {
  return variable.ends_with(kMean) ? 1 : variable.ends_with(kMeanSquare) ? 2 : 0;
}

void addTraining(FuncOp function, ArrayRef<std::string> names, const TrainingOptions &options) {
  auto module = function->getParentOfType<ModuleOp>();
  const std::vector<Port> weights = weightsAmong(function, names);
  checkTrainable(function, weights);
  FuncOp train = copySignature(prepare(function, weights), "train");
  const Values sources = sourcesNamed(train, namesOf(weights), weights);
  const Value y = targetsNamed(train, namesOf(outputsOf(train)))[0];
  LATHE_REQUIRE(isFloat(dtypeOf(y)), "the loss needs real numbers, not ", dtypeOf(y));
  reopen(train);

  auto ops = mlir::OpBuilder::atBlockEnd(&train.front());
  Builder b(ops, mlir::NameLoc::get(ops.getStringAttr("loss")));
  const Value loss = addLoss(b, train, y, options.loss);
  const Values gradients = backpropagate(b, loss, b.scalar(dtypeOf(loss), 1), sources);
  Updater updater(b, options);
  std::vector<std::string> unreached;
  for (auto [weight, value, gradient] : llvm::zip(weights, sources, gradients)) {
    b.location = value.getLoc();
    if (gradient)
      updater.update(weight.name, {b, value}, {b, gradient});
    else
      unreached.push_back(weight.name);
  }
  LATHE_REQUIRE(unreached.empty(), "no gradient reaches ", quoteAll(unreached),
                "; leave them out of --trainable");
  setOutputs(train, loss, std::string("loss"));
  eraseDeadOps(train);
  addAccessors(module, weights, updater);
  updater.reset(mlir::OpBuilder(&ensureInitializer(module).front().back()));
}

} // namespace lathe::autodiff
