// The flatbuffer holds only the graph, and is written last. The constants follow it in the file:
// each is evaluated, written and dropped in turn, and its place is then patched into the graph.
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Expression.h"
#include "Dialect/NN/IR/Module.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/Files/Metadata.h"
#include "Target/LiteRT/Files/Options.h"
#include "Target/LiteRT/Files/Tensors.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Micro/Arena.h"
#include "Target/LiteRT/Releases.h"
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

bool isNamed(Operation *op, StringRef name) { return op && op->getName().getStringRef() == name; }

/// A file from some offset on.
struct FilePart {
  const AtomicFile &whole;
  uint64_t start;

  void writeAt(uint64_t offset, StringRef bytes) const { whole.writeAt(start + offset, bytes); }
};

class Writer {
public:
  explicit Writer(ModuleOp module)
      : module(module), subgraphs(nn::signaturesOf(module)), signatureCount(subgraphs.size()) {
    for (auto [index, function] : llvm::enumerate(subgraphs))
      subgraphIndices[function.getName()] = static_cast<int32_t>(index);
    for (FuncOp function : module.getOps<FuncOp>())
      if (subgraphIndices.try_emplace(function.getName(), subgraphs.size()).second)
        subgraphs.push_back(function);
  }

  void write(const FilePart &file, function_ref<void(double)> progress) {
    buildModel();
    const wire::Model &model = *wire::GetModel(builder.GetBufferPointer());
    std::map<std::array<uint64_t, 3>, uint32_t> buffersByContent;
    uint64_t end = builder.GetSize();
    // Signatures that share weights make them in the same way, and need not make them again.
    std::map<nn::Identity, uint32_t> buffersByIdentity;
    uint64_t done = 0;
    for (auto [i, constant] : llvm::enumerate(constants)) {
      done +=
          kAlignment + (constant.value ? packedSizeOf(constant.value) : constant.bytes.view.size());
      if (progress)
        progress(static_cast<double>(done) / static_cast<double>(constantBytes));
      flatbuffers::Table *tensor =
          asTable(model.subgraphs()->Get(constant.subgraph)->tensors()->Get(constant.tensor));
      uint32_t *known =
          constant.value ? &buffersByIdentity[nn::identityOf(constant.value)] : nullptr;
      if (known && *known != 0) {
        tensor->SetField<uint32_t>(wire::Tensor::VT_BUFFER, *known);
        continue;
      }
      const Bytes bytes = constant.value ? packElements(constant.value) : constant.bytes;
      const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes.view));
      const auto [buffer, isNew] =
          buffersByContent.try_emplace({hash.low64, hash.high64, bytes.view.size()}, i + 1);
      if (isNew)
        end = append(file, end, bytes.view, *model.buffers()->Get(i + 1));
      tensor->SetField<uint32_t>(wire::Tensor::VT_BUFFER, buffer->second);
      if (known) {
        *known = buffer->second;
        nn::releaseConstant(constant.value);
      }
    }
    // XNNPACK reads a little past the end of a constant.
    file.writeAt(end, std::string(kAlignment, '\0'));
    file.writeAt(end + kAlignment, appendedArchiveOf(module, end + kAlignment));
    file.writeAt(0,
                 {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()});
  }

