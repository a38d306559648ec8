#include "Target/StableHLO/Export/Emitter.h"

#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::hlo {

HloValues Emitter::fresh(ArrayRef<HloType> forms) {
  return llvm::map_to_vector<2>(forms,
                                [&](const HloType &form) { return HloValue{form, serial++}; });
}

void Emitter::fill(Block &inner, const Region &region) {
  const llvm::SaveAndRestore outer(block, &inner);
  const llvm::SaveAndRestore outerLayer(layer);
  inner.arguments = fresh(region.arguments);
  op("return", region.build(inner.arguments), {});
}

HloValues Emitter::op(StringRef name, ArrayRef<HloValue> operands, ArrayRef<HloType> results,
                      HloAttributes settings, ArrayRef<Region> regions) {
  Op made{name, HloValues(operands), fresh(results), std::move(settings), {}, layer, {}, context};
  for (const Region &region : regions)
    fill(made.regions.emplace_back(), region);
  return block->ops.emplace_back(std::move(made)).results;
}

HloValue Emitter::compare(StringRef direction, const HloValue &a, const HloValue &b, bool totally) {
  return one("compare", {a, b}, {DType::Bool, a.dims()},
             {HloAttribute::word("comparison_direction", AttributeCode::Direction, direction),
              HloAttribute::word("compare_type", AttributeCode::ComparisonType,
                                 totally ? "TOTALORDER" : "NOTYPE")});
}

Emitter::Region Emitter::combiner(StringRef name, DType dtype) {
  return {HloTypes(2, {dtype, {}}),
          [this, name](const HloValues &pair) { return HloValues{apply(name, pair)}; }};
}

HloValue Emitter::constant(const HloType &form, std::function<Tensor()> value) {
  // Releases disagree on how bools are packed.
  if (form.spec.dtype == DType::Bool && elementCount(form.dims()) > 1)
    return one("convert",
               constant({DType::U8, form.dims()}, [value] { return value().cast(DType::U8); }),
               form);
  HloValue made = one("constant", {}, form);
  block->ops.back().value = std::move(value);
  return made;
}

HloValue Emitter::constant(const Tensor &tensor) {
  return constant(tensor.spec(), [tensor] { return tensor; });
}

HloValue Emitter::size(const HloValue &x, int64_t axis) {
  if (x.spec.dim(axis) != kDynamic)
    return ints(x.spec.dim(axis));
  return reshape(one("get_dimension_size", x, {DType::I32, {}},
                     {HloAttribute::integer("dimension", resolveAxis(axis, x.rank()))}),
                 1);
}

HloValues Emitter::sizes(const HloValue &x) {
  return llvm::map_to_vector<2>(iota(0, x.rank()), [&](int64_t axis) { return size(x, axis); });
}

HloValues Emitter::elements(const HloValue &tensor) {
  const HloValue flat = reshape(tensor, elementCount(tensor.dims()));
  return llvm::map_to_vector<2>(iota(0, flat.dims()[0]),
                                [&](int64_t i) { return slice(flat, i, 1); });
}

HloValue Emitter::vector(const HloValues &parts) {
  if (parts.size() < 2)
    return parts.empty() ? ints({}) : parts[0];
  return one("concatenate", parts, parts[0].with(std::ssize(parts)),
             {HloAttribute::integer("dimension", 0)});
}

HloValue Emitter::broadcast(const HloValue &x, Dims shape, Sizes sizes) {
  if (x.spec.isStatic() && x.dims() == shape)
    return x;
  const int64_t added = std::ssize(shape) - x.rank();
  HloType result = x.with(shape);
  if (auto q = dyn_cast_or_null<mlir::quant::UniformQuantizedPerAxisType>(x.quantized))
    result.quantized = mlir::quant::UniformQuantizedPerAxisType::get(
        q.getFlags(), q.getStorageType(), q.getExpressedType(), q.getScales(), q.getZeroPoints(),
        static_cast<int32_t>(q.getQuantizedDimension() + added), q.getStorageTypeMin(),
        q.getStorageTypeMax());
  const HloAttribute axes =
      HloAttribute::integers("broadcast_dimensions", iota(added, std::ssize(shape)));
  if (x.spec.isStatic() && isStatic(shape))
    return one("broadcast_in_dim", x, result, {axes});
  return one("dynamic_broadcast_in_dim", {x, isStatic(shape) ? ints(shape) : vector(sizes())},
             result,
             {axes, HloAttribute::integers("known_expanding_dimensions", {}),
              HloAttribute::integers("known_nonexpanding_dimensions", {})});
}

HloValue Emitter::filled(const HloValue &like, double value) {
  return broadcast(scalar(like.spec.dtype, value), like.dims(), [&] { return sizes(like); });
}

HloValue Emitter::reshape(const HloValue &x, Dims shape, Sizes sizes) {
  if (!isStatic(shape))
    return one("dynamic_reshape", {x, vector(sizes())}, x.with(shape));
  return x.dims() == shape ? x : one("reshape", x, x.with(shape));
}

HloValue Emitter::positions(const HloValue &like, int64_t axis, DType dtype) {
  const bool isFixed = like.spec.isStatic();
  return one(isFixed ? "iota" : "dynamic_iota",
             isFixed ? HloValues() : HloValues{vector(sizes(like))}, {dtype, like.dims()},
             {HloAttribute::integer("iota_dimension", axis)});
}

HloValue Emitter::slice(const HloValue &x, Dims starts, Dims shape, Dims steps) {
  const Shape strides = steps.empty() ? Shape(shape.size(), 1) : Shape(steps);
  Shape limits;
  for (auto [start, size, stride] : llvm::zip(starts, shape, strides))
    limits.push_back(start + std::max<int64_t>(0, (size - 1) * stride + 1));
  return one("slice", x, x.with(shape),
             {HloAttribute::integers("start_indices", starts),
              HloAttribute::integers("limit_indices", limits),
              HloAttribute::integers("strides", strides)});
}

HloValue Emitter::slice(const HloValue &x, const HloValue &starts, const HloValue &limits,
                        Dims steps, Dims shape) {
  return one("real_dynamic_slice",
             {x, starts, limits, ints(steps.empty() ? Dims(Shape(shape.size(), 1)) : steps)},
             x.with(shape));
}

} // namespace lathe::hlo
