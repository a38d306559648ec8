#include "TFLite/Platforms.h"

#include "NN/IR/Constants.h"
#include "NN/IR/Quantization.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::tfl {
namespace {

using enum DType;

struct Group {
  /// With spaces between.
  const char *builtins;
  DTypeSet dtypes;
  int64_t maxRank;
};

constexpr DTypeSet kAll = DTypeSet::all();

// clang-format off
constexpr auto kMicro = std::to_array<Group>({
  {"abs ceil cos cumsum elu exp floor fully_connected hard_swish l2_normalization leaky_relu log "
   "log_softmax logistic neg relu relu6 round rsqrt sin softmax sqrt square tanh", {F32}, 6},
  {"average_pool_2d batch_to_space_nd conv_2d depth_to_space depthwise_conv_2d floor_div floor_mod "
   "l2_pool_2d max_pool_2d mean prelu reduce_max reduce_min resize_bilinear resize_nearest_neighbor "
   "space_to_batch_nd space_to_depth sum transpose_conv", {F32}, 4},
  {"add_n arg_max arg_min batch_matmul gather gather_nd mirror_pad reverse_v2 select_v2 transpose unpack",
   {F32}, 5},
  {"add mul div dynamic_update_slice pad padv2 squared_difference", {F32, I32}, 4},
  {"sub", {F32}, 5},
  {"fill slice split split_v", {F32, I32}, 5},
  {"maximum minimum greater greater_equal less less_equal pack", {F32, I32, I64}, 4},
  {"equal not_equal concatenation", {F32, I32, I64, Bool}, 4},
  {"strided_slice", {F32, I32, Bool}, 4},
  {"logical_and logical_not logical_or reduce_all", {Bool}, 4},
  {"cast", {F32, I8, I16, I32, Bool}, 6},
  {"broadcast_to", {F32, I8, I16, I32, Bool}, 5},
  {"assign_variable broadcast_args call_once dequantize embedding_lookup if quantize read_variable "
   "reshape shape svdf unidirectional_sequence_lstm var_handle while zeros_like", kAll, 6},
});

constexpr auto kGpu = std::to_array<Group>({
  {"abs add add_n average_pool_2d batch_matmul concatenation conv_2d cos cumsum depth_to_space "
   "depthwise_conv_2d div elu equal exp floor floor_div floor_mod fully_connected gather gelu greater "
   "greater_equal hard_swish leaky_relu less less_equal log logistic max_pool_2d maximum mean minimum "
   "mirror_pad mul neg not_equal pack pad padv2 pow prelu reduce_max reduce_min reduce_prod relu relu6 "
   "relu_n1_to_1 reshape resize_bilinear resize_nearest_neighbor rsqrt select_v2 sign sin slice "
   "softmax space_to_depth split split_v sqrt square squared_difference strided_slice sub sum tanh tile "
   "transpose transpose_conv unpack", {F32}, 4},
  {"cast", {F32, I32, Bool}, 4},
  {"densify dequantize quantize", kAll, 4},
});
// clang-format on

/// Why the platform does not run `op`; empty if it does.
std::string obstacleTo(Operation *op, Platform platform) {
  const Operator *row = findOperator(op);
  const std::optional<Limits> limits = row ? limitsOf(*row, platform) : std::nullopt;
  if (!limits)
    return "it has no kernel for it";
  for (const Type type : op->getResultTypes()) {
    if (nn::findDType(type) && !nn::specOf(type).isStatic())
      return "it needs fixed sizes; give them with --input-shape";
    if (nn::findDType(type) && elementCount(nn::specOf(type).dims()) == 0)
      return "it does not take empty tensors";
  }
  if (row->dataOperand >= op->getNumOperands() || !nn::hasRank(op->getOperand(row->dataOperand)))
    return "";
  const Value data = op->getOperand(row->dataOperand);
  // On Micro the legalizer has seen to dtypes and ranks.
  if (platform == Platform::Micro)
    return "";
  if (!nn::isQuantized(data) && !limits->dtypes.has(nn::dtypeOf(data)))
    return cat("it does not take ", nn::dtypeOf(data));
  const bool isTooDeep =
      nn::rankOf(data) > limits->maxRank || nn::rankOf(op->getResult(0)) > limits->maxRank;
  return isTooDeep ? cat("it takes rank ", limits->maxRank, " at most") : "";
}

} // namespace

StringRef nameOf(Platform platform) {
  if (platform == Platform::LiteRt)
    return "LiteRT";
  return platform == Platform::Micro ? "TensorFlow Lite Micro" : "the GPU delegate";
}

std::optional<Limits> limitsOf(const Operator &row, Platform platform) {
  if (platform == Platform::LiteRt)
    return Limits{row.dtypes, row.maxRank};
  for (const Group &group :
       platform == Platform::Micro ? ArrayRef<Group>(kMicro) : ArrayRef<Group>(kGpu))
    if (llvm::is_contained(llvm::split(group.builtins, ' '), row.name))
      return Limits{group.dtypes, std::min(group.maxRank, row.maxRank)};
  return std::nullopt;
}

std::vector<nn::Blocker> operatorsOutside(Platform platform, ModuleOp module) {
  std::vector<nn::Blocker> found;
  module.walk([&](Operation *op) {
    StringRef name = op->getName().getStringRef();
    // Whoever asked for a custom op brings its kernel.
    const bool isCustom = name.consume_front(kCustom);
    if (platform == Platform::LiteRt ||
        (isCustom ? platform == Platform::Micro : !findOperator(op)))
      return;
    if (const std::string obstacle = obstacleTo(op, platform); !obstacle.empty())
      found.push_back(
          {nn::layerOf(op).str(),
           cat(nameOf(platform), " does not run ",
               isCustom ? name.str() : op->getName().stripDialect().upper(), ": ", obstacle)});
  });
  return found;
}

} // namespace lathe::tfl
