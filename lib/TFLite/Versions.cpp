// A runtime finds a kernel by opcode and version, so the version is what keeps an old runtime from
// running an op that it would get wrong.
#include "TFLite/Operators.h"

namespace lathe::tfl {
namespace {

int versionFor(const Operator &row, DType dtype) {
  for (const auto &[known, version] : row.versions)
    if (known == dtype)
      return version;
  return 1;
}

/// The version that an op's options or its other operands ask for.
int versionForForm(StringRef name, Operation *op) {
  auto option = [&](StringRef key, int64_t fallback = 0) {
    auto value = op->getAttrOfType<mlir::IntegerAttr>(key);
    return value ? value.getInt() : fallback;
  };
  if (name == "conv_2d" && nn::dimOf(op->getOperand(0), -1) != nn::dimOf(op->getOperand(1), -1))
    return 6;
  if (name == "depthwise_conv_2d" &&
      option("dilation_w_factor", 1) * option("dilation_h_factor", 1) != 1)
    return 2;
  if (name == "fully_connected" && option("keep_num_dims"))
    return 5;
  if (name == "transpose_conv" && option("fused_activation_function"))
    return 4;
  if (name == "transpose_conv" && op->getNumOperands() == 4)
    return 3;
  if (name == "gather" && option("batch_dims"))
    return 5;
  if (name == "transpose" && nn::rankOf(op->getOperand(0)) == 6)
    return 6;
  if (name.starts_with("resize_") &&
      (option("half_pixel_centers") || (name != "resize_bilinear" && option("align_corners"))))
    return 3;
  if (name.ends_with("_nd") && name.contains("space") && nn::rankOf(op->getOperand(0)) != 4)
    return 3;
  return 1;
}

} // namespace

int versionOf(Operation *op) {
  const Operator &row = *findOperator(op);
  int version = versionForForm(row.name, op);
  if (row.dataOperand < op->getNumOperands())
    version = std::max(version, versionFor(row, nn::dtypeOf(op->getOperand(row.dataOperand))));
  if (row.name == "cast")
    version = std::max(version, versionFor(row, nn::dtypeOf(op->getResult(0))));
  if (op->getNumResults() > 0 && nn::hasRank(op->getResult(0)) && nn::rankOf(op->getResult(0)) > 4)
    version = std::max(version, row.highRankVersion);
  return version;
}

} // namespace lathe::tfl
