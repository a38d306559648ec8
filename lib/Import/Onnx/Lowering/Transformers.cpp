// What ONNX Runtime's optimizer fuses in a transformer, but for attention.
#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

/// (x, skip, scale, shift, bias), without the shift if it is simplified.
template <bool IsSimplified>
Values lowerSkipNorm(Call &c) {
  const Expr sum = scaleAndShift(c[0], {}, c.optional(IsSimplified ? 3 : 4)) + c[1];
  const double epsilon = c.real("epsilon", 1e-12F);
  LATHE_REQUIRE(!c.wants(1) && !c.wants(2), "its statistics are not supported as outputs");
  const Expr normalized = IsSimplified
                              ? scaleAndShift(rmsNormalize(sum, -1, epsilon), c[2], {})
                              : scaleAndShift(normalize(sum, -1, epsilon), c[2], c.optional(3));
  return {normalized, Value(), Value(), sum};
}

/// (ids, segments, three tables, scale, shift, mask, positions)
Values lowerEmbedNorm(Call &c) {
  Builder &b = c.b;
  auto rows = [&](size_t table, Value ids) { return Expr(b, widened(b, b.gather(c[table], ids))); };
  Expr sum = rows(2, c[0]) + rows(3, c.optional(8) ? c[8] : upTo(b, b.dim(c[0], 1)));
  if (c.optional(4) && c.optional(1))
    sum = sum + rows(4, c[1]);
  c.has("mask_index_type");
  const DType dtype = dtypeOf(c[2].value);
  return {scaleAndShift(normalize(sum, -1, c.real("epsilon", 1e-12F)), c[5], c[6]).as(dtype),
          c.optional(7) ? equal(c[7], 1).as(DType::I32).sum(1).value
                        : b.fill(b.dims(c[0], 0), DType::I32, 0),
          sum.as(dtype)};
}

Values lowerFusedMatMul(Call &c) {
  auto operand = [&](size_t i, StringRef side) {
    const bool movesBatch = c.flag(i == 0 ? "transBatchA" : "transBatchB");
    const Value x = movesBatch ? c.b.moveAxis(c[i], 0, -2) : c[i].value;
    return c.flag(side) && rankOf(x) > 1 ? c.b.moveAxis(x, -1, -2) : x;
  };
  return c.b.mul(multiplyMatrices(c.b, operand(0, "transA"), operand(1, "transB")),
                 c.real("alpha", 1));
}

Values lowerFusedGemm(Call &c) {
  StringRef next = "activation_alpha";
  return activate(gemm(c, c[0], c[1], c.optional(2)), c.text("activation"), [&](double usual) {
    return c.real(std::exchange(next, "activation_beta"), usual);
  });
}

} // namespace

void addTransformerOps(Operators &rows) {
  rows.addWidened("com.microsoft.SkipLayerNormalization", lowerSkipNorm<false>);
  rows.addWidened("com.microsoft.SkipSimplifiedLayerNormalization", lowerSkipNorm<true>);
  rows.add("com.microsoft.EmbedLayerNormalization", lowerEmbedNorm);
  rows.addWidened("com.microsoft.BiasGelu",
                  [](Call &c) -> Values { return (c[0] + c[1]).apply(Unary::Gelu); });
  rows.addWidened("com.microsoft.FastGelu", [](Call &c) -> Values {
    return scaleAndShift(c[0], {}, c.optional(1)).apply(Unary::GeluTanh);
  });
  rows.addWidened("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul", lowerFusedMatMul);
  rows.addWidened("com.microsoft.FusedGemm", lowerFusedGemm);
}

} // namespace lathe::onnx
