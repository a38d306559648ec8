// Each quantized op is its float op between a dequantize and a quantize.
#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/Layers/Rounding.h"
#include "Import/Onnx/Operators.h"
#include "Import/Onnx/Tensors.h"
#include "Import/Onnx/Wire.pb.h"

namespace lathe::onnx {
namespace {

using namespace nn;

int narrowBits(Call &c) { return static_cast<int>(c.node.integer(kNarrowBits, 0)); }

LinearGrid gridOf(Call &c) {
  return {c[1], c.optional(2), c.integer("axis", 1), c.integer("block_size", 0)};
}

Values lowerQuantize(Call &c) {
  const int64_t asked = c.integer("output_dtype", 0);
  const DType dtype =
      c.optional(2) ? dtypeOf(c[2].value) : storedDType(asked == 0 ? wire::UINT8 : asked);
  const int bits = std::max(narrowBits(c), narrowBitsOf(asked));
  if (bits == 0)
    return quantizeLinear(c.b, c[0], gridOf(c), dtype);
  const double low = isSigned(dtype) ? -(1 << (bits - 1)) : 0;
  return quantizeLinear(c.b, c[0], gridOf(c), dtype, low, low + (1 << bits) - 1);
}

/// The stored numbers as floats, the scale, and the zero point as a float.
std::array<Expr, 3> roundToOwnRange(Expr x) {
  Builder &b = *x.b;
  const Shape all = iota(0, rankOf(x));
  const Expr low = min(x.with(b.reduce(Reduction::Min, x, all)), 0.0);
  const Expr span = max(x.with(b.reduce(Reduction::Max, x, all)), 0.0) - low;
  const Expr scale = (span > 0).choose(span / 255, 1);
  const Expr zero = clamp(-low / scale, 0.0, 255).apply(Unary::Round);
  return {clamp((x / scale).apply(Unary::Round) + zero, 0.0, 255), scale, zero};
}

/// The inputs from `first` on are the stored numbers, a scale and a zero point.
Expr reals(Call &c, size_t first, int64_t axis = 1) {
  return {c.b, dequantizeLinear(c.b, c[first], {c[first + 1], c.optional(first + 2), axis})};
}

/// The inputs from `first` on are a scale and a zero point.
Value stored(Call &c, Value x, size_t first, size_t like = 0) {
  return quantizeLinear(c.b, x, {c[first], c.optional(first + 1), 1},
                        dtypeOf(c[c.optional(first + 1) ? first + 1 : like].value));
}

/// The input less its zero point, in floats. Weights keep their size.
Value centred(Call &c, size_t index, size_t zeroIndex, int64_t axis) {
  Builder &b = c.b;
  const Value zero = c.optional(zeroIndex);
  auto isFresh = [&](size_t i) {
    Operation *source = c.node.op->getOperand(i).getDefiningOp();
    return source && source->getName().stripDialect() == "DynamicQuantizeLinear" &&
           c[i].value.getDefiningOp<CastOp>();
  };
  // Casts to bytes and back would only cut a delegate's partition.
  if (zero && isFresh(index) && isFresh(zeroIndex))
    return b.sub(c[index].value.getDefiningOp()->getOperand(0),
                 zero.getDefiningOp()->getOperand(0));
  const Value ones =
      zero && rankOf(zero) > 0 ? b.cast(b.equal(zero, zero), DType::F32) : b.scalar(DType::F32, 1);
  return dequantizeLinear(b, c[index], {ones, zero, axis});
}

/// Whether all that uses the result casts it to float32 at once.
bool isOnlyCast(Call &c) {
  return llvm::all_of(c.node.op->getUsers(), [](Operation *user) {
    const auto to = user->getAttrOfType<mlir::IntegerAttr>("to");
    return user->getName().stripDialect() == "Cast" && to && to.getInt() == wire::FLOAT;
  });
}

/// Floats hold the sums exactly if there are few terms, and well enough if they become floats
/// anyway.
Value integerSums(Call &c, Value x, Value weights, int64_t terms,
                  function_ref<Value(Value, Value)> product) {
  if (isOnlyCast(c))
    return product(x, weights);
  const DType dtype = terms >= 0 && terms < (1 << 24) / (255 * 255) ? DType::F32 : DType::I32;
  return c.b.cast(product(c.b.cast(x, dtype), c.b.cast(weights, dtype)), DType::I32);
}

Values lowerConvInteger(Call &c) {
  const int64_t terms = rankOf(c[1]) > 0 ? elementCount(Dims(shapeOf(c[1])).drop_front()) : 0;
  return integerSums(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0), terms,
                     [&](Value x, Value weights) {
                       return convolve(c.b, x, weights, {}, windowOf(c), c.integer("group", 1));
                     });
}

/// An int32 bias is in units of the product of the two scales.
Value biasOf(Call &c, size_t index) {
  return c.optional(index)
             ? (c[index].as(DType::F32) * c[1].as(DType::F32) * c[4].as(DType::F32)).value
             : Value();
}

Values lowerQGemm(Call &c) {
  const Value bias = biasOf(c, 6);
  const Value y = gemm(c, reals(c, 0), reals(c, 3, c.flag("transB") ? 0 : 1),
                       bias ? c.b.mul(bias, c.real("alpha", 1)) : bias);
  return c.optional(7) ? stored(c, y, 7) : y;
}

Values lowerQLinearPool(Call &c, bool isGlobal) {
  const bool isLast = c.flag("channels_last");
  const Expr x(c.b, isLast ? toChannelsFirst(c.b, reals(c, 0)) : reals(c, 0).value);
  const Value pooled = isGlobal ? meanOf(x, iota(2, rankOf(x))).value
                                : meanPool(c.b, x, windowOf(c), c.flag("count_include_pad"));
  return stored(c, isLast ? toChannelsLast(c.b, pooled) : pooled, 3);
}

/// Rows of bytes as rows of their fields.
Value unpackRows(Builder &b, Value packed, int64_t rows, int bits) {
  LATHE_REQUIRE(isConstant(packed) && dtypeOf(packed) == DType::U8 && rows > 0 &&
                    llvm::is_contained({2, 4, 8}, bits),
                "its weights must be constant, and have 2, 4 or 8 bits");
  const Tensor bytes = constantValue(packed);
  return b.constant(
      unpackBits(bytes.raw(), bits, DType::U8, {rows, bytes.size() / rows * (8 / bits)}));
}

/// (x, weights [outputs, blocks, bytes], scales, zero points, groups, bias)
Values lowerMatMulNBits(Call &c) {
  Builder &b = c.b;
  const int64_t outputs = c.integer("N");
  const auto bits = static_cast<int>(c.integer("bits", 4));
  const Value numbers = unpackRows(b, c[1], outputs, bits);
  const Value scales = b.reshape(c[2], {outputs, -1});
  Value zeros = b.scalar(DType::U8, 1 << (bits - 1));
  if (c.optional(3))
    zeros = isFloat(dtypeOf(c[3].value))
                ? b.reshape(c[3], {outputs, -1})
                : b.slice(unpackRows(b, c[3], outputs, bits), 1, 0, dimOf(scales, 1));
  const Value weights =
      dequantizeLinear(b, numbers, {scales, zeros, 1, c.integer("block_size")}, bits);
  return scaleAndShift({b, b.matmul(c[0], b.slice(weights, 1, 0, c.integer("K")), false, true)}, {},
                       c.optional(5));
}

Values lowerGatherBlockQuantized(Call &c) {
  Builder &b = c.b;
  LATHE_REQUIRE(rankOf(c[0]) == 2 && c.integer("gather_axis", 0) == 0 &&
                    resolveAxis(c.integer("quantize_axis", 1), 2) == 1,
                "only rows of a table that is quantized along them are supported");
  const auto bits = static_cast<int>(c.integer("bits", 4));
  const Value ids = wrapIndices(b, c[1], c[0], 0);
  auto rowsOf = [&](Value table) {
    return b.gather(narrowBits(c) == 0 ? unpackRows(b, table, dimOf(table, 0), bits) : table, ids);
  };
  const Value numbers = rowsOf(c[0]);
  const Value usual = b.scalar(DType::F32, narrowBits(c) == 0 ? 1 << (bits - 1) : 0);
  const LinearGrid grid{b.gather(c[2], ids), c.optional(3) ? rowsOf(c[3]) : usual, rankOf(ids),
                        c.integer("block_size", 128)};
  return b.cast(dequantizeLinear(b, numbers, grid), dtypeOf(c[2].value));
}

void addContributedOps(Operators &rows) {
  rows.add("com.microsoft.QLinearAdd",
           [](Call &c) -> Values { return stored(c, reals(c, 0) + reals(c, 3), 6); });
  rows.add("com.microsoft.QLinearMul",
           [](Call &c) -> Values { return stored(c, reals(c, 0) * reals(c, 3), 6); });
  rows.add("com.microsoft.QLinearSigmoid",
           [](Call &c) -> Values { return stored(c, reals(c, 0).apply(Unary::Logistic), 3); });
  rows.add("com.microsoft.QLinearLeakyRelu", [](Call &c) -> Values {
    return stored(c, reals(c, 0).apply(Binary::Prelu, c.real("alpha", 0.01F)), 3);
  });
  rows.add("com.microsoft.QLinearSoftmax", [](Call &c) -> Values {
    return stored(c, softmax(c, reals(c, 0), c.integer("opset"), false), 3);
  });
  rows.add("com.microsoft.QLinearWhere", [](Call &c) -> Values {
    return stored(c, c[0].choose(reals(c, 1), reals(c, 4)), 7, 1);
  });
  rows.add("com.microsoft.QLinearConcat", [](Call &c) -> Values {
    Values parts{reals(c, 2)};
    for (size_t first = 5; first < c.node.operands.size(); first += 3)
      parts.push_back(reals(c, first));
    return stored(c, c.b.concat(parts, c.integer("axis")), 0, 2);
  });
  rows.add("com.microsoft.QLinearGlobalAveragePool",
           [](Call &c) { return lowerQLinearPool(c, true); });
  rows.add("com.microsoft.QLinearAveragePool", [](Call &c) { return lowerQLinearPool(c, false); });
  rows.add("com.microsoft.QGemm", lowerQGemm);
  rows.addWidened("com.microsoft.DynamicQuantizeMatMul", [](Call &c) -> Values {
    const auto [steps, scale, zero] = roundToOwnRange(c[0]);
    const Value product = multiplyMatrices(c.b, steps - zero, reals(c, 1, -1));
    return scaleAndShift({c.b, product}, scale, c.optional(4));
  });
  rows.add("com.microsoft.MatMulIntegerToFloat", [](Call &c) -> Values {
    const Value product = multiplyMatrices(c.b, centred(c, 0, 4, -2), centred(c, 1, 5, -1));
    return scaleAndShift({c.b, product}, c[2] * c[3], c.optional(6)).as(dtypeOf(c[2].value));
  });
  rows.add("com.microsoft.QAttention", [](Call &c) {
    const Value product = c.b.matmul(centred(c, 0, 6, -2), centred(c, 1, 7, -1));
    return attendPacked(c, scaleAndShift({c.b, product}, c[3] * c[4], c[2]), c.optional(5),
                        c.optional(8), {});
  });
  rows.addWidened("com.microsoft.MatMulNBits", lowerMatMulNBits);
  rows.add("com.microsoft.GatherBlockQuantized", lowerGatherBlockQuantized);
}

} // namespace

