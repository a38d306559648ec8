#include "Import/Detection.h"

#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/SignalOps.h"

namespace lathe::nn {
namespace {

constexpr auto kScales =
    std::to_array<llvm::StringLiteral>({"y_scale", "x_scale", "h_scale", "w_scale"});

} // namespace

Values detect(Builder &b, ValueRange inputs, mlir::DictionaryAttr options) {
  LATHE_REQUIRE(inputs.size() == 3 && !llvm::is_contained(inputs, Value()),
                "it takes boxes, scores and anchors");
  // LiteRT reads any kind of number as any other.
  auto number = [&](StringRef name, std::optional<double> fallback = {}) -> double {
    if (auto flag = options.getAs<mlir::BoolAttr>(name))
      return flag.getValue();
    if (auto integer = options.getAs<mlir::IntegerAttr>(name))
      return static_cast<double>(integer.getInt());
    if (auto real = options.getAs<mlir::FloatAttr>(name))
      return static_cast<float>(real.getValueAsDouble());
    LATHE_REQUIRE(fallback, "its attribute ", quote(name), " is missing or is no number");
    return *fallback;
  };
  auto count = [&](StringRef name, std::optional<double> fallback = {}) {
    const double value = number(name, fallback);
    LATHE_REQUIRE(value >= 0 && value <= INT32_MAX, "its attribute ", quote(name), " is ", value);
    return b.ops.getI64IntegerAttr(static_cast<int64_t>(value));
  };
  const auto scales = llvm::map_to_vector(
      kScales, [&](StringRef name) { return static_cast<float>(number(name)); });
  return b.makeSeveral<DetectOp>(
      4, inputs[0], inputs[1], inputs[2], count("num_classes"), count("max_detections"),
      count("max_classes_per_detection"),
      number("use_regular_nms", 0) != 0 ? count("detections_per_class", 100) : nullptr,
      b.ops.getF64FloatAttr(number("nms_score_threshold")),
      b.ops.getF64FloatAttr(number("nms_iou_threshold")), b.ops.getDenseF32ArrayAttr(scales));
}

mlir::DictionaryAttr detectionOptionsOf(Operation *detection) {
  auto op = cast<DetectOp>(detection);
  mlir::Builder make(op);
  mlir::NamedAttrList options;
  options.set("num_classes", op.getClassesAttr());
  options.set("max_detections", op.getLimitAttr());
  options.set("max_classes_per_detection", op.getClassesPerBoxAttr());
  options.set("use_regular_nms", make.getBoolAttr(op.getPerClass().has_value()));
  if (op.getPerClass())
    options.set("detections_per_class", op.getPerClassAttr());
  options.set("nms_score_threshold", op.getScoreThresholdAttr());
  options.set("nms_iou_threshold", op.getOverlapThresholdAttr());
  for (auto [name, scale] : llvm::zip(kScales, op.getScales()))
    options.set(name, make.getF32FloatAttr(scale));
  return options.getDictionary(op.getContext());
}

std::pair<Value, Value> suppressOnce(Builder &b, Value boxes, Value scores, Value limit,
                                     float overlap, Value lowestScore) {
  // The first of equal scores goes first, so ranks stand in for the scores.
  const Value count = b.dim(scores, 0);
  const Values sorted = b.makeSeveral<TopKOp>(2, b.cast(scores, DType::F32), count);
  const Expr ranks = Expr(b, count).as(DType::F32) - upTo(b, count, DType::F32);
  // A box that overlaps by exactly the threshold is kept.
  const Value above = b.scalar(DType::F32, std::max(std::nextafter(overlap, 1.0F), 1e-37F));
  const Value zero = b.scalar(DType::F32, 0);
  const Value eligible = (Expr(b, sorted[0]) > Expr(b, lowestScore)).choose(ranks, 0.0);
  const Values kept = b.makeSeveral<NonMaxSuppressionOp>(
      3, b.cast(boxes, DType::F32), reduceSegments(b, Reduction::Sum, eligible, sorted[1], count),
      limit, above, zero, zero);
  return {kept[0], kept[2]};
}

} // namespace lathe::nn