private:
  struct Constant {
    /// Null for one that the graph does not hold, such as a table of scales.
    Value value;
    Bytes bytes;
    size_t subgraph;
    size_t tensor;
  };

  /// Writes a buffer's bytes after `end`, and returns the new end.
  uint64_t append(const FilePart &file, uint64_t end, StringRef bytes, const wire::Buffer &buffer) {
    const uint64_t start = llvm::alignTo(end + 4, kAlignment);
    // The file may have been written before, so gaps are not sure to be zeros.
    file.writeAt(end, std::string(start - end, '\0'));
    file.writeAt(start, bytes);
    if (buffer.offset() != 0) {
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

  /// Other tools look a tensor up by its name alone, in whichever subgraph it is.
  std::string uniqueName(StringRef name) {
    const unsigned repeat = namesUsed[name]++;
    return repeat == 0 ? name.str() : uniqueName(cat(name, ";", repeat));
  }

  /// The buffer of the tensor that is added next.
  uint32_t addBuffer(Value value, const Bytes &bytes = {}) {
    constants.push_back({value, bytes, current, tensors.size()});
    constantBytes += kAlignment + (value ? packedSizeOf(value) : bytes.view.size());
    return constants.size();
  }

  int32_t addTable(const Tensor &table, StringRef name) {
    return addTensor(nn::typeOf(module.getContext(), table.spec()), name, 0,
                     addBuffer(nullptr, table.bytes()));
  }

  Offset<wire::Quantization> quantizationOf(Type type, StringRef name) {
    if (quantizations.contains(type))
      return quantizations[type];
    const size_t before = tensors.size();
    const auto written = writeQuantization(
        builder, type, [&](const Tensor &table) { return addTable(table, cat(name, "/blocks")); });
    // That of blocks points to tensors of its own subgraph.
    if (tensors.size() == before)
      quantizations[type] = written;
    return written;
  }

  int32_t addTensor(Type type, StringRef name, Offset<wire::Quantization> quantization,
                    uint32_t buffer = 0, bool isVariable = false,
                    Offset<wire::Sparsity> sparsity = 0) {
    const Spec spec = nn::specOf(type);
    std::vector<int32_t> shape;
    std::vector<int32_t> signature;
    for (const int64_t size : spec.shape.value_or(Shape())) {
      LATHE_REQUIRE(size <= INT32_MAX, quote(name), " is ", spec,
                    ", and LiteRT's sizes have 32 bits");
      shape.push_back(size == kDynamic ? 1 : static_cast<int32_t>(size));
      signature.push_back(size == kDynamic ? -1 : static_cast<int32_t>(size));
    }
    const auto storedShape = builder.CreateVector(shape);
    const auto storedName = text(uniqueName(name));
    tensors.push_back(wire::CreateTensor(builder, storedShape, storedTypeCodeOf(type), buffer,
                                         storedName, quantization, isVariable, sparsity,
                                         shape == signature ? 0 : builder.CreateVector(signature),
                                         spec.shape.has_value()));
    return static_cast<int32_t>(tensors.size() - 1);
  }

  int32_t addTensor(Value value, StringRef name) {
    Operation *maker = value.getDefiningOp();
    const bool isVariable = isNamed(maker, kVariable);
    const void *identity =
        isVariable ? maker->getAttr("key").getAsOpaquePointer() : value.getAsOpaquePointer();
    if (const auto known = indices.find(identity); known != indices.end())
      return known->second;
    const Type type = value.getType();
    const auto quantization = quantizationOf(type, name);
    if (isNamed(maker, kSparse))
      return indices[identity] =
                 addTensor(type, name, quantization, addBuffer(maker->getOperand(0)), false,
                           writeSparsity(builder, maker));
    return indices[identity] =
               addTensor(type, name, quantization, nn::isConstant(value) ? addBuffer(value) : 0,
                         isVariable || (maker && maker->hasAttr(kStartsState)));
  }

  /// The place of the op's code among the model's.
  uint32_t addCode(Operation *op, const Operator *row) {
    StringRef custom = op->getName().getStringRef();
    LATHE_CHECK(row || custom.consume_front(kCustom), "", op->getName(), " cannot be written");
    const auto code = codes.insert({{row ? row->code : kCustomCode, row ? "" : custom}, 1}).first;
    code->second = std::max(code->second, writtenVersionOf(op));
    return code - codes.begin();
  }

  Offset<wire::Operator> buildOperator(Operation *op) {
    const Operator *row = findOperator(op);
    const StringRef layer = nn::layerOf(op);
    std::vector<int32_t> outputs;
    std::vector<int32_t> inputs;
    std::vector<int32_t> intermediates;
    for (const Value result : op->getResults())
      outputs.push_back(addTensor(result, layer));
    for (const Value operand : op->getOperands())
      inputs.push_back(isa<mlir::NoneType>(operand.getType()) ? -1 : addTensor(operand, layer));
    if (auto types = op->getAttrOfType<mlir::ArrayAttr>(kIntermediates))
      for (const Type type : types.getAsValueRange<mlir::TypeAttr>())
        intermediates.push_back(addTensor(type, layer, quantizationOf(type, layer)));

    const auto storedInputs = builder.CreateVector(inputs);
    const auto storedOutputs = builder.CreateVector(outputs);
    const auto storedIntermediates =
        intermediates.empty() ? 0 : builder.CreateVector(intermediates);
    const auto options = row ? writeOptions(*row, op, subgraphIndices, builder) : 0;
    auto custom = op->getAttrOfType<mlir::StringAttr>(kCustomOptions);
    const auto storedCustom = custom && !custom.empty() ? alignedBytes(custom) : 0;
    wire::OperatorBuilder stored(builder);
    stored.add_opcode_index(addCode(op, row));
    stored.add_inputs(storedInputs);
    stored.add_outputs(storedOutputs);
    stored.add_intermediates(storedIntermediates);
    stored.add_custom_options(storedCustom);
    if (row && row->optionsType > kSecondUnion) {
      stored.add_builtin_options_2_type(row->optionsType - kSecondUnion);
      stored.add_builtin_options_2(options);
    } else if (row) {
      stored.add_builtin_options_type(row->optionsType);
      stored.add_builtin_options(options);
    }
    return stored.Finish();
  }

  Offset<flatbuffers::Vector<uint8_t>> alignedBytes(StringRef bytes) {
    builder.ForceVectorAlignment(bytes.size(), 1, kAlignment);
    return builder.CreateVector(bytes.bytes_begin(), bytes.size());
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
    std::vector<Offset<wire::TensorMap>> namedInputs;
    std::vector<Offset<wire::TensorMap>> namedOutputs;
    const auto inputs = addPorts(function.getArguments(), nn::inputsOf(function), namedInputs);
    const auto outputs =
        addPorts(function.front().back().getOperands(), nn::outputsOf(function), namedOutputs);
    std::vector<Offset<wire::Operator>> stored;
    for (Operation &op : function.front().without_terminator())
      if (!nn::isConstant(&op) &&
          !llvm::is_contained({kNoValue, kVariable, kSparse}, op.getName().getStringRef()))
        stored.push_back(buildOperator(&op));
    if (hasMetadata(module, kOfflinePlan))
      for (int64_t i = 0; i < kSpareTensors; ++i)
        addTensor(nn::typeOf(module.getContext(), {DType::I8, Shape{0}}), "spare", 0);
    const std::string name = function.getName().str();
    if (current < signatureCount)
      signatures.push_back(wire::CreateSignatureDefDirect(builder, &namedInputs, &namedOutputs,
                                                          name.c_str(), current));
    if (auto keys = function->getAttrOfType<mlir::ArrayAttr>(kOtherKeys))
      for (const StringRef key : keys.getAsValueRange<mlir::StringAttr>())
        signatures.push_back(wire::CreateSignatureDefDirect(builder, &namedInputs, &namedOutputs,
                                                            key.str().c_str(), current));
    return wire::CreateSubGraphDirect(builder, &tensors, &inputs, &outputs, &stored, name.c_str());
  }

  void buildModel() {
    const auto noBytes = builder.CreateVector(std::vector<uint8_t>());
    std::vector<Offset<wire::SubGraph>> stored;
    for (; current < subgraphs.size(); ++current)
      stored.push_back(buildSubgraph(subgraphs[current]));
    std::vector<Offset<wire::OperatorCode>> storedCodes;
    for (const auto &[identity, version] : codes) {
      const auto [code, custom] = identity;
      storedCodes.push_back(
          wire::CreateOperatorCode(builder, static_cast<int8_t>(std::min(code, 127)),
                                   code == kCustomCode ? text(custom) : 0, version, code));
    }
    std::vector buffers{wire::CreateBuffer(builder)};
    for (size_t i = 0; i < constants.size(); ++i)
      buffers.push_back(constantBytes > kInlineLimit ? wire::CreateBuffer(builder, 0, 1, 1)
                                                     : wire::CreateBuffer(builder, noBytes));
    std::vector<Offset<wire::Metadata>> metadata;
    auto entries = metadataOf(module);
    if (std::string release = minRuntimeOf(module); !release.empty()) {
      release.resize(16);
      entries.emplace_back("min_runtime_version", release);
    }
    if (constantBytes > kInlineLimit)
      entries.emplace_back("buffer_location", "outside flatbuffers");
    for (const auto &[name, bytes] : entries) {
      metadata.push_back(wire::CreateMetadata(builder, text(name), buffers.size()));
      buffers.push_back(wire::CreateBuffer(builder, alignedBytes(bytes)));
    }
    wire::FinishModelBuffer(builder, wire::CreateModelDirect(builder, 3, &storedCodes, &stored,
                                                             kWriterName, &buffers, nullptr,
                                                             metadata.empty() ? nullptr : &metadata,
                                                             &signatures));
  }

  ModuleOp module;
  flatbuffers::FlatBufferBuilder builder;
  SmallVector<FuncOp> subgraphs;
  SubgraphIndices subgraphIndices;
  size_t signatureCount;
  std::vector<Offset<wire::SignatureDef>> signatures;
  /// The version of each builtin code and custom name that is used.
  llvm::MapVector<std::pair<int, StringRef>, int> codes;
  std::vector<Constant> constants;
  uint64_t constantBytes = 0;
  llvm::DenseMap<Type, Offset<wire::Quantization>> quantizations;

  size_t current = 0;
  std::vector<Offset<wire::Tensor>> tensors;
  /// By value, or for a variable by key.
  llvm::DenseMap<const void *, int32_t> indices;
  llvm::StringMap<unsigned> namesUsed;
};

} // namespace

void writeFile(ModuleOp module, const AtomicFile &file, uint64_t offset,
               function_ref<void(double)> progress) {
  Writer(module).write({file, offset}, progress);
}

} // namespace lathe::tfl
