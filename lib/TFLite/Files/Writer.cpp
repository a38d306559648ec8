// The flatbuffer holds only the graph, and is written last. The constants follow it in the file:
// each is evaluated, written and dropped in turn, and its place is then patched into the graph.
#include "NN/IR/Constants.h"
#include "NN/IR/Module.h"
#include "TFLite/Files/Options.h"
#include "TFLite/Files/Strings.h"
#include "TFLite/TFLite.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/xxhash.h"

namespace lathe::tfl {
namespace {

using flatbuffers::Offset;

constexpr size_t kAlignment = 16;
/// Offsets inside a flatbuffer have 31 bits. Past this, buffers give their place in the file.
constexpr uint64_t kInlineLimit = (uint64_t{1} << 31) - (64 << 20);

flatbuffers::Table *asTable(const void *table) {
  return static_cast<flatbuffers::Table *>(const_cast<void *>(table));
}

class Writer {
public:
  explicit Writer(ModuleOp module)
      : subgraphs(nn::signaturesOf(module)), signatureCount(subgraphs.size()) {
    for (const FuncOp function : module.getOps<FuncOp>())
      if (!llvm::is_contained(subgraphs, function))
        subgraphs.push_back(function);
  }

  void write(const AtomicFile &file) {
    buildModel();
    const wire::Model &model = *wire::GetModel(builder.GetBufferPointer());
    std::map<std::array<uint64_t, 3>, uint32_t> buffersByContent;
    uint64_t end = builder.GetSize();
    for (auto [i, constant] : llvm::enumerate(constants)) {
      const Tensor tensor = nn::constantValue(constant.value);
      const Bytes bytes = tensor.dtype() == DType::String ? packStrings(tensor) : tensor.bytes();
      const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes.view));
      const auto [buffer, isNew] =
          buffersByContent.try_emplace({hash.low64, hash.high64, bytes.view.size()}, i + 1);
      if (isNew)
        end = append(file, end, bytes.view, *model.buffers()->Get(i + 1));
      asTable(model.subgraphs()->Get(constant.subgraph)->tensors()->Get(constant.tensor))
          ->SetField<uint32_t>(wire::Tensor::VT_BUFFER, buffer->second);
      nn::releaseConstant(constant.value);
    }
    // XNNPACK reads a little past the end of a constant.
    file.writeAt(end, std::string(kAlignment, '\0'));
    file.writeAt(0,
                 {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
  }

private:
  struct Constant {
    Value value;
    size_t subgraph;
    size_t tensor;
  };

  /// Writes a buffer's bytes after `end`, and returns the new end.
  uint64_t append(const AtomicFile &file, uint64_t end, StringRef bytes,
                  const wire::Buffer &buffer) {
    const uint64_t start = llvm::alignTo(end + 4, kAlignment);
    file.writeAt(start, bytes);
    if (isLarge) {
      asTable(&buffer)->SetField<uint64_t>(wire::Buffer::VT_OFFSET, start);
      asTable(&buffer)->SetField<uint64_t>(wire::Buffer::VT_SIZE, bytes.size());
    } else {
      const auto length = static_cast<uint32_t>(bytes.size());
      file.writeAt(start - 4, {reinterpret_cast<const char *>(&length), 4});
      uint8_t *field = asTable(&buffer)->GetAddressOf(wire::Buffer::VT_DATA);
      flatbuffers::WriteScalar<uint32_t>(field, start - 4 - (field - builder.GetBufferPointer()));
    }
    return start + bytes.size();
  }

  Offset<flatbuffers::String> text(StringRef value) {
    return builder.CreateSharedString(value.data(), value.size());
  }

  int32_t addTensor(Value value, StringRef name) {
    const auto [entry, isNew] = indices.try_emplace(value, tensors.size());
    if (!isNew)
      return entry->second;
    const Spec spec = nn::specOf(value);
    std::vector<int32_t> shape;
    std::vector<int32_t> signature;
    for (const int64_t size : spec.shape.value_or(Shape())) {
      LATHE_REQUIRE(size <= INT32_MAX, quote(name), " is ", spec,
                    ", and LiteRT's sizes have 32 bits");
      shape.push_back(size == kDynamic ? 1 : static_cast<int32_t>(size));
      signature.push_back(size == kDynamic ? -1 : static_cast<int32_t>(size));
    }
    const bool isConstant = nn::isConstant(value);
    if (isConstant) {
      constants.push_back({value, current, tensors.size()});
      constantBytes += elementCount(spec.dims()) * sizeOf(spec.dtype) + kAlignment;
    }
    const unsigned repeat = namesUsed[name]++;
    const auto storedShape = builder.CreateVector(shape);
    const auto storedName = text(repeat == 0 ? name.str() : cat(name, ";", repeat));
    tensors.push_back(wire::CreateTensor(
        builder, storedShape, static_cast<int8_t>(tensorTypeOf(spec.dtype)),
        isConstant ? constants.size() : 0, storedName, 0, false, 0,
        shape == signature ? 0 : builder.CreateVector(signature), spec.shape.has_value()));
    return entry->second;
  }

  Offset<wire::Operator> buildOperator(Operation *op) {
    const Operator *row = findOperator(op);
    LATHE_REQUIRE(row, "internal error: ", op->getName(), " cannot be written");
    std::vector<int32_t> outputs;
    std::vector<int32_t> inputs;
    for (const Value result : op->getResults())
      outputs.push_back(addTensor(result, nn::layerOf(op)));
    for (const Value operand : op->getOperands())
      inputs.push_back(
          isa<mlir::NoneType>(operand.getType()) ? -1 : addTensor(operand, nn::layerOf(op)));
    const auto code = codes.insert({row->code, 1}).first;
    code->second = std::max(code->second, versionOf(op));
    const auto options = writeOptions(*row, op, subgraphs, builder);
    return wire::CreateOperatorDirect(builder, code - codes.begin(), &inputs, &outputs,
                                      row->optionsType, options);
  }

  std::vector<int32_t> addPorts(ValueRange values, ArrayRef<nn::Port> ports,
                                std::vector<Offset<wire::TensorMap>> &named) {
    std::vector<int32_t> added;
    for (auto [value, port] : llvm::zip(values, ports)) {
      added.push_back(addTensor(value, port.name));
      if (current < signatureCount)
        named.push_back(wire::CreateTensorMap(builder, text(port.name), added.back()));
    }
    return added;
  }

  Offset<wire::SubGraph> buildSubgraph(FuncOp function) {
    tensors.clear();
    indices.clear();
    namesUsed.clear();
    std::vector<Offset<wire::TensorMap>> namedInputs;
    std::vector<Offset<wire::TensorMap>> namedOutputs;
    const auto inputs = addPorts(function.getArguments(), nn::inputsOf(function), namedInputs);
    const auto outputs =
        addPorts(function.front().back().getOperands(), nn::outputsOf(function), namedOutputs);
    std::vector<Offset<wire::Operator>> stored;
    for (Operation &op : function.front().without_terminator())
      if (!nn::isConstant(&op) && op.getName().getStringRef() != kNoValue)
        stored.push_back(buildOperator(&op));
    const std::string name = function.getName().str();
    if (current < signatureCount)
      signatures.push_back(wire::CreateSignatureDefDirect(builder, &namedInputs, &namedOutputs,
                                                          name.c_str(), current));
    return wire::CreateSubGraphDirect(builder, &tensors, &inputs, &outputs, &stored, name.c_str());
  }

  void buildModel() {
    const auto noBytes = builder.CreateVector(std::vector<uint8_t>());
    std::vector<Offset<wire::SubGraph>> stored;
    for (; current < subgraphs.size(); ++current)
      stored.push_back(buildSubgraph(subgraphs[current]));
    std::vector<Offset<wire::OperatorCode>> storedCodes;
    for (const auto &[code, version] : codes)
      storedCodes.push_back(wire::CreateOperatorCode(
          builder, static_cast<int8_t>(std::min(code, 127)), 0, version, code));
    isLarge = constantBytes > kInlineLimit;
    std::vector buffers{wire::CreateBuffer(builder)};
    for (size_t i = 0; i < constants.size(); ++i)
      buffers.push_back(isLarge ? wire::CreateBuffer(builder, 0, 1, 1)
                                : wire::CreateBuffer(builder, noBytes));
    wire::FinishModelBuffer(builder, wire::CreateModelDirect(builder, 3, &storedCodes, &stored,
                                                             "Tensorlathe", &buffers, nullptr,
                                                             nullptr, &signatures));
  }

  flatbuffers::FlatBufferBuilder builder;
  SmallVector<FuncOp> subgraphs;
  size_t signatureCount;
  std::vector<Offset<wire::SignatureDef>> signatures;
  /// The version of each builtin that is used.
  llvm::MapVector<int, int> codes;
  std::vector<Constant> constants;
  uint64_t constantBytes = 0;
  bool isLarge = false;

  size_t current = 0;
  std::vector<Offset<wire::Tensor>> tensors;
  llvm::DenseMap<Value, int32_t> indices;
  llvm::StringMap<unsigned> namesUsed;
};

} // namespace

void writeFile(ModuleOp module, const AtomicFile &file) { Writer(module).write(file); }

StringRef layerOfTensor(StringRef name) {
  const auto [layer, repeat] = name.rsplit(';');
  return llvm::all_of(repeat, llvm::isDigit) ? layer : name;
}

} // namespace lathe::tfl
