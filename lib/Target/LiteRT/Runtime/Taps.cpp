#include "Target/LiteRT/Runtime/Taps.h"

#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

using flatbuffers::Offset;

constexpr size_t kAlignment = 16;

flatbuffers::Table *asTable(const void *table) {
  return static_cast<flatbuffers::Table *>(const_cast<void *>(table));
}

class Tapper {
public:
  Tapper(const Bytes &file, bool traces)
      : file(file), model(*wire::GetModel(file.view.data())), traces(traces),
        reserved(
            llvm::alignTo(std::min<size_t>(file.view.size(), INT32_MAX - (48 << 20)), kAlignment)),
        builder(reserved + (32 << 20)) {}

  Tapped tap() {
    // The file's place is kept free, so that new tables can refer to those in it.
    uint8_t *unused = nullptr;
    builder.ForceVectorAlignment(reserved, 1, kAlignment);
    builder.CreateUninitializedVector(reserved, 1, &unused);
    buildRoot();
    const size_t headSize = builder.GetSize() - reserved;
    // XNNPACK reads a little past the end of a constant.
    Tensor whole(DType::U8, static_cast<int64_t>(headSize + file.view.size() + kAlignment));
    char *copy = std::copy_n(builder.GetBufferPointer(), headSize, whole.mutableData<char>());
    constexpr size_t kChunk = 8 << 20;
    for (size_t at = 0; at < file.view.size(); at += kChunk) {
      llvm::copy(file.view.substr(at, kChunk), copy + at);
      releasePages(file.view.substr(at, kChunk));
    }
    shiftFileOffsets(*wire::GetModel(copy), headSize);
    hideState(*wire::GetModel(copy));
    return {whole.bytes(), std::move(inner)};
  }

private:
  template <typename T>
  Offset<T> existing(const T *object) const {
    const size_t at = reinterpret_cast<const char *>(object) - file.view.data();
    LATHE_REQUIRE(!object || at < reserved, "its graph is too large");
    return object ? reserved - at : 0;
  }

  template <typename T>
  std::vector<Offset<T>> allExisting(const flatbuffers::Vector<Offset<T>> *objects) const {
    std::vector<Offset<T>> offsets;
    for (size_t i = 0; i < countOf(objects); ++i)
      offsets.push_back(existing(objects->Get(i)));
    return offsets;
  }

  [[nodiscard]] bool is(const wire::Operator &op, StringRef name) const {
    const wire::OperatorCode &code = *model.operator_codes()->Get(op.opcode_index());
    return std::max<int>(code.builtin_code(), code.deprecated_builtin_code()) ==
           findOperator(name)->code;
  }

  static const flatbuffers::Table &optionsOf(const wire::Options *options) {
    return *asTable(options);
  }

  /// What is computed from constants is left out: XNNPACK takes it as weights only if nothing else
  /// reads it.
  std::vector<Tapped::Inner> innerOf(const wire::SubGraph &source) const {
    std::vector<Tapped::Inner> found;
    std::map<int64_t, std::string> variables;
    const Shape arguments = intsOf(source.inputs());
    std::set<int64_t> varying(arguments.begin(), arguments.end());
    for (size_t i = 0; i < countOf(source.operators()); ++i) {
      const wire::Operator &op = *source.operators()->Get(i);
      const Shape inputs = intsOf(op.inputs());
      const Shape outputs = intsOf(op.outputs());
      if (is(op, "var_handle") && op.builtin_options() && outputs.size() == 1) {
        constexpr flatbuffers::voffset_t kSharedName = 6;
        variables[outputs[0]] = textOf(
            optionsOf(op.builtin_options()).GetPointer<const flatbuffers::String *>(kSharedName));
        varying.insert(outputs[0]);
      } else if (is(op, "assign_variable") && inputs.size() == 2) {
        found.push_back({static_cast<int32_t>(inputs[1]), variables[inputs[0]]});
      } else if (llvm::any_of(inputs, [&](int64_t input) { return varying.contains(input); })) {
        varying.insert(outputs.begin(), outputs.end());
        for (const int64_t output : outputs)
          found.push_back({static_cast<int32_t>(output)});
      }
    }
    return found;
  }

  /// The subgraphs of loops, branches and the initializer. Those of composites are not run as they
  /// stand.
  [[nodiscard]] std::set<int32_t> regions() const {
    std::set<int32_t> found;
    for (const wire::SubGraph *source : *model.subgraphs())
      for (size_t i = 0; i < countOf(source->operators()); ++i)
        if (const wire::Operator &op = *source->operators()->Get(i);
            op.builtin_options() && (is(op, "while") || is(op, "if") || is(op, "call_once")))
          for (const flatbuffers::voffset_t field : {4, 6})
            found.insert(optionsOf(op.builtin_options()).GetField<int32_t>(field, 0));
    return found;
  }

