// test/LiteRT/test_platforms.py runs each row of these tables on its platform.
#include "Target/LiteRT/Platforms.h"

#include "Dialect/NN/IR/Quantization.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::tfl {
namespace {

using enum DType;

struct Group {
  /// With spaces between.
  const char *builtins;
  Limits limits;
};

constexpr DTypeSet kAll = DTypeSet::all();
constexpr DTypeSet kAnyStorage{I8, U8, I16};

// clang-format off
constexpr auto kMicro = std::to_array<Group>({
  {"ceil cos cumsum exp floor log neg round sin sqrt square", {{F32}, {}, 6}},
  {"elu hard_swish log_softmax", {{F32}, {I8}, 6}},
  {"abs fully_connected leaky_relu logistic relu relu6 rsqrt softmax tanh", {{F32}, {I8, I16}, 6}},
  {"floor_div floor_mod l2_pool_2d", {{F32}, {}, 4}},
  {"batch_to_space_nd depth_to_space l2_normalization prelu reduce_max reduce_min resize_bilinear "
   "space_to_batch_nd space_to_depth", {{F32}, {I8}, 4}},
  {"average_pool_2d conv_2d depthwise_conv_2d max_pool_2d mean resize_nearest_neighbor sum "
   "transpose_conv", {{F32}, {I8, I16}, 4}},
  {"add_n", {{F32}, {}, 5}},
  {"arg_max arg_min embedding_lookup gather gather_nd mirror_pad", {{F32, I8}, {I8}, 5}},
  {"batch_matmul", {{F32}, {I8, I16}, 5}},
  {"expand_dims select_v2 transpose", {{F32, I8, I16}, {I8, I16}, 5}},
  {"add mul sub", {{F32, I32}, {I8, I16}, 5}},
  {"div squared_difference", {{F32, I32}, {I8}, 4}},
  {"dynamic_update_slice pad padv2 split split_v unpack", {{F32, I8, I16, I32}, {I8, I16}, 5}},
  {"fill", {{F32, I8, I32}, {I8}, 5}},
  {"slice", {{F32, I8, I16, I32, Bool}, {I8, I16}, 5}},
  {"strided_slice", {{F32, I8, I16, I32, Bool}, {I8, I16}, 4}},
  {"maximum minimum", {{F32, I8, I16, I32, I64}, {I8, I16}, 4}},
  {"pack", {{F32, I8, I16, I32, I64}, {I8, I16}, 6}},
  {"concatenation", {{F32, I8, I16, I32, I64, Bool}, {I8, I16}, 6}},
  {"greater greater_equal less less_equal", {{F32, I32, I64}, {I8}, 4}},
  {"equal not_equal", {{F32, I32, I64, Bool}, {I8}, 4}},
  {"logical_and logical_not logical_or reduce_all", {{Bool}, {}, 4}},
  {"cast", {{F32, I8, I16, I32, Bool}, {}, 6}},
  {"broadcast_to reverse_v2", {{F32, I8, U8, I16, I32, I64, Bool}, kAnyStorage, 5}},
  {"zeros_like", {{F32, I32, I64}, {}, 6}},
  {"quantize", {{F32}, kAnyStorage, 6}},
  {"dequantize", {{}, kAnyStorage, 6}},
  {"svdf unidirectional_sequence_lstm", {{F32}, {I8, I16}, 3}},
  {"assign_variable broadcast_args call_once if read_variable reshape shape squeeze var_handle while",
   {kAll, kAnyStorage, 6}},
});

/// The GPU computes quantized operators in floats, so it takes bytes wherever LiteRT has them.
constexpr auto kGpu = std::to_array<Group>({
  {"abs add concatenation div dynamic_update_slice equal floor_div floor_mod gather greater "
   "greater_equal less less_equal maximum minimum mul neg not_equal pack reduce_max reduce_min "
   "reduce_prod reshape reverse_v2 select select_v2 sign slice strided_slice sub sum arg_max",
   {{F32, I32, Bool}, {I8, U8}, 4}},
  {"add_n atan2 average_pool_2d batch_matmul ceil conv_2d cos cumsum depth_to_space "
   "depthwise_conv_2d elu exp floor fully_connected gelu hard_swish leaky_relu log logistic "
   "max_pool_2d mean pow relu relu6 relu_n1_to_1 resize_bilinear resize_nearest_neighbor round rsqrt "
   "sin softmax space_to_depth split split_v sqrt square squared_difference tanh topk_v2 "
   "transpose_conv unpack", {{F32}, {I8, U8}, 4}},
  {"tile", {{F32, I32}, {I8, U8}, 4}},
  {"prelu", {{F32}, {I8, U8}, 4, 2}},
  {"transpose", {{F32, I32, Bool}, {I8, U8}, 4, 2}},
  {"mirror_pad pad padv2", {{F32}, {I8, U8}, 4, 3}},
  {"embedding_lookup", {{F32}, {}, 2}},
  {"logical_and logical_not logical_or reduce_all reduce_any", {{Bool}, {}, 4}},
  {"right_shift", {{I32}, {}, 4}},
  {"cast", {{F32, I32, Bool}, {}, 4}},
  {"densify dequantize quantize", {{F32, F16}, {I8, U8}, 4}},
});

constexpr auto kXnnpack = std::to_array<Group>({
  {"abs average_pool_2d batch_matmul ceil cos div exp floor gelu hard_swish log maximum minimum neg "
   "prelu relu relu6 relu_n1_to_1 round rsqrt sin softmax sqrt square squared_difference",
   {{F32}, {}, 6}},
  {"add concatenation conv_2d depth_to_space depthwise_conv_2d fully_connected leaky_relu logistic "
   "max_pool_2d mean mul pad reduce_max reduce_min reshape resize_bilinear slice space_to_depth split "
   "strided_slice sub sum tanh transpose transpose_conv", {{F32}, {I8, U8}, 6}},
  {"elu quantize", {{F32}, {I8}, 6}},
  {"dequantize", {{}, {I8, U8}, 6}},
});
// clang-format on

ArrayRef<Group> tableOf(Platform platform) {
  if (platform == Platform::Micro)
    return kMicro;
  return platform == Platform::Gpu ? ArrayRef<Group>(kGpu) : ArrayRef<Group>(kXnnpack);
}

DTypeSet common(DTypeSet first, DTypeSet second) {
  DTypeSet both;
  for (size_t i = 0; i <= static_cast<size_t>(Variant); ++i)
    if (const auto dtype = static_cast<DType>(i); first.has(dtype) && second.has(dtype))
      both = both | DTypeSet{dtype};
  return both;
}

/// Micro has no kernel that mixes floats with quantized numbers, or that expands weights.
std::string obstacleOnMicro(StringRef builtin, ArrayRef<Value> operands, ValueRange results) {
  const Value first = operands[0];
  if (builtin == "dequantize") {
    const kernels::Quantization numbers = nn::quantizationOf(first.getType());
    return numbers.scales.size() > 1 || numbers.high < 16 ? "takes only one scale, and whole bytes"
                                                          : "";
  }
  if (builtin == "quantize") {
    const bool hasUnsigned = nn::dtypeOf(first) == U8 || nn::dtypeOf(results[0]) == U8;
    return hasUnsigned && nn::dtypeOf(first) != I8 && nn::dtypeOf(results[0]) != I8
               ? "converts uint8 only to and from int8"
               : "";
  }
  if (builtin == "embedding_lookup" || builtin == "if" || builtin == "while")
    return "";
  if (builtin.starts_with("gather") && nn::dtypeOf(operands[1]) != I32)
    return "takes only int32 indices";
  if (builtin.starts_with("arg_") && nn::dtypeOf(results[0]) != I32)
    return "gives only int32 indices";
  const bool hasFloats =
      llvm::any_of(operands, [](Value x) { return x && nn::findDType(x.getType()) == F32; });
  return hasFloats && llvm::any_of(operands, [](Value x) { return nn::isQuantized(x); })
             ? "does not take floats beside quantized weights"
             : "";
}

} // namespace

