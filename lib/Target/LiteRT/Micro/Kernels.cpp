// test/LiteRT/test_arena.py holds each row against Micro.
#include "Target/LiteRT/Micro/Kernels.h"

#include "Import/Detection.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/Names.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace lathe::tfl {
namespace {

struct FixedBytes {
  int64_t bytes;
  /// With spaces between.
  const char *builtins;
};

// clang-format off
constexpr auto kFixedBytes = std::to_array<FixedBytes>({
  {4, "arg_max arg_min cumsum resize_bilinear resize_nearest_neighbor shape split split_v"},
  {8, "cast pack unpack"},
  {16, "assign_variable logistic relu6 select_v2 space_to_batch_nd tanh"},
  {24, "call_once if l2_normalization while"},
  {32, "abs dequantize equal gather_nd greater greater_equal hard_swish less less_equal not_equal "
       "prelu quantize relu rsqrt var_handle"},
  {36, "depth_to_space div leaky_relu mirror_pad reshape space_to_depth squeeze"},
  {48, "embedding_lookup gather log_softmax"},
  {52, "mean mul reduce_all reduce_max reduce_min sum"},
  {64, "pad padv2"},
  {72, "add average_pool_2d l2_pool_2d max_pool_2d sub"},
  {88, "concatenation softmax"},
  {100, "batch_matmul svdf"},
  {108, "conv_2d depthwise_conv_2d"},
  {112, "fully_connected squared_difference"},
  {120, "strided_slice transpose_conv"},
  {256, "elu"},
  {704, "unidirectional_sequence_lstm"},
});

constexpr auto kCustomMethods = std::to_array<std::pair<llvm::StringLiteral, llvm::StringLiteral>>({
  {nn::kDetection, "AddDetectionPostprocess"}, {"CIRCULAR_BUFFER", "AddCircularBuffer"},
  {"TFLM_DECODE", "AddDecode"}, {"SignalDelay", "AddDelay"}, {"SignalEnergy", "AddEnergy"},
  {"SignalFftAutoScale", "AddFftAutoScale"}, {"SignalFilterBank", "AddFilterBank"},
  {"SignalFilterBankLog", "AddFilterBankLog"},
  {"SignalFilterBankSpectralSubtraction", "AddFilterBankSpectralSubtraction"},
  {"SignalFilterBankSquareRoot", "AddFilterBankSquareRoot"}, {"SignalFramer", "AddFramer"},
  {"SignalIrfft", "AddIrfft"}, {"SignalOverlapAdd", "AddOverlapAdd"}, {"SignalPCAN", "AddPCAN"},
  {"SignalRfft", "AddRfft"}, {"SignalStacker", "AddStacker"}, {"SignalWindow", "AddWindow"},
});
// clang-format on

constexpr int kInt4 = 17;
/// Far from overflow even when summed over every tensor.
constexpr double kHuge = 1e12;

Shape sizesOf(const wire::Tensor *tensor) { return tensor ? intsOf(tensor->shape()) : Shape(); }

int64_t sizeAt(const wire::Tensor *tensor, size_t axis) {
  const Shape sizes = sizesOf(tensor);
  return axis < sizes.size() ? std::max<int64_t>(sizes[axis], 0) : 1;
}

int64_t elementsOf(const wire::Tensor *tensor) {
  double count = tensor ? 1 : 0;
  for (const int64_t size : sizesOf(tensor))
    count = std::min(count * static_cast<double>(std::max<int64_t>(size, 0)), kHuge);
  return static_cast<int64_t>(count);
}

int64_t scalesOf(const wire::Tensor *tensor) {
  return tensor && tensor->quantization()
             ? static_cast<int64_t>(countOf(tensor->quantization()->scale()))
             : 0;
}

bool holds(const wire::Tensor *tensor, DType dtype) {
  return tensor && tensor->type() == tensorTypeOf(dtype);
}

/// A kernel is shown each operand and result as a whole tensor, with a copy of its zero points.
int64_t temporaryBytesOf(const StoredOperator &op) {
  auto shown = [](const wire::Tensor *tensor) {
    return !tensor ? 0 : 64 + (scalesOf(tensor) > 0 ? 32 + 4 * scalesOf(tensor) : 0);
  };
  int64_t bytes = 0;
  for (size_t i = 0; i < countOf(op.stored.inputs()); ++i)
    bytes += shown(op.input(i));
  for (size_t i = 0; i < countOf(op.stored.outputs()); ++i)
    bytes += shown(op.output(i));
  const StringRef name = op.name();
  const bool looksTwice = name.contains("conv") || kindOf(kReductionBuiltins, name) ||
                          llvm::is_contained({"concatenation", "div", "elu", "leaky_relu",
                                              "logistic", "mul", "select_v2", "tanh"},
                                             name);
  return looksTwice ? 2 * bytes : bytes;
}

void addProduct(const StoredOperator &op, KernelMemory &memory) {
  const StringRef name = op.name();
  const wire::Tensor *weights = op.input(1);
  // A multiplier and a shift for each channel, which convolutions keep even for floats.
  if (name != "fully_connected" || scalesOf(weights) > 1)
    memory.computed = 2 * aligned(4 * sizeAt(weights, name == "depthwise_conv_2d" ? 3 : 0));
  if (weights && weights->type() == kInt4)
    memory.scratch.push_back(elementsOf(weights));
  if (name == "transpose_conv" && !holds(op.output(0), DType::F32))
    memory.scratch.push_back(elementsOf(op.output(0)) * (holds(op.output(0), DType::I16) ? 8 : 4));
}

void addDetection(MLIRContext *context, const StoredOperator &op, KernelMemory &memory) {
  const auto *bytes = op.stored.custom_options();
  const mlir::DictionaryAttr options =
      decodeOptions(context, bytes ? llvm::toStringRef({bytes->data(), bytes->size()}) : "");
  auto count = [&](StringRef name) {
    const auto number = options.getAs<mlir::IntegerAttr>(name);
    return number ? std::clamp<int64_t>(number.getValue().getSExtValue(), 0, 1 << 20) : 0;
  };
  const int64_t boxes = sizeAt(op.input(0), 1);
  const int64_t most = count("max_detections");
  memory.fixed = 128;
  memory.scratch = {boxes, 4 * elementsOf(op.input(1))};
  for (const int64_t words : Shape{4, 1, 1, 1, most, most, most,
                                   std::max(count("num_classes"), most), std::min(boxes, most)})
    memory.scratch.push_back(4 * words * boxes);
}

const flatbuffers::Table *optionsOf(const StoredOperator &op) {
  return op.stored.builtin_options_type() == op.row()->optionsType
             ? reinterpret_cast<const flatbuffers::Table *>(op.stored.builtin_options())
             : nullptr;
}

flatbuffers::voffset_t slotOf(const Operator &row, const Option *option) {
  return flatbuffers::FieldIndexToOffset(option - row.options.begin());
}

const Option *findOption(const Operator &row, StringRef name) {
  return llvm::find_if(row.options, [&](const Option &option) { return option.name == name; });
}

const wire::OperatorCode &codeOf(const StoredOperator &op) {
  return *op.model.operator_codes()->Get(op.stored.opcode_index());
}

} // namespace

