#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Kernels/BinaryKind.h"

namespace lathe::nn {

/// What a lowering or a rewrite gives: usually one value.
struct Values : SmallVector<Value, 2> {
  using SmallVector::SmallVector;
  Values() = default;
  Values(Value value) { push_back(value); }
  Values(mlir::TypedValue<mlir::TensorType> value) { push_back(value); }
  Values(ValueRange values) { append(values.begin(), values.end()); }
};

/// A value, or a number that takes the dtype of the value beside it.
struct Term {
  Term(Value value) : value(value) {}
  Term(mlir::TypedValue<mlir::TensorType> value) : value(value) {}
  Term(double number) : number(number) {}

  Value value;
  double number = 0;
};

/// Makes nn ops, infers their types and folds them, so a result need not come from the op asked
/// for. Throws if the operands do not fit.
class Builder {
public:
  Builder(mlir::OpBuilder &ops, Location location) : ops(ops), location(location) {}

  mlir::OpBuilder &ops;
  Location location;

  /// Makes a Computation with `count` results from its operands and attributes, in ODS order.
  template <typename Op, typename... Arguments>
  Values makeSeveral(size_t count, Arguments &&...arguments) {
    mlir::OperationState state(location, Op::getOperationName());
    Op::build(ops, state, SmallVector<Type, 2>(count, ops.getNoneType()),
              std::forward<Arguments>(arguments)...);
    return finish(Operation::create(state));
  }
  template <typename Op, typename... Arguments>
  Value make(Arguments &&...arguments) {
    return makeSeveral<Op>(1, std::forward<Arguments>(arguments)...)[0];
  }
  /// A Computation like `op`, but with other operands, and with `changes` among its attributes.
  Values remake(Operation *op, ValueRange operands, ArrayRef<mlir::NamedAttribute> changes = {});
  template <typename Kind>
  mlir::NamedAttribute kind(StringRef name, Kind value) {
    return ops.getNamedAttr(name, ops.getStringAttr(kindName(value)));
  }
  Type type(const Spec &spec) { return typeOf(ops.getContext(), spec); }

  // Constants.
  Value constant(const Tensor &tensor);
  Value constant(mlir::ElementsAttr elements);
  Value scalar(DType dtype, double value);
  /// An int32 scalar and an int32 vector.
  Value index(int64_t value);
  Value ints(Dims values);
  /// Integers as the int32 that axes and sizes are. Constants saturate.
  Value asInts(Value integers);
  Value fill(Value shape, DType dtype, double value);
  Value fillLike(Value x, double value);

  // Elementwise.
  Value unary(Unary kind, Value x);
  Value binary(Binary kind, Term a, Term b, Activation activation = Activation::None);
  Value add(Term a, Term b) { return binary(Binary::Add, a, b); }
  Value sub(Term a, Term b) { return binary(Binary::Sub, a, b); }
  Value mul(Term a, Term b) { return binary(Binary::Mul, a, b); }
  Value div(Term a, Term b) { return binary(Binary::Div, a, b); }
  Value max(Term a, Term b) { return binary(Binary::Max, a, b); }
  Value min(Term a, Term b) { return binary(Binary::Min, a, b); }
  Value less(Term a, Term b) { return binary(Binary::Less, a, b); }
  Value equal(Term a, Term b) { return binary(Binary::Equal, a, b); }
  Value select(Value condition, Term onTrue, Term onFalse);
  Value cast(Value x, DType to);
  Value activate(Activation activation, Value x);

  // Shapes. The functions that take axes take negative ones too.
  Value shape(Value x);
  /// The sizes of some axes as a vector, and of one as a scalar.
  Value dims(Value x, Dims axes);
  Value dim(Value x, int64_t axis);
  Value reshape(Value x, Value shape);
  /// One size may be -1 or kDynamic.
  Value reshape(Value x, Dims shape);
  /// Reshapes so that each axis of the result is the product of `counts[i]` neighbouring axes; a
  /// count of 0 adds an axis of size 1.
  Value mergeAxes(Value x, Dims counts);
  Value expandDims(Value x, int64_t axis);
  Value squeeze(Value x, Dims axes);
  Value transpose(Value x, Dims order);
  Value moveAxis(Value x, int64_t from, int64_t to);
  Value broadcastTo(Value x, Value shape);
  Value concat(ValueRange parts, int64_t axis);
  Value stack(ValueRange parts, int64_t axis);
  /// `size` elements along one axis; -1 reaches to the end.
  Value slice(Value x, int64_t axis, int64_t start, int64_t size);
  /// `amounts` is before, after, before, after...
  Value pad(Value x, Dims amounts, Term value = 0.0);
  Value gather(Value x, Value indices, int64_t axis = 0, int64_t batchRank = 0);

  Value reduce(Reduction kind, Value x, Dims axes, bool keepDims = false);
  Value matmul(Value a, Value b, bool transposeA = false, bool transposeB = false);

  // Control flow. The callbacks build with this builder, and may be called more than once.
  Values branch(Value condition, function_ref<Values()> then, function_ref<Values()> otherwise);
  /// Values that the body passes on unchanged are not carried, so constants stay constant. The
  /// types of the others are widened until they hold for every iteration.
  Values loop(ValueRange initial, function_ref<Value(ValueRange)> condition,
              function_ref<Values(ValueRange)> body);

private:
  /// Types, folds and inserts an op that is in no block yet.
  Values finish(Operation *op);
  std::pair<Value, Value> resolve(Term a, Term b);
};

/// `shape` as the operand of a reshape, if at most one size is dynamic and can be written as -1.
std::optional<Shape> asReshapeOperand(Dims shape);

} // namespace lathe::nn
