// A runtime finds a kernel by opcode and version, so the version is what keeps an old runtime from
// running an op that it would get wrong.
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

/// The versions that first took quantized uint8, int8 and int16; 0 if none does.
struct QuantizedRow {
  const char *builtins;
  int uint8, int8, int16;
};

// clang-format off
constexpr auto kQuantizedRows = std::to_array<QuantizedRow>({
  {"reshape expand_dims squeeze shape select_v2", 1, 1, 1},
  {"hard_swish prelu relu_n1_to_1 relu_0_to_1 div", 1, 1, 0},
  {"gather_nd", 1, 1, 3},
  {"elu", 0, 1, 0},
  {"tile", 1, 3, 0},
  {"reverse_v2", 1, 3, 1},
  {"fill", 0, 3, 3},
  {"dynamic_update_slice", 0, 1, 4},
  {"quantize leaky_relu", 1, 1, 2},
  {"add sub concatenation average_pool_2d max_pool_2d softmax logistic tanh relu6 mean "
   "reduce_max reduce_min pad padv2 mirror_pad pack dequantize topk_v2", 1, 2, 3},
  {"mul maximum minimum gather slice split transpose resize_bilinear resize_nearest_neighbor "
   "space_to_batch_nd batch_to_space_nd", 1, 2, 4},
  {"log_softmax arg_max arg_min equal not_equal less less_equal greater greater_equal "
   "space_to_depth depth_to_space", 1, 2, 0},
  {"split_v strided_slice transpose_conv sum", 1, 2, 2},
  {"relu unpack broadcast_to", 2, 2, 3},
  {"gelu", 2, 2, 0},
  {"abs rsqrt batch_matmul", 0, 2, 3},
  {"exp log sqrt", 0, 2, 2},
  {"squared_difference", 0, 2, 0},
  {"conv_2d", 1, 3, 4},
  {"depthwise_conv_2d", 1, 3, 5},
  {"fully_connected", 1, 4, 7},
});

/// The versions for the weights of a product, and for a float input to it.
struct WeightsRow {
  const char *builtin;
  int hybrid, hybridPerAxis, asymmetric, int4, biasType;
};

constexpr auto kWeightsRows = std::to_array<WeightsRow>({
  {"conv_2d", 2, 5, 1, 7, 8},
  {"depthwise_conv_2d", 4, 6, 1, 7, 1},
  {"fully_connected", 3, 12, 9, 10, 11},
  {"batch_matmul", 1, 1, 4, 1, 1},
  {"transpose_conv", 1, 1, 1, 1, 5},
});
// clang-format on

int64_t optionOf(Operation *op, StringRef key, int64_t fallback = 0) {
  auto value = op->getAttrOfType<mlir::IntegerAttr>(key);
  return value ? value.getInt() : fallback;
}

bool isNarrow(const kernels::Quantization &quantization) { return quantization.high < 16; }

int versionForQuantized(const Operator &row, Operation *op) {
  const bool quantizes = row.name == "quantize";
  const Value data = quantizes ? op->getResult(0) : op->getOperand(row.dataOperand);
  int version = 1;
  auto need = [&](bool condition, int first) {
    version = std::max(version, condition ? first : 1);
  };
  if (nn::isQuantized(data)) {
    const kernels::Quantization numbers = nn::quantizationOf(data.getType());
    need(true, quantizedVersion(row, numbers.storage));
    need(row.name == "sub" && numbers.storage == DType::I16, 5);
    need(row.name == "gather" && isNarrow(numbers), 7);
    need(quantizes && numbers.scales.size() > 1, 3);
    need(row.name == "dequantize" && numbers.scales.size() > 1, 5);
    need(row.name == "dequantize" && isNarrow(numbers), 6);
  }
  for (const WeightsRow &product : kWeightsRows) {
    if (row.name != product.builtin || !nn::isQuantized(op->getOperand(1)))
      continue;
    const kernels::Quantization weights = nn::quantizationOf(op->getOperand(1).getType());
    need(!nn::isQuantized(data),
         weights.scales.size() > 1 ? product.hybridPerAxis : product.hybrid);
    need(optionOf(op, "asymmetric_quantize_inputs") != 0, product.asymmetric);
    need(isNarrow(weights), product.int4);
    need(optionOf(op, "quantized_bias_type") != 0, product.biasType);
  }
  return version;
}

int versionFor(const Operator &row, DType dtype) {
  for (const auto &[known, version] : row.versions)
    if (known == dtype)
      return version;
  return 1;
}

/// The version that an op's options or its other operands ask for.
int versionForForm(StringRef name, Operation *op) {
  auto option = [&](StringRef key, int64_t fallback = 0) { return optionOf(op, key, fallback); };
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
  if (name == "unidirectional_sequence_lstm" && nn::dtypeOf(op->getOperand(0)) == DType::I16)
    return 5;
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

int quantizedVersion(const Operator &row, DType storage) {
  for (const QuantizedRow &known : kQuantizedRows) {
    if (!llvm::is_contained(llvm::split(known.builtins, ' '), row.name))
      continue;
    if (storage == DType::I16)
      return known.int16;
    if (sizeOf(storage) == 1)
      return storage == DType::U8 ? known.uint8 : known.int8;
  }
  return 0;
}

int versionOf(Operation *op) {
  const Operator &row = *findOperator(op);
  int version = versionForForm(row.name, op);
  if (row.dataOperand < op->getNumOperands())
    version = std::max({version, versionFor(row, nn::dtypeOf(op->getOperand(row.dataOperand))),
                        versionForQuantized(row, op)});
  if (row.name == "cast")
    version = std::max(version, versionFor(row, nn::dtypeOf(op->getResult(0))));
  if (op->getNumResults() > 0 && nn::hasRank(op->getResult(0)) && nn::rankOf(op->getResult(0)) > 4)
    version = std::max(version, row.highRankVersion);
  return version;
}

int writtenVersionOf(Operation *op) {
  if (auto stated = op->getAttrOfType<mlir::IntegerAttr>(kVersion))
    return static_cast<int>(stated.getInt());
  return findOperator(op) ? versionOf(op) : 1;
}

} // namespace lathe::tfl
