#include "Target/LiteRT/Operators.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(lathe::tfl::TFLDialect)

namespace lathe::tfl {
namespace {

struct Row {
  const char *name;
  int code;
  /// "dtype" or "dtype:version", with spaces between; "any" for every dtype.
  const char *dtypes;
  int maxRank;
  int highRankVersion;
  int optionsType = 0;
  /// "name", "name:type" or "name=default", in the table's order. The type is int unless given.
  const char *options = "";
  unsigned dataOperand = 0;
};

constexpr int kAny = kMaxRank;
constexpr const char *kFloat = "float32";
constexpr const char *kNumbers = "float32 int32 int64";
constexpr const char *kActivation = "fused_activation_function:byte";
constexpr const char *kScaledActivation = "fused_activation_function:byte pot_scale_int16:byte=1";
constexpr const char *kPool =
    "padding:byte stride_w stride_h filter_width filter_height fused_activation_function:byte";
constexpr const char *kKeepDims = "keep_dims:byte";
constexpr const char *kSeeds = "seed:long seed2:long";
constexpr const char *kPadded = "float32 int32 int64 uint8 int8:2 int16:3";
constexpr const char *kBlocks = "float32 int32 int64 uint8 int8:2";
constexpr const char *kSegmented = "float32 int32";
constexpr const char *kConv3d =
    "padding:byte stride_d stride_w stride_h fused_activation_function:byte "
    "dilation_d_factor=1 dilation_w_factor=1 dilation_h_factor=1";
constexpr const char *kSearched = "float32 int32 uint8 int8:2 bool:3";

// clang-format off
constexpr auto kRows = std::to_array<Row>({
  {"abs", 101, "float32 int32:5", kAny, 0},
  {"add", 0, "float32 int32 int64:4", 6, 0, 11, kScaledActivation},
  {"add_n", 106, "float32 int32", kAny, 0},
  {"arg_max", 56, kSearched, kAny, 0, 40, "output_type:byte"},
  {"arg_min", 79, kSearched, kAny, 0, 57, "output_type:byte"},
  {"assign_variable", 144, "any", kAny, 0},
  {"atan2", 156, "float32 float64", kAny, 0},
  {"average_pool_2d", 1, kFloat, 4, 0, 5, kPool},
  {"batch_matmul", 126, kFloat, 5, 0, 101, "adj_x:byte adj_y:byte asymmetric_quantize_inputs:byte"},
  {"batch_to_space_nd", 37, kBlocks, 4, 0},
  {"bidirectional_sequence_lstm", 52, kFloat, 3, 0, 69, "fused_activation_function:byte cell_clip:float proj_clip:float merge_outputs:byte time_major:byte=1 asymmetric_quantize_inputs:byte"},
  {"bidirectional_sequence_rnn", 46, kFloat, 3, 0, 70, "time_major:byte fused_activation_function:byte merge_outputs:byte asymmetric_quantize_inputs:byte"},
  {"bitcast", 159, "any", kAny, 0},
  {"bitwise_xor", 160, "int8 uint8 int16 uint16 int32 uint32", 4, 0},
  {"broadcast_args", 145, "int32 int64", kAny, 0},
  {"broadcast_to", 130, "float32:2 int32:2 int64:2 uint8:2 uint32:2 bool:2 complex64:2 int8:3 int16:3", 8, 0},
  {"bucketize", 147, "float32 float64 int32 int64", kAny, 0, 115, "boundaries:floats"},
  {"call_once", 129, "any", kAny, 0, 103, "init_subgraph_index:subgraph"},
  {"cast", 53, "float32 int32 int64 uint8 int16 bool complex64 uint32:2 int8:3 uint16:4 float16:5 float64:5 bfloat16:7", kAny, 0},
  {"ceil", 104, kFloat, kAny, 0},
  {"complex_abs", 135, "complex64 complex128", kAny, 0},
  {"concatenation", 2, "float32 int32 int64 uint8 bool int8:2 int16:3 uint32:4", kAny, 0, 10, "axis fused_activation_function:byte"},
  {"conv_2d", 3, kFloat, 4, 0, 1, "padding:byte stride_w stride_h fused_activation_function:byte dilation_w_factor=1 dilation_h_factor=1 quantized_bias_type:byte"},
  {"conv_3d", 132, kFloat, 5, 0, 106, kConv3d},
  {"conv_3d_transpose", 141, kFloat, 5, 0, 106, kConv3d, 2},
  {"cos", 108, kFloat, kAny, 0},
  {"cumsum", 128, kNumbers, kAny, 0, 102, "exclusive:byte reverse:byte"},
  {"densify", 124, "float32 float16", kAny, 0},
  {"depth_to_space", 5, kBlocks, 4, 0, 94, "block_size"},
  {"depthwise_conv_2d", 4, kFloat, 4, 0, 2, "padding:byte stride_w stride_h depth_multiplier fused_activation_function:byte dilation_w_factor=1 dilation_h_factor=1"},
  {"dequantize", 6, "float16:3", kAny, 0},
  {"dilate", 203, "any", 6, 0},
  {"div", 42, "float32 int32", 5, 2, 29, kActivation},
  {"dynamic_update_slice", 151, "float32 int32 int64 int8 bool", 8, 0},
  {"elu", 111, kFloat, kAny, 0},
  {"embedding_lookup", 7, kFloat, kAny, 0, 0, "", 1},
  {"embedding_lookup_sparse", 33, kFloat, kAny, 0, 20, "combiner:byte", 4},
  {"equal", 71, "float32 int32 int64 bool string:3", 4, 0},
  {"exp", 47, kFloat, kAny, 0},
  {"expand_dims", 70, "any", kAny, 0},
  {"fake_quant", 80, kFloat, kAny, 0, 58, "min:float max:float num_bits narrow_range:byte"},
  {"fill", 94, "float32 int32 int64 bool:2 string:2 int8:3 int16:3 float16:4", kAny, 0, 0, "", 1},
  {"floor", 8, kFloat, kAny, 0},
  {"floor_div", 90, "int32 float32:2", 4, 0},
  {"floor_mod", 95, kNumbers, 4, 0},
  {"fully_connected", 9, kFloat, kAny, 0, 8, "fused_activation_function:byte weights_format:byte keep_num_dims:byte asymmetric_quantize_inputs:byte quantized_bias_type:byte"},
  {"gather", 36, "float32 int32 int64 uint8 string int8:2 bool:3 int16:4", kAny, 0, 23, "axis batch_dims"},
  {"gather_nd", 107, "float32 int32 int64 uint8 int8 string:2 int16:3 bool:5", kAny, 0},
  {"gelu", 150, kFloat, kAny, 0, 116, "approximate:byte"},
  {"greater", 61, kNumbers, 4, 0},
  {"greater_equal", 62, kNumbers, 4, 0},
  {"hard_swish", 117, kFloat, kAny, 0},
  {"hashtable", 136, "any", kAny, 0, 107, "table_id key_dtype:byte value_dtype:byte"},
  {"hashtable_find", 137, "any", kAny, 0},
  {"hashtable_import", 138, "any", kAny, 0},
  {"hashtable_size", 139, "any", kAny, 0},
  {"if", 118, "any", kAny, 0, 92, "then_subgraph_index:subgraph else_subgraph_index:subgraph"},
  {"imag", 133, "complex64 complex128", kAny, 0},
  {"l2_normalization", 11, kFloat, 4, 0, 12, kActivation},
  {"l2_pool_2d", 12, kFloat, 4, 0, 5, kPool},
  {"leaky_relu", 98, kFloat, kAny, 0, 75, "alpha:float"},
  {"less", 58, kNumbers, 4, 0},
  {"less_equal", 63, kNumbers, 4, 0},
  {"local_response_normalization", 13, kFloat, 4, 0, 13, "radius bias:float alpha:float beta:float"},
  {"log", 73, kFloat, kAny, 0},
  {"log_softmax", 50, kFloat, kAny, 0},
  {"logical_and", 86, "bool", 4, 0},
  {"logical_not", 87, "bool", kAny, 0},
  {"logical_or", 84, "bool", 4, 0},
  {"logistic", 14, kFloat, kAny, 0},
  {"lsh_projection", 15, kFloat, kAny, 0, 4, "type:byte"},
  {"lstm", 16, kFloat, 3, 0, 14, "fused_activation_function:byte cell_clip:float proj_clip:float kernel_type:byte asymmetric_quantize_inputs:byte"},
  {"matrix_diag", 113, "float32 int32 int64 uint8 int8 int16", kAny, 0},
  {"matrix_set_diag", 115, "float32 int32 int64 uint8 int8 int16", kAny, 0},
  {"max_pool_2d", 17, kFloat, 4, 0, 5, kPool},
  {"maximum", 55, kNumbers, 5, 3},
  {"mean", 40, kNumbers, kAny, 0, 27, kKeepDims},
  {"minimum", 57, kNumbers, 5, 3},
  {"mirror_pad", 100, kPadded, 5, 0, 77, "mode:byte"},
  {"mul", 18, "float32 int32 int64:5 complex64:6", 6, 0, 21, kActivation},
  {"multinomial", 149, kFloat, 2, 0, 114, kSeeds},
  {"neg", 59, kNumbers, kAny, 0},
  {"non_max_suppression_v4", 120, kFloat, kAny, 0},
  {"non_max_suppression_v5", 121, kFloat, kAny, 0},
  {"not_equal", 72, "float32 int32 int64 bool string:3", 4, 0},
  {"one_hot", 85, "float32 int32 int64 uint8 int8 bool", kAny, 0, 61, "axis", 2},
  {"pack", 83, "float32 int32 int64 uint8 int8:2 int16:3 uint32:4", kAny, 0, 59, "values_count axis"},
  {"pad", 34, kPadded, 5, 4},
  {"padv2", 60, kPadded, 5, 4},
  {"pow", 78, "float32 int32", 4, 0},
  {"prelu", 54, kFloat, 4, 0},
  {"quantize", 114, kFloat, kAny, 0},
  {"random_standard_normal", 146, "any", kAny, 0, 114, kSeeds},
  {"random_uniform", 148, "any", kAny, 0, 114, kSeeds},
  {"range", 96, "float32 int32 int64:2", kAny, 0},
  {"rank", 110, "any", kAny, 0},
  {"read_variable", 143, "any", kAny, 0},
  {"real", 134, "complex64 complex128", kAny, 0},
  {"reduce_all", 140, "bool", kAny, 0, 27, kKeepDims},
  {"reduce_any", 91, "bool", kAny, 0, 27, kKeepDims},
  {"reduce_max", 82, kNumbers, kAny, 0, 27, kKeepDims},
  {"reduce_min", 89, kNumbers, kAny, 0, 27, kKeepDims},
  {"reduce_prod", 81, kNumbers, kAny, 0, 27, kKeepDims},
  {"reduce_window", 205, "any", 6, 0, kSecondUnion + 20, "reduce_function"},
  {"relu", 19, kFloat, kAny, 0},
  {"relu6", 21, kFloat, kAny, 0},
  {"relu_0_to_1", 152, kFloat, kAny, 0},
  {"relu_n1_to_1", 20, kFloat, kAny, 0},
  {"reshape", 22, "any", kAny, 0, 17, "new_shape:ints"},
  {"resize_bilinear", 23, kFloat, 4, 0, 15, "retired_height retired_width align_corners:byte half_pixel_centers:byte"},
  {"resize_nearest_neighbor", 97, "float32 uint8 int8:2", 4, 0, 74, "align_corners:byte half_pixel_centers:byte"},
  {"reverse_sequence", 112, "float32 int32 int64 uint8 int16", kAny, 0, 87, "seq_dim batch_dim"},
  {"reverse_v2", 105, "float32 int32 int64 uint8 int16 bool:2 int8:3", 8, 0},
  {"rfft2d", 131, kFloat, kAny, 0},
  {"right_shift", 161, "int8 uint8 int16 uint16 int32 uint32", 4, 0},
  {"rnn", 24, kFloat, 2, 0, 7, "fused_activation_function:byte asymmetric_quantize_inputs:byte"},
  {"round", 116, kFloat, kAny, 0},
  {"rsqrt", 76, kFloat, kAny, 0},
  {"scatter_nd", 122, "float32 int32 int64 uint8 int8", kAny, 0, 0, "", 1},
  {"segment_sum", 125, kSegmented, kAny, 0},
  {"select", 64, "float32 int32 int64 uint8 int16 bool int8:2", 5, 3, 0, "", 1},
  {"select_v2", 123, "float32 int32 int64 uint8 int8 int16 bool uint32:2", 5, 0, 0, "", 1},
  {"shape", 77, "any", kAny, 0, 55, "out_type:byte"},
  {"sign", 158, "float32 float64 int32:2", kAny, 0},
  {"sin", 66, kFloat, kAny, 0},
  {"skip_gram", 30, "string", kAny, 0, 18, "ngram_size max_skip_size include_all_ngrams:byte"},
  {"slice", 65, "float32 int32 int64 uint8 bool int8:2 string:3 int16:4 uint32:6", 5, 5},
  {"softmax", 25, kFloat, kAny, 0, 9, "beta:float"},
  {"space_to_batch_nd", 38, kBlocks, 4, 0},
  {"space_to_depth", 26, kBlocks, 4, 0, 19, "block_size"},
  {"sparse_to_dense", 68, "float32 int32 int64:2 int8:3 uint8:3", 4, 0, 50, "validate_indices:byte", 2},
  {"split", 49, "float32 uint8 int8:2 int32:3 int16:4", kAny, 0, 35, "num_splits", 1},
  {"split_v", 102, "float32 int32 int64 uint8 int16 int8:2", kAny, 0, 79, "num_splits"},
  {"sqrt", 75, kFloat, kAny, 0},
  {"square", 92, kFloat, kAny, 0},
  {"squared_difference", 99, "float32 int32", 4, 0},
  {"squeeze", 43, "string:2 any", 8, 0, 30, "squeeze_dims:ints"},
  {"stablehlo_add", 163, "any", kAny, 0},
  {"stablehlo_and", 176, "any", kAny, 0},
  {"stablehlo_case", 209, "any", kAny, 0, kSecondUnion + 23, "branch_subgraph_indices:ints"},
  {"stablehlo_composite", 206, "any", kAny, 0, kSecondUnion + 21, "name:text decomposition_subgraph_index:subgraph composite_attributes:text composite_attributes_format:byte version"},
  {"stablehlo_gather", 201, "any", kAny, 0, kSecondUnion + 16, "offset_dims:longs collapsed_slice_dims:longs start_index_map:longs index_vector_dim:long slice_sizes:longs indices_are_sorted:byte"},
  {"stablehlo_maximum", 166, "any", kAny, 0},
  {"stablehlo_minimum", 181, "any", kAny, 0},
  {"stablehlo_multiply", 165, "any", kAny, 0},
  {"stablehlo_pad", 195, "any", 6, 0, kSecondUnion + 10, "edge_padding_low:longs edge_padding_high:longs interior_padding:longs"},
  {"stablehlo_reduce_window", 198, "any", 6, 0, kSecondUnion + 13, "window_dimensions:longs window_strides:longs base_dilations:longs window_dilations:longs padding:longs body_subgraph_index:subgraph"},
  {"stablehlo_rng_bit_generator", 204, "any", kAny, 0, kSecondUnion + 19, "algorithm:byte"},
  {"stablehlo_scatter", 190, "any", kAny, 0, kSecondUnion + 7, "indices_are_sorted:byte update_window_dims:longs inserted_window_dims:longs scatter_dims_to_operand_dims:longs index_vector_dim:long unique_indices:byte update_computation_subgraph_index:subgraph"},
  {"stablehlo_shift_left", 207, "any", kAny, 0},
  {"strided_slice", 45, "float32 int32 int64 uint8 int16 int8:2 bool:3 string:5 uint32:7", 5, 4, 32, "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:byte"},
  {"sub", 41, "float32 int32 int64:4", 6, 3, 28, kScaledActivation},
  {"sum", 74, kNumbers, kAny, 0, 27, kKeepDims},
  {"svdf", 27, kFloat, 2, 0, 6, "rank fused_activation_function:byte asymmetric_quantize_inputs:byte"},
  {"tanh", 28, kFloat, kAny, 0},
  {"tile", 69, "float32 int32 int64 uint8 bool string:2 int8:3", kAny, 0},
  {"topk_v2", 48, "float32 int32 int64 uint8 int8:2 int16:3", kAny, 0},
  {"transpose", 39, "float32 int32 int64 uint8 int8:2 bool:3 int16:5", 6, 4},
  {"transpose_conv", 67, kFloat, 4, 0, 49, "padding:byte stride_w stride_h fused_activation_function:byte quantized_bias_type:byte", 2},
  {"unidirectional_sequence_lstm", 44, kFloat, 3, 0, 71, "fused_activation_function:byte cell_clip:float proj_clip:float time_major:byte asymmetric_quantize_inputs:byte diagonal_recurrent_tensors:byte"},
  {"unidirectional_sequence_rnn", 35, kFloat, 3, 0, 31, "time_major:byte fused_activation_function:byte asymmetric_quantize_inputs:byte"},
  {"unique", 103, "float32 int32 int64 uint8 int8 int16", kAny, 0, 80, "idx_out_type:byte=2"},
  {"unpack", 88, "float32 int32 uint8:2 int8:2 bool:3 int16:4", kAny, 0, 64, "num axis"},
  {"unsorted_segment_max", 154, kSegmented, kAny, 0},
  {"unsorted_segment_min", 157, kSegmented, kAny, 0},
  {"unsorted_segment_prod", 153, kSegmented, kAny, 0},
  {"unsorted_segment_sum", 155, kSegmented, kAny, 0},
  {"var_handle", 142, "any", kAny, 0, 111, "container:text shared_name:text"},
  {"where", 109, "bool float32:2 int32:2 int64:2 uint8:2 int8:2 uint32:2", kAny, 0},
  {"while", 119, "any", kAny, 0, 93, "cond_subgraph_index:subgraph body_subgraph_index:subgraph"},
  {"zeros_like", 93, kNumbers, kAny, 0},
});

constexpr auto kTensorTypes = std::to_array<std::pair<DType, int>>({
  {DType::F32, 0}, {DType::F16, 1}, {DType::I32, 2}, {DType::U8, 3}, {DType::I64, 4},
  {DType::String, 5}, {DType::Bool, 6}, {DType::I16, 7}, {DType::C64, 8}, {DType::I8, 9},
  {DType::F64, 10}, {DType::C128, 11}, {DType::U64, 12}, {DType::Resource, 13},
  {DType::Variant, 14}, {DType::U32, 15}, {DType::U16, 16}, {DType::BF16, 18},
});
// clang-format on

int64_t numberOr(StringRef text, int64_t fallback) {
  text.getAsInteger(10, fallback);
  return fallback;
}

Option parseOption(StringRef text) {
  const auto [declaration, fallback] = text.split('=');
  const auto [name, type] = declaration.split(':');
  return {name,
          llvm::StringSwitch<Option::Type>(type)
              .Case("byte", Option::Type::Byte)
              .Case("long", Option::Type::Long)
              .Case("float", Option::Type::Float)
              .Case("ints", Option::Type::Ints)
              .Case("longs", Option::Type::Longs)
              .Case("floats", Option::Type::Floats)
              .Case("text", Option::Type::Text)
              .Case("subgraph", Option::Type::Subgraph)
              .Default(Option::Type::Int),
          numberOr(fallback, 0)};
}

Operator parseRow(const Row &row) {
  Operator parsed{.name = row.name,
                  .code = row.code,
                  .optionsType = row.optionsType,
                  .dataOperand = row.dataOperand,
                  .maxRank = row.maxRank,
                  .highRankVersion = row.highRankVersion};
  for (const StringRef option : llvm::split(row.options, ' '))
    if (!option.empty())
      parsed.options.push_back(parseOption(option));
  for (const StringRef entry : llvm::split(row.dtypes, ' ')) {
    const auto [name, version] = entry.split(':');
    for (const auto &[dtype, number] : kTensorTypes) {
      if (name != "any" && name != nameOf(dtype))
        continue;
      parsed.versions.emplace_back(dtype, numberOr(version, 1));
      parsed.dtypes = parsed.dtypes | DTypeSet{dtype};
    }
  }
  return parsed;
}

template <typename Predicate>
const Operator *findOperatorIf(Predicate predicate) {
  const auto *found = llvm::find_if(operators(), predicate);
  return found == operators().end() ? nullptr : found;
}

} // namespace

TFLDialect::TFLDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TFLDialect>()) {
  allowUnknownOperations();
  allowUnknownTypes();
}

ArrayRef<Operator> operators() {
  static const auto table = llvm::map_to_vector<0>(kRows, parseRow);
  return table;
}

const Operator *findOperator(StringRef name) {
  return findOperatorIf([&](const Operator &row) { return row.name == name; });
}

const Operator *findOperator(int code) {
  return findOperatorIf([&](const Operator &row) { return row.code == code; });
}

const Operator *findOperator(Operation *op) {
  return op->getName().getDialectNamespace() == "tfl" ? findOperator(op->getName().stripDialect())
                                                      : nullptr;
}

int tensorTypeOf(DType dtype) {
  return llvm::find_if(kTensorTypes, [&](const auto &entry) { return entry.first == dtype; })
      ->second;
}

DType dtypeOfTensorType(int64_t tensorType) {
  for (const auto &[dtype, number] : kTensorTypes)
    if (number == tensorType)
      return dtype;
  fail("the tensor type ", tensorType, " is not supported");
}

} // namespace lathe::tfl