const Operator *StoredOperator::row() const {
  return findOperator(
      std::max<int>(codeOf(*this).builtin_code(), codeOf(*this).deprecated_builtin_code()));
}

StringRef StoredOperator::name() const {
  return row() ? row()->name : textOf(codeOf(*this).custom_code());
}

const wire::Tensor *StoredOperator::input(size_t i) const {
  return i < countOf(stored.inputs()) && stored.inputs()->Get(i) >= 0
             ? subgraph.tensors()->Get(stored.inputs()->Get(i))
             : nullptr;
}

const wire::Tensor *StoredOperator::output(size_t i) const {
  return i < countOf(stored.outputs()) ? subgraph.tensors()->Get(stored.outputs()->Get(i))
                                       : nullptr;
}

int64_t StoredOperator::integer(StringRef option) const {
  const Option *field = findOption(*row(), option);
  const flatbuffers::Table *table = optionsOf(*this);
  if (!table)
    return field->fallback;
  return field->type == Option::Type::Byte ? table->GetField<uint8_t>(slotOf(*row(), field), 0)
                                           : table->GetField<int32_t>(slotOf(*row(), field), 0);
}

StringRef StoredOperator::text(StringRef option) const {
  const flatbuffers::Table *table = optionsOf(*this);
  return table ? textOf(table->GetPointer<const flatbuffers::String *>(
                     slotOf(*row(), findOption(*row(), option))))
               : "";
}

