// The rows are as TensorFlow Lite 2.7 to 2.22 behave; 2.23 stands for any later release.
// test/LiteRT/test_old_runtimes.py holds them against 2.14.
#include "Target/LiteRT/Releases.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Support/Flags.h"
#include "Target/LiteRT/Export/Builtin.h"
#include "Transforms/Legalize/Epilogue.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// What older releases get wrong is not known, so no file claims one. This one has every operator's
/// version that the table leaves out.
constexpr Release kFirst(2, 7);
/// For what only Micro runs.
constexpr unsigned kNever = 999;

/// For each dtype of a dense layer's input, the first release that takes a scale for each output.
constexpr auto kPerChannelDense = std::to_array<std::pair<DType, Release>>(
    {{DType::I8, Release(2, 10)}, {DType::F32, Release(2, 17)}, {DType::I16, Release(2, 19)}});

struct Additions {
  unsigned minor;
  /// "builtin" for its first version, or "builtin:version", with spaces between.
  const char *versions;
};

// clang-format off
constexpr auto kAdditions = std::to_array<Additions>({
  {8, "bucketize cast:3 gelu multinomial random_uniform tile:3 where:2"},
  {9, "arg_max:3 arg_min:3 cast:4 conv_2d:6 dynamic_update_slice gelu:2"},
  {10, "atan2 relu_0_to_1 unsorted_segment_max unsorted_segment_prod unsorted_segment_sum"},
  {11, "mul:6 sign unsorted_segment_min"},
  {12, "abs:5 conv_2d:7 fill:4 select:3 sign:2 transpose:6 transpose_conv:4 "
   "unidirectional_sequence_lstm:4"},
  {13, "add:5 batch_to_space_nd:4 bitcast bitwise_xor cast:5 depthwise_conv_2d:7 equal:4 exp:2 "
   "floor_div:3 floor_mod:2 fully_connected:10 gather:6 gather_nd:4 greater_equal:3 less:3 "
   "mirror_pad:3 mul:7 right_shift space_to_batch_nd:4 topk_v2:3"},
  {14, "concatenation:4 pack:4 range:2 select:4 select_v2:2 slice:6 strided_slice:7 "
   "strided_slice:8"},
  {15, "cast:6 conv_2d:8 dilate fully_connected:11 gather:7 log:2 reduce_window rsqrt:3 "
   "stablehlo_rng_bit_generator stablehlo_scatter transpose_conv:5"},
  {16, "gather_nd:5 stablehlo_add stablehlo_gather stablehlo_maximum stablehlo_minimum "
   "stablehlo_multiply stablehlo_pad stablehlo_reduce_window"},
  {17, "fully_connected:12"},
  {18, "dequantize:6 dynamic_update_slice:2 embedding_lookup:4 fully_connected:13 stablehlo_and "
   "stablehlo_composite stablehlo_shift_left"},
  {19, "cast:7 dynamic_update_slice:3 stablehlo_case"},
  {20, "dynamic_update_slice:4 pad:5 padv2:5 transpose:7"},
  {21, "cast:8 concatenation:5 dequantize:7 dynamic_update_slice:5 embedding_lookup:5 equal:5 "
   "fully_connected:14 not_equal:4 quantize:4 slice:7 sqrt:2"},
  {22, "add:6 broadcast_to:4 cast:9 concatenation:6 concatenation:7 cos:2 dequantize:8 "
   "dequantize:9 dynamic_update_slice:6 fill:5 gather:8 gather_nd:6 gelu:3 mul:8 pack:5 "
   "pad:6 padv2:6 quantize:5 quantize:6 reverse_v2:4 sin:2 slice:8 softmax:4 split:5 "
   "split_v:3 transpose:8 transpose:9 unpack:5 unpack:6"},
  {23, "batch_matmul:5 embedding_lookup:6 greater:3"},
  {kNever, "unidirectional_sequence_lstm:5"},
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
  /// If that form is a rank, the highest one that needs no more than kFirst.
  int64_t usualRank = 0;
};

int64_t highestRankOf(Operation *op) {
  const Value result = op->getResult(0);
  return hasRank(result) ? rankOf(result) : 0;
}

bool mayBroadcast(Operation *op) {
  const Spec result = specOf(op->getResult(0));
  return !result.isStatic() ||
         llvm::any_of(op->getOperands(), [&](Value x) { return specOf(x).shape != result.shape; });
}

bool holds(Operation *op, unsigned operand, DType storage) {
  return operand < op->getNumOperands() && isQuantized(op->getOperand(operand)) &&
         dtypeOf(op->getOperand(operand)) == storage;
}

/// Those of a product; nothing if they are not quantized.
std::optional<kernels::Quantization> weightsOf(Operation *op) {
  return op->getNumOperands() > 1 && isQuantized(op->getOperand(1))
             ? std::optional(quantizationOf(op->getOperand(1).getType()))
             : std::nullopt;
}

bool hasBlocks(Operation *op) {
  const auto weights = weightsOf(op);
  return weights && !weights->grid.empty() && weights->grid.back() > 1;
}

bool hasFourBitRows(Operation *op) {
  const auto weights = weightsOf(op);
  return weights && weights->high < 16 && !isQuantized(op->getOperand(0)) && !hasBlocks(op);
}

/// A form that came, or was mended, with no new version to keep older releases from running it.
struct Mend {
  llvm::StringLiteral builtin;
  unsigned minor;
  const char *form;
  bool (*isMet)(Operation *);
  int64_t usualRank = 0;
};

template <int64_t kRank>
bool broadcastsAbove(Operation *op) {
  return highestRankOf(op) > kRank && mayBroadcast(op);
}

// clang-format off
constexpr auto kMends = std::to_array<Mend>({
  {"add", 13, "that broadcasts on five axes", broadcastsAbove<4>, 4},
  {"mul", 15, "that broadcasts on five axes", broadcastsAbove<4>, 4},
  {"sub", 8, "that broadcasts on five axes", broadcastsAbove<4>, 4},
  {"sub", 15, "that broadcasts on six axes", broadcastsAbove<5>, 4},
  {"select_v2", 10, "that broadcasts on five axes", broadcastsAbove<4>, 4},
  {"batch_matmul", 10, "on five axes", [](Operation *op) { return highestRankOf(op) > 4; }, 4},
  {"softmax", 22, "of int16 on five axes",
   [](Operation *op) { return holds(op, 0, DType::I16) && highestRankOf(op) > 4; }},
  {"div", 20, "of int8", [](Operation *op) { return holds(op, 0, DType::I8); }},
  {"embedding_lookup", 21, "of int16", [](Operation *op) { return holds(op, 1, DType::I16); }},
  {"sum", 14, "of quantized numbers", [](Operation *op) { return isQuantized(op->getOperand(0)); }},
  {"sum", 20, "of int16", [](Operation *op) { return holds(op, 0, DType::I16); }},
  {"fully_connected", 9, "of int16", [](Operation *op) { return holds(op, 0, DType::I16); }},
  {"fully_connected", 20, "with weights in blocks", hasBlocks},
  {"fully_connected", 23, "of floats and 4-bit rows", hasFourBitRows},
});
// clang-format on

Need needOf(Operation *op) {
  const Operator *row = findOperator(op);
  if (!row)
    return {kFirst};
  const int version = writtenVersionOf(op);
  Need need{releaseOfVersion(row->name, version), cat("version ", version)};
  if (op->getNumOperands() == 0 || op->getNumResults() == 0)
    return need;
  for (const Mend &mend : kMends)
    if (const Release release(2, mend.minor);
        mend.builtin == row->name && release > need.release && mend.isMet(op))
      need = {release, mend.form, mend.usualRank};
  if (const auto weights = row->name == "fully_connected" ? weightsOf(op) : std::nullopt)
    for (const auto &[input, release] : kPerChannelDense)
      if (weights->scales.size() > 1 && dtypeOf(op->getOperand(0)) == input &&
          release > need.release)
        need = {release, "with a scale for each output"};
  return need;
}

/// Empty if `oldest` gets the op right.
std::string obstacleTo(Operation *op, Release oldest) {
  const Need need = needOf(op);
  if (need.release <= oldest)
    return "";
  return cat(op->getName().stripDialect().upper(), " ", need.form,
             need.release == Release(2, kNever) ? " needs Micro"
                                                : " needs runtime " + need.release.getAsString(),
             ", and --min-runtime is ", oldest.getAsString());
}

} // namespace