StringRef nameOf(Platform platform) {
  constexpr auto kNames = std::to_array<llvm::StringLiteral>(
      {"LiteRT", "TensorFlow Lite Micro", "the GPU delegate", "XNNPACK"});
  return kNames[static_cast<size_t>(platform)];
}

std::optional<Limits> limitsOf(const Operator &row, Platform platform) {
  Limits own{row.dtypes, {}, row.maxRank};
  for (const DType storage : {I8, U8, I16})
    if (quantizedVersion(row, storage) > 0 || row.name == "embedding_lookup" ||
        row.name == "svdf" || row.name.ends_with("lstm") || row.dtypes.has(Resource))
      own.quantized = own.quantized | DTypeSet{storage};
  if (platform == Platform::LiteRt)
    return own;
  for (const auto &[builtins, limits] : tableOf(platform))
    if (llvm::is_contained(llvm::split(builtins, ' '), row.name))
      return Limits{platform == Platform::Micro ? limits.dtypes : common(limits.dtypes, own.dtypes),
                    common(limits.quantized, own.quantized), std::min(limits.maxRank, own.maxRank),
                    limits.minRank};
  return std::nullopt;
}

std::string obstacleByType(const Operator &row, ArrayRef<Value> operands, ValueRange results,
                           Platform platform) {
  const std::optional<Limits> limits = limitsOf(row, platform);
  if (!limits)
    return "has no kernel";
  const Value data = row.dataOperand < operands.size() ? operands[row.dataOperand] : Value();
  if (!data || !nn::findDType(data.getType()) || results.empty())
    return "";
  for (const Value value : {data, row.name == "cast" ? results[0] : data})
    if (!(nn::isQuantized(value) ? limits->quantized : limits->dtypes).has(nn::dtypeOf(value)))
      return cat("does not take ", nn::isQuantized(value) ? "quantized " : "", nn::dtypeOf(value));
  for (const Value value : {data, results[0]})
    if (nn::hasRank(value) && nn::rankOf(value) > limits->maxRank)
      return cat("takes rank ", limits->maxRank, " at most");
  if (nn::hasRank(data) && nn::rankOf(data) < limits->minRank)
    return cat("takes rank ", limits->minRank, " at least");
  return platform == Platform::Micro ? obstacleOnMicro(row.name, operands, results) : "";
}

} // namespace lathe::tfl
