// test/LiteRT/test_old_runtimes.py holds these rows against an old release.
#include "Target/LiteRT/Releases.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Support/Flags.h"
#include "Target/LiteRT/Export/Builtin.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// Nothing older is told apart. It has every operator's version that the table leaves out.
constexpr Release kFirst(2, 0);
/// What older releases get wrong is not known.
constexpr Release kOldestKnown(2, 7);
constexpr Release kPerChannelDense(2, 9);
constexpr Release kPerChannelHybridDense(2, 17);

struct Additions {
  unsigned minor;
  /// "builtin" for its first version, or "builtin:version", with spaces between.
  const char *versions;
};

// clang-format off
constexpr auto kAdditions = std::to_array<Additions>({
  {1, "depth_to_space fully_connected:6 non_max_suppression_v4 non_max_suppression_v5 relu:2 "
   "scatter_nd strided_slice:3"},
  {2, "densify depthwise_conv_2d:4 dequantize:4 resize_bilinear:3 reverse_v2:2 segment_sum "
   "select_v2 strided_slice:4 svdf:3 tile:2 transpose_conv:2 unpack:3"},
  {3, "average_pool_2d:3 batch_matmul batch_matmul:2 batch_to_space_nd:3 "
   "bidirectional_sequence_rnn:3 concatenation:3 conv_2d:4 depthwise_conv_2d:5 "
   "depthwise_conv_2d:6 div:2 equal:3 fill:2 fully_connected:7 fully_connected:8 "
   "fully_connected:9 gather_nd:2 leaky_relu:2 logistic:3 lstm:4 max_pool_2d:3 maximum:3 "
   "maximum:4 minimum:3 minimum:4 mirror_pad:2 mul:4 not_equal:3 pack:3 "
   "resize_nearest_neighbor:3 rnn:3 softmax:3 space_to_batch_nd:3 split:4 split_v:2 sub:3 "
   "svdf:4 tanh:3 transpose:4 transpose_conv:3 unidirectional_sequence_lstm:3 "
   "unidirectional_sequence_rnn:3 unpack:4"},
  {4, "abs:2 add:3 batch_matmul:3 conv_2d:5 cumsum gather:4 mean:3 pad:3 padv2:3 "
   "resize_nearest_neighbor:4 slice:4 sub:4 sub:5 transpose:5"},
  {5, "abs:3 batch_matmul:4 broadcast_to:2 broadcast_to:3 call_once complex_abs conv_3d "
   "depth_to_space:2 fill:3 gather:5 gather_nd:3 hashtable hashtable_find hashtable_import "
   "hashtable_size imag real reduce_max:3 reduce_min:3 relu:3 relu6:3 resize_bilinear:4 "
   "reverse_v2:3 rfft2d rsqrt:2 slice:5 squared_difference:2 squeeze:2 strided_slice:5"},
  {6, "abs:4 add:4 assign_variable broadcast_args conv_3d_transpose mul:5 pad:4 padv2:4 "
   "read_variable reduce_all reduce_prod:2 strided_slice:6 var_handle"},
  {7, "cast:2 dequantize:5 quantize:3"},
  {8, "bucketize cast:3 multinomial random_standard_normal random_uniform tile:3 where:2"},
  {9, "arg_max:3 arg_min:3 cast:4 conv_2d:6 dynamic_update_slice gelu gelu:2"},
  {10, "atan2 relu_0_to_1 unsorted_segment_max unsorted_segment_prod unsorted_segment_sum"},
  {11, "conv_2d:7 depthwise_conv_2d:7 fully_connected:10 mul:6 sign unsorted_segment_min"},
  {12, "abs:5 batch_to_space_nd:4 cast:5 exp:2 fill:4 mirror_pad:3 select:3 select:4 select_v2:2 "
   "sign:2 space_to_batch_nd:4 transpose:6 unidirectional_sequence_lstm:4"},
  {13, "add:5 bitcast bitwise_xor equal:4 floor_div:3 floor_mod:2 gather:6 gather_nd:4 "
   "greater_equal:3 less:3 mul:7 pack:4 right_shift topk_v2:3 transpose_conv:4"},
  {14, "concatenation:4 range:2 slice:6 strided_slice:7 strided_slice:8"},
  {15, "cast:6 conv_2d:8 dilate fully_connected:11 gather:7 log:2 reduce_window rsqrt:3 "
   "stablehlo_rng_bit_generator stablehlo_scatter transpose_conv:5"},
  {16, "gather_nd:5 stablehlo_add stablehlo_gather stablehlo_maximum stablehlo_minimum "
   "stablehlo_multiply stablehlo_pad stablehlo_reduce_window"},
  {17, "cast:7 dynamic_update_slice:2 fully_connected:12 stablehlo_and stablehlo_case "
   "stablehlo_composite stablehlo_shift_left"},
  {18, "dequantize:6 embedding_lookup:4 fully_connected:13"},
  {19, "dynamic_update_slice:3"},
  {20, "dynamic_update_slice:4 pad:5 padv2:5"},
  {21, "cast:8 concatenation:5 dequantize:7 dynamic_update_slice:5 embedding_lookup:5 equal:5 "
   "fully_connected:14 not_equal:4 quantize:4 quantize:5 quantize:6 slice:7 sqrt:2 "
   "transpose:7"},
  {22, "dequantize:8 dynamic_update_slice:6 transpose:8 unpack:5"},
  {23, "add:6 broadcast_to:4 cast:9 concatenation:6 concatenation:7 cos:2 dequantize:9 fill:5 "
   "gather:8 gather_nd:6 gelu:3 mul:8 pack:5 pad:6 padv2:6 reverse_v2:4 sin:2 slice:8 "
   "softmax:4 split:5 split_v:3 transpose:9 unpack:6"},
});
// clang-format on

