// How numbers are stored: quantized, sparse, or in a variable tensor.
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::tfl {
namespace {

using namespace nn;

bool hasOneScale(Value value) { return quantizationOf(value.getType()).scales.size() == 1; }

/// The quantized tensor that `value` is the real numbers of, or null.
Value storedBehind(Value value) {
  auto op = value.getDefiningOp<DequantizeOp>();
  return op && isQuantized(op.getInput().getType()) ? op.getInput() : Value();
}

/// Convolutions have no option for this, but decide by their weights.
bool roundsAsymmetrically(const Node &n, Operation *op, ValueRange operands) {
  if (!isContraction(op) || isQuantized(operands[0]) || !isQuantized(operands[1]))
    return false;
  const kernels::Quantization weights = quantizationOf(operands[1].getType());
  if (isa<MatmulOp>(op))
    return n.flag("asymmetric_quantize_inputs") || weights.scales.size() > dimOf(operands[1], 0);
  return !isa<ConvOp>(op) || weights.scales.size() > 1;
}

/// Replaces a float op on dequantized operands by one on quantized types. Its float results take
/// the element type of `declared`, or if that is null, of its first quantized operand.
Values quantizeOp(Builder &b, const Node &n, Operation *op, Type declared) {
  Values operands(op->getOperands());
  for (Value &operand : operands) {
    const Value stored = storedBehind(operand);
    if (stored && !isContraction(op) && !hasOneScale(stored))
      return {};
    operand = stored ? stored : operand;
  }
  const Value *first = llvm::find_if(operands, [](Value v) { return isQuantized(v); });
  if (first == operands.end())
    return {};
  const auto types = llvm::map_to_vector(op->getResults(), [&](Value result) -> Type {
    if (!isFloat(dtypeOf(result)))
      return result.getType();
    return withShape(declared ? declared : first->getType(), specOf(result).shape);
  });
  Values results = makeQuantized(b, op, operands, types, roundsAsymmetrically(n, op, operands));
  for (Value &result : results)
    result = dequantize(b, result);
  return results;
}

/// Expands the levels of a sparse tensor.
class Densifier {
public:
  Densifier(const Node &n, Dims shape)
      : values(constantValue(n[0])), dense(Tensor::zeros(values.dtype(), shape)) {
    const Shape order = n.ints("traversal_order");
    const Shape blockMap = n.ints("block_map");
    const Shape sizes = n.ints("dense_sizes");
    const auto segments = n.attribute<mlir::ArrayAttr>("segments");
    const auto indices = n.attribute<mlir::ArrayAttr>("indices");
    const auto count = static_cast<int64_t>(shape.size() + blockMap.size());
    LATHE_REQUIRE(sizes.size() == count && segments.size() == count && indices.size() == count &&
                      std::ranges::is_permutation(order, iota(0, count)),
                  kDamaged);
    // The axes of the blocks follow the tensor's own, which then count whole blocks.
    Shape extents(shape);
    Shape strides = stridesOf(shape);
    for (const int64_t blocked : blockMap) {
      const int64_t axis = resolveAxis(blocked, static_cast<int64_t>(shape.size()));
      const int64_t size = sizes[llvm::find(order, extents.size()) - order.begin()];
      LATHE_REQUIRE(size > 0 && extents[axis] % size == 0, kDamaged);
      extents.push_back(size);
      strides.push_back(strides[axis]);
      extents[axis] /= size;
      strides[axis] *= size;
    }
    for (auto [i, axis] : llvm::enumerate(order))
      levels.push_back({extents[axis], strides[axis], sizes[i] < 0,
                        cast<mlir::DenseI64ArrayAttr>(segments[i]).asArrayRef(),
                        cast<mlir::DenseI64ArrayAttr>(indices[i]).asArrayRef()});
  }

  Tensor run() {
    expand(levels, 0, 0);
    return dense;
  }

private:
  static constexpr const char *kDamaged = "the layout of the sparse tensor is damaged";

  struct Level {
    int64_t extent, stride;
    bool isCompressed;
    Dims segments, indices;
  };

  /// `row` counts the entries of the level above; `place` is their start in the dense tensor.
  void expand(ArrayRef<Level> rest, int64_t row, int64_t place) {
    if (rest.empty()) {
      LATHE_REQUIRE(row < values.size(), kDamaged);
      const size_t width = sizeOf(values.dtype());
      std::copy_n(values.data<char>() + row * width, width,
                  dense.mutableData<char>() + place * width);
      return;
    }
    const Level &level = rest.front();
    if (!level.isCompressed) {
      for (int64_t i = 0; i < level.extent; ++i)
        expand(rest.drop_front(), row * level.extent + i, place + i * level.stride);
      return;
    }
    LATHE_REQUIRE(row + 1 < level.segments.size(), kDamaged);
    for (int64_t i = level.segments[row]; i < level.segments[row + 1]; ++i) {
      LATHE_REQUIRE(i >= 0 && i < level.indices.size() && level.indices[i] >= 0 &&
                        level.indices[i] < level.extent,
                    kDamaged);
      expand(rest.drop_front(), i, place + level.indices[i] * level.stride);
    }
  }

  Tensor values;
  Tensor dense;
  SmallVector<Level> levels;
};

mlir::ShapedType declaredType(const Node &n) {
  LATHE_REQUIRE(n.op->getNumResults() == 1, "it must have one result");
  return cast<mlir::ShapedType>(n.op->getResult(0).getType());
}

} // namespace

Value convertTo(Builder &b, Value x, Type like) {
  const Type wanted = mlir::getElementTypeOrSelf(like);
  if (const Value stored = storedBehind(x);
      stored && dtypeOf(stored) == dtypeOf(like) &&
      (!isQuantized(like) || mlir::getElementTypeOrSelf(stored) == wanted))
    x = stored;
  if (mlir::getElementTypeOrSelf(x) == wanted)
    return x;
  if (isFloat(dtypeOf(x)))
    return isQuantized(like) ? quantize(b, x, like) : x;
  return dtypeOf(x) == dtypeOf(like) ? reinterpret(b, x, like) : dequantize(b, x);
}

Values lowerQuantized(Builder &b, Node &n, Lowering lowering) {
  for (Value &operand : n.operands)
    if (isQuantized(operand))
      operand = dequantize(b, operand);
  Values results = lowering(b, n);
  LATHE_REQUIRE(results.size() >= n.op->getNumResults() && n.op->getNumResults() > 0,
                "it has the wrong number of results");

  auto computes = [](Operation *op) {
    return !onlyMovesElements(op) &&
           llvm::any_of(op->getOperandTypes(), [](Type type) { return isFloat(dtypeOf(type)); });
  };
  const auto built =
      llvm::filter_to_vector(llvm::make_pointer_range(*b.ops.getBlock()), [](Operation *op) {
        return isa<Computation>(op) && !isConstant(op) && !isa<DequantizeOp>(op);
      });
  // With several steps of arithmetic the types between them are unknown, so those stay in float.
  if (llvm::count_if(built, computes) <= 1) {
    const Type declared = n.op->getResult(0).getType();
    const mlir::OpBuilder::InsertionGuard guard(b.ops);
    for (Operation *op : built) {
      b.ops.setInsertionPoint(op);
      const bool decides =
          computes(op) || (op->getResult(0) == results[0] && isQuantized(declared));
      const Values made = quantizeOp(b, n, op, decides ? declared : Type());
      for (auto [old, value] : llvm::zip(op->getResults(), made)) {
        old.replaceAllUsesWith(value);
        llvm::replace(results, Value(old), value);
      }
    }
  }
  for (auto [result, declared] : llvm::zip(results, n.op->getResultTypes()))
    result = convertTo(b, result, declared);
  return results;
}

void addStorageLowerings(Lowerings &rows) {
  rows["quantize"] = [](Builder &b, Node &n) -> Values {
    return quantize(b, n[0], declaredType(n));
  };
  rows["dequantize"] = [](Builder &b, Node &n) -> Values { return b.make<DequantizeOp>(n[0]); };
  rows["variable"] = [](Builder &b, Node &n) -> Values {
    LATHE_REQUIRE(isNumeric(dtypeOf(declaredType(n))), "a variable tensor must hold numbers");
    return StateOp::create(b.ops, b.location, declaredType(n), n.text("key")).getResult();
  };
  rows["sparse"] = [](Builder &b, Node &n) -> Values {
    const mlir::ShapedType type = declaredType(n);
    return b.constant(toAttribute(type, Densifier(n, type.getShape()).run()));
  };
}

} // namespace lathe::tfl
