#include "Target/StableHLO/Artifact/Codes.h"

#include "llvm/ADT/StringMap.h"

namespace lathe::hlo {

ArrayRef<StringRef> wordsOf(AttributeCode code) {
  static const std::map<AttributeCode, std::vector<StringRef>> words{
      {AttributeCode::Direction, {"EQ", "NE", "GE", "GT", "LE", "LT"}},
      {AttributeCode::ComparisonType, {"NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"}},
      {AttributeCode::FftType, {"FFT", "IFFT", "RFFT", "IRFFT"}},
      {AttributeCode::RngAlgorithm, {"DEFAULT", "THREE_FRY", "PHILOX"}},
      {AttributeCode::RngDistribution, {"INVALID", "UNIFORM", "NORMAL"}},
      {AttributeCode::Transpose, {"INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"}},
  };
  const auto found = words.find(code);
  return found == words.end() ? ArrayRef<StringRef>() : ArrayRef(found->second);
}

#define LATHE_CONVOLUTION(padding)                                                                 \
  "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "           \
  "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "       \
  "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "        \
  "output_spatial_dimensions " padding                                                             \
  "precision_config rhs_dilation window_reversal window_strides"

std::optional<StringRef> attributesOf(StringRef versionedName) {
  // clang-format off
  static const llvm::StringMap<StringRef> rows{
      {"batch_norm_grad_v1", "epsilon feature_index"},
      {"batch_norm_inference_v1", "epsilon feature_index"},
      {"batch_norm_training_v1", "epsilon feature_index"},
      {"broadcast_in_dim_v1", "broadcast_dimensions"},
      {"broadcast_v1", "broadcast_sizes"},
      {"call_v1", "callee"},
      {"cholesky_v1", "lower"},
      {"compare_v1", "compare_type comparison_direction"},
      {"composite_v1", "composite_attributes decomposition name version"},
      {"composite_v2", "composite_attributes decomposition name version"},
      {"concatenate_v1", "dimension"},
      {"constant_v1", "value"},
      {"convolution_v1", LATHE_CONVOLUTION("padding ")},
      {"custom_call_v1", "api_version backend_config call_target_name called_computations has_side_effect operand_layouts output_operand_aliases result_layouts"},
      {"custom_call_v2", "api_version backend_config call_target_name called_computations has_side_effect operand_layouts output_operand_aliases result_layouts result_tilings"},
      {"dot_general_v1", "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions rhs_contracting_dimensions"},
      {"dot_general_v2", "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type"},
      {"dot_general_v3", "accumulation_type allow_imprecise_accumulation block_scaling_config lhs_batching_dimensions lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type sparsity_config"},
      {"dot_v1", "precision_config"},
      {"dynamic_broadcast_in_dim_v1", "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
      {"dynamic_conv_v1", LATHE_CONVOLUTION("padding ")},
      {"dynamic_conv_v2", LATHE_CONVOLUTION("")},
      {"dynamic_gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"},
      {"dynamic_gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims start_index_map start_indices_batching_dims"},
      {"dynamic_iota_v1", "iota_dimension"},
      {"dynamic_slice_v1", "slice_sizes"},
      {"einsum_v1", "einsum_config"},
      {"exp2_v1", "result_accuracy"},
      {"fft_v1", "fft_length fft_type"},
      {"func_v1", "arg_attrs function_type res_attrs sym_name sym_visibility"},
      {"gather_v1", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes start_index_map"},
      {"gather_v2", "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims slice_sizes start_index_map start_indices_batching_dims"},
      {"get_dimension_size_v1", "dimension"},
      {"get_tuple_element_v1", "index"},
      {"iota_v1", "iota_dimension"},
      {"log2_v1", "result_accuracy"},
      {"map_v1", "dimensions"},
      {"pad_v1", "edge_padding_high edge_padding_low interior_padding"},
      {"reduce_precision_v1", "exponent_bits mantissa_bits"},
      {"reduce_v1", "dimensions"},
      {"reduce_window_v1", "base_dilations padding window_dilations window_dimensions window_strides"},
      {"reverse_v1", "dimensions"},
      {"rng_bit_generator_v1", "rng_algorithm"},
      {"rng_v1", "rng_distribution"},
      {"scatter_v1", "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims unique_indices update_window_dims"},
      {"scatter_v2", "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices update_window_dims"},
      {"select_and_scatter_v1", "padding window_dimensions window_strides"},
      {"slice_v1", "limit_indices start_indices strides"},
      {"sort_v1", "dimension is_stable"},
      {"transpose_v1", "permutation"},
      {"triangular_solve_v1", "left_side lower transpose_a unit_diagonal"},
  };
  static constexpr auto kApproximate = std::to_array<llvm::StringLiteral>({
      "cbrt", "cosine", "exponential", "exponential_minus_one", "log", "log_plus_one", "logistic",
      "rsqrt", "sine", "sqrt", "tan", "tanh"});
  // clang-format on
  if (const auto found = rows.find(versionedName); found != rows.end())
    return found->second;
  if (versionedName.consume_back("_v2") && llvm::is_contained(kApproximate, versionedName))
    return "result_accuracy";
  return std::nullopt;
}

} // namespace lathe::hlo