int64_t bytesOf(const wire::Tensor *tensor) {
  if (!tensor)
    return 0;
  if (tensor->type() == kInt4 || tensor->type() > tensorTypeOf(DType::BF16))
    return elementsOf(tensor);
  const DType dtype = dtypeOfTensorType(tensor->type());
  return elementsOf(tensor) * static_cast<int64_t>(isData(dtype) ? sizeOf(dtype) : 4);
}

KernelMemory memoryOf(MLIRContext *context, const StoredOperator &op) {
  const StringRef name = op.name();
  KernelMemory memory{.temporary = temporaryBytesOf(op)};
  for (const auto &[bytes, builtins] : kFixedBytes)
    if (llvm::is_contained(llvm::split(builtins, ' '), name))
      memory.fixed = bytes;
  const int64_t rank = std::ssize(sizesOf(op.input(0)));
  if (name.contains("conv") || name == "fully_connected") {
    addProduct(op, memory);
  } else if (name == "batch_matmul") {
    for (const size_t side : {0, 1})
      if (side == 0 ? op.integer("adj_x") : !op.integer("adj_y"))
        memory.computed += 64 + aligned(bytesOf(op.input(side)));
  } else if (name == "softmax" && holds(op.input(0), DType::I16)) {
    memory.computed = 2 * aligned(int64_t{2} * 513);
  } else if (name == "log_softmax" && holds(op.input(0), DType::F32)) {
    memory.fixed = 0;
  } else if (kindOf(kReductionBuiltins, name)) {
    memory.scratch = {4 * rank, 4 * elementsOf(op.input(1))};
    if ((name == "mean" || name == "sum") && !holds(op.input(0), DType::F32))
      memory.scratch.insert(memory.scratch.begin(), 4 * elementsOf(op.output(0)));
  } else if (name == "add_n") {
    memory.scratch = {8 * static_cast<int64_t>(countOf(op.stored.inputs()))};
  } else if (name == "mirror_pad") {
    memory.scratch.assign(2, 4 * rank);
  } else if (name == "svdf") {
    memory.scratch = {4 * sizeAt(op.input(0), 0) * sizeAt(op.input(1), 0),
                      4 * elementsOf(op.output(0))};
  } else if (name == "unidirectional_sequence_lstm") {
    memory.scratch.assign(4, bytesOf(op.input(19)));
  } else if (name == nn::kDetection) {
    addDetection(context, op, memory);
  }
  return memory;
}

std::string resolverMethodOf(const Operator &row) {
  std::string method = "Add";
  for (const StringRef word : llvm::split(row.name, '_'))
    method += llvm::StringSwitch<std::string>(word)
                  .Cases({"2d", "lstm"}, word.upper())
                  .Case("matmul", "MatMul")
                  .Case("cumsum", "CumSum")
                  .Case("padv2", "PadV2")
                  .Default(cat(word.take_front().upper(), word.drop_front()));
  return method;
}

StringRef resolverMethodOf(StringRef custom) {
  for (const auto &[name, method] : kCustomMethods)
    if (name == custom)
      return method;
  return "";
}

} // namespace lathe::tfl
