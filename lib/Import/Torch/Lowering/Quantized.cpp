// PT2E's quantize and dequantize ops, and fake quantization.
#include "Import/Layers/Rounding.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

LinearGrid gridOf(Call &c) {
  const bool isPlural = c.has("scales");
  const StringRef zero = isPlural ? "zero_points" : "zero_point";
  const int64_t block = c.integer("group_size", 0);
  return {c.operand(isPlural ? "scales" : "scale", DType::F32), c.optional(zero),
          block > 0 ? rankOf(c.self()) - 1 : c.integer("axis", 0), block};
}

Value quantize(Call &c, DType to) {
  return quantizeLinear(c.b, c.self(), gridOf(c), to, c.real("quant_min"), c.real("quant_max"));
}

Values lowerDequantize(Call &c) {
  c.ignore({"out_dtype", "output_dtype"});
  const double span = c.real("quant_max") - c.real("quant_min");
  return dequantizeLinear(c.b, c.self(), gridOf(c), span < 16 && c.real("quant_min") == -8 ? 4 : 0);
}

/// From the range of all the values, with 0 in it.
Values lowerChooseParameters(Call &c) {
  const Expr x(c.b, flatten(c.b, c.self().as(DType::F32)));
  const Expr low = min(x.with(c.b.reduce(Reduction::Min, x, 0, true)), 0.0);
  const Expr high = max(x.with(c.b.reduce(Reduction::Max, x, 0, true)), 0.0);
  const double first = c.real("quant_min");
  const double last = c.real("quant_max");
  const Expr scale = max((high - low) / (last - first), c.real("eps"));
  return {scale, clamp(first - (low / scale).apply(Unary::Round), first, last)};
}

} // namespace

void addQuantizedOps(Operators &rows) {
  for (const StringRef kind : {"per_tensor", "per_channel", "per_channel_group", "per_token"}) {
    rows.add(cat("quantized_decomposed::quantize_", kind),
             [](Call &c) -> Values { return quantize(c, c.declared().dtype); });
    rows.add(cat("quantized_decomposed::dequantize_", kind), lowerDequantize);
  }
  rows.add("quantized_decomposed::choose_qparams", lowerChooseParameters);
  rows.add(
      "fake_quantize_per_tensor_affine fake_quantize_per_channel_affine",
      [](Call &c) -> Values { return dequantizeLinear(c.b, quantize(c, DType::F32), gridOf(c)); });
}

} // namespace lathe::torch