  Offset<wire::SubGraph> withTap(const wire::SubGraph &source, uint32_t index, bool isSignature) {
    if (traces)
      inner[index] = innerOf(source);
    std::vector<int32_t> tapped;
    for (const Tapped::Inner &one : inner[index])
      tapped.push_back(one.tensor);
    if (isSignature)
      llvm::append_range(tapped, intsOf(source.outputs()));
    const auto inputs = builder.CreateVector(tapped);
    const auto none = builder.CreateVector(std::vector<int32_t>());
    const auto options = builder.CreateVector(reinterpret_cast<uint8_t *>(&index), sizeof index);
    std::vector operators = allExisting(source.operators());
    operators.push_back(wire::CreateOperator(builder, countOf(model.operator_codes()), inputs, none,
                                             0, 0, options));
    return wire::CreateSubGraph(builder, existing(source.tensors()), existing(source.inputs()),
                                isSignature ? none : existing(source.outputs()),
                                builder.CreateVector(operators), existing(source.name()));
  }

  void buildRoot() {
    std::set<uint32_t> entered;
    std::vector<Offset<wire::SignatureDef>> signatures;
    for (const StoredSignature &signature : storedSignaturesOf(model)) {
      entered.insert(signature.subgraph);
      std::vector<Offset<wire::TensorMap>> inputs;
      const std::vector<Offset<wire::TensorMap>> outputs;
      for (const int64_t tensor : intsOf(model.subgraphs()->Get(signature.subgraph)->inputs()))
        inputs.push_back(wire::CreateTensorMapDirect(builder, cat(inputs.size()).c_str(), tensor));
      // In order whether or not LiteRT sorts them.
      const std::string key = cat(1000000 + signatures.size());
      signatures.push_back(wire::CreateSignatureDefDirect(builder, &inputs, &outputs, key.c_str(),
                                                          signature.subgraph));
    }
    std::vector subgraphs = allExisting(model.subgraphs());
    inner.resize(subgraphs.size());
    const std::set<int32_t> traced = traces ? regions() : std::set<int32_t>();
    for (uint32_t i = 0; i < subgraphs.size(); ++i)
      if (entered.contains(i) || traced.contains(static_cast<int32_t>(i)) ||
          hasState(model.subgraphs()->Get(i)))
        subgraphs[i] = withTap(*model.subgraphs()->Get(i), i, entered.contains(i));
    std::vector codes = allExisting(model.operator_codes());
    codes.push_back(
        wire::CreateOperatorCodeDirect(builder, kCustomCode, kTap.data(), 1, kCustomCode));
    const auto storedCodes = builder.CreateVector(codes);
    const auto storedSubgraphs = builder.CreateVector(subgraphs);
    wire::FinishModelBuffer(
        builder, wire::CreateModel(builder, model.version(), storedCodes, storedSubgraphs,
                                   existing(model.description()), existing(model.buffers()),
                                   existing(model.metadata_buffer()), existing(model.metadata()),
                                   builder.CreateVector(signatures)));
  }

  static void hideState(const wire::Model &copy) {
    auto clear = [](const void *vector) {
      if (vector)
        flatbuffers::WriteScalar<flatbuffers::uoffset_t>(const_cast<void *>(vector), 0);
    };
    for (const wire::SubGraph *source : *copy.subgraphs()) {
      for (size_t i = 0; i < countOf(source->tensors()); ++i)
        asTable(source->tensors()->Get(i))->SetField<uint8_t>(wire::Tensor::VT_IS_VARIABLE, 0);
      for (size_t i = 0; i < countOf(source->operators()); ++i) {
        clear(source->operators()->Get(i)->intermediates());
        clear(source->operators()->Get(i)->mutating_variable_inputs());
      }
    }
  }

  /// Bytes outside the flatbuffer are found by their place in the file.
  static void shiftFileOffsets(const wire::Model &copy, uint64_t distance) {
    for (size_t i = 0; i < countOf(copy.buffers()); ++i)
      if (const wire::Buffer *buffer = copy.buffers()->Get(i); buffer->offset() > 1)
        asTable(buffer)->SetField<uint64_t>(wire::Buffer::VT_OFFSET, buffer->offset() + distance);
    for (const wire::SubGraph *source : *copy.subgraphs())
      for (size_t i = 0; i < countOf(source->operators()); ++i)
        if (const wire::Operator *op = source->operators()->Get(i);
            op->large_custom_options_offset() > 1)
          asTable(op)->SetField<uint64_t>(wire::Operator::VT_LARGE_CUSTOM_OPTIONS_OFFSET,
                                          op->large_custom_options_offset() + distance);
  }

  const Bytes &file;
  const wire::Model &model;
  const bool traces;
  const size_t reserved;
  flatbuffers::FlatBufferBuilder builder;
  std::vector<std::vector<Tapped::Inner>> inner;
};

} // namespace

bool hasState(const wire::SubGraph *source) {
  return source->tensors() &&
         llvm::any_of(*source->tensors(), [](const wire::Tensor *t) { return t->is_variable(); });
}

Tapped addTaps(const Bytes &file, bool traces) { return Tapper(file, traces).tap(); }

} // namespace lathe::tfl