/// A release that has a version has the lower ones too.
Release releaseOfVersion(StringRef builtin, int version) {
  static const auto table = [] {
    llvm::StringMap<SmallVector<std::pair<int, Release>>> known;
    for (const auto &[minor, versions] : kAdditions)
      for (const StringRef entry : llvm::split(versions, ' ')) {
        int number = 1;
        entry.split(':').second.getAsInteger(10, number);
        known[entry.split(':').first].emplace_back(number, Release(2, minor));
      }
    return known;
  }();
  Release release = kFirst;
  for (const auto &[number, first] : table.lookup(builtin))
    if (number <= version)
      release = std::max(release, first);
  return release;
}

struct Need {
  Release release;
  /// The form that needs it, for messages.
  std::string form;
};

/// What came, or was mended, with no new version to keep older releases from running it.
Need needOfForm(StringRef name, Operation *op) {
  const bool hasWeights = op->getNumOperands() > 1 && isQuantized(op->getOperand(1));
  if (name == "fully_connected" && hasWeights &&
      quantizationOf(op->getOperand(1).getType()).scales.size() > 1)
    return {kPerChannelDense, "with a scale for each output"};
  return {kFirst};
}

Need needOf(Operation *op) {
  const Operator *row = findOperator(op);
  if (!row)
    return {kFirst};
  const int version = writtenVersionOf(op);
  const Need byVersion{releaseOfVersion(row->name, version), cat("version ", version)};
  const Need byForm = needOfForm(row->name, op);
  return byForm.release > byVersion.release ? byForm : byVersion;
}

/// Empty if `oldest` gets the op right.
std::string obstacleTo(Operation *op, Release oldest) {
  const Need need = needOf(op);
  return need.release <= oldest
             ? ""
             : cat(op->getName().stripDialect().upper(), " ", need.form, " needs runtime ",
                   need.release.getAsString(), ", and --min-runtime is ", oldest.getAsString());
}

} // namespace

Release parseRelease(StringRef text) {
  Release release;
  if (release.tryParse(text) || !release.getMinor())
    misuse(cat("--min-runtime takes a release of TensorFlow Lite such as 2.14, not ", quote(text)));
  if (release < kOldestKnown)
    misuse(cat("--min-runtime takes TensorFlow Lite's numbers, from ", kOldestKnown.getAsString(),
               " on; LiteRT's own releases all come after 2.16"));
  return release;
}

std::string minRuntimeOf(ModuleOp module) {
  Release newest = kFirst;
  module.walk([&](Operation *op) { newest = std::max(newest, needOf(op).release); });
  return newest.getAsString() + ".0";
}

std::vector<Blocker> operatorsAfter(Release oldest, ModuleOp module) {
  std::vector<Blocker> blockers;
  module.walk([&](Operation *op) {
    if (const std::string obstacle = obstacleTo(op, oldest); !obstacle.empty())
      blockers.push_back({layerOf(op).str(), obstacle});
  });
  return blockers;
}

void restrictTo(Release oldest, TargetRules &rules) {
  rules.takesPerChannelDense &= oldest >= kPerChannelDense;
  rules.takesPerChannelHybridDense &= oldest >= kPerChannelHybridDense;
  rules.checkLegal = [oldest, otherwise = rules.checkLegal](Operation *op) {
    Legality legality = otherwise(op);
    const bool isPlain = legality.kind == Legality::Kind::Legal && isa<Computation>(op);
    const Builtin written = isPlain ? builtinFor(op) : Builtin();
    if (!written)
      return legality;
    op->getContext()->loadDialect<TFLDialect>();
    mlir::Block trial;
    mlir::OpBuilder ops(op->getContext());
    ops.setInsertionPointToEnd(&trial);
    Builder b(ops, op->getLoc());
    const std::string obstacle =
        obstacleTo(createBuiltin(b, written, op->getResultTypes()), oldest);
    return obstacle.empty() ? legality : Legality{Legality::Kind::NoForm, obstacle};
  };
}

} // namespace lathe::tfl