Release parseRelease(StringRef text) {
  Release release;
  if (release.tryParse(text) || !release.getMinor())
    misuse(cat("--min-runtime takes a release of TensorFlow Lite such as 2.14, not ", quote(text)));
  if (release < kFirst)
    misuse(cat("--min-runtime takes TensorFlow Lite's numbers, from ", kFirst.getAsString(),
               " on, not ", quote(text), "; LiteRT's own releases all come after 2.16"));
  return release;
}

std::string minRuntimeOf(ModuleOp module) {
  Release newest = kFirst;
  module.walk([&](Operation *op) { newest = std::max(newest, needOf(op).release); });
  return newest == Release(2, kNever) ? "" : newest.getAsString() + ".0";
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
  for (const auto &[input, release] : kPerChannelDense)
    if (oldest < release)
      rules.perTensorDense = rules.perTensorDense | DTypeSet{input};
  rules.targetPatterns.addFor<splitEpilogue, TransposeConvOp>();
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
    Operation *builtin = createBuiltin(b, written, op->getResultTypes());
    const std::string obstacle = obstacleTo(builtin, oldest);
    if (obstacle.empty())
      return legality;
    const int64_t rank = needOf(builtin).usualRank;
    return Legality{rank > 0 ? Legality::Kind::RankTooHigh : Legality::Kind::NoForm, obstacle,
                    rank};
  };
}

} // namespace lathe::tfl