void addQuantizedOps(Operators &rows) {
  rows.add("QuantizeLinear com.microsoft.QuantizeLinear", lowerQuantize);
  rows.add("DequantizeLinear com.microsoft.DequantizeLinear", [](Call &c) -> Values {
    return c.b.cast(dequantizeLinear(c.b, c[0], gridOf(c), narrowBits(c)),
                    c.dtype("output_dtype", dtypeOf(c[1].value)));
  });
  rows.add("DynamicQuantizeLinear", [](Call &c) -> Values {
    const auto [steps, scale, zero] = roundToOwnRange(c[0]);
    return {steps.as(DType::U8), scale, zero.as(DType::U8)};
  });
  rows.add("MatMulInteger", [](Call &c) -> Values {
    return integerSums(c, centred(c, 0, 2, -2), centred(c, 1, 3, -1), dimOf(c[0], -1),
                       [&](Value x, Value y) { return multiplyMatrices(c.b, x, y); });
  });
  rows.add("ConvInteger", lowerConvInteger);
  rows.add("QLinearMatMul", [](Call &c) -> Values {
    return stored(c, multiplyMatrices(c.b, reals(c, 0, -2), reals(c, 3, -1)), 6);
  });
  rows.add("QLinearConv", [](Call &c) -> Values {
    return stored(c,
                  convolve(c.b, reals(c, 0), reals(c, 3, 0), biasOf(c, 8), windowOf(c),
                           c.integer("group", 1)),
                  6);
  });
  addContributedOps(rows);
}

} // namespace lathe::onnx
