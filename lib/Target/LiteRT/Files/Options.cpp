#include "Target/LiteRT/Files/Options.h"

namespace lathe::tfl {
namespace {

constexpr const char *kDamaged = "an operator's options are damaged";
constexpr size_t kMaxOptions = 32;

flatbuffers::voffset_t slotOf(size_t index) { return flatbuffers::FieldIndexToOffset(index); }

/// Reads the fields of a table whose layout the file's verifier did not know.
struct Fields {
  const flatbuffers::Table *table;
  flatbuffers::Verifier &verifier;

  template <typename T>
  T scalar(flatbuffers::voffset_t slot, int64_t fallback) {
    LATHE_REQUIRE(!table || table->VerifyField<T>(verifier, slot, sizeof(T)), kDamaged);
    return table ? table->GetField<T>(slot, fallback) : static_cast<T>(fallback);
  }

  template <typename T>
  ArrayRef<T> vector(flatbuffers::voffset_t slot) {
    LATHE_REQUIRE(!table || table->VerifyOffset(verifier, slot), kDamaged);
    const auto *elements =
        table ? table->GetPointer<const flatbuffers::Vector<T> *>(slot) : nullptr;
    LATHE_REQUIRE(verifier.VerifyVector(elements), kDamaged);
    return elements ? ArrayRef(elements->data(), elements->size()) : ArrayRef<T>();
  }

  /// For elements that need more alignment than a vector is sure to have.
  template <typename T>
  std::vector<T> copy(flatbuffers::voffset_t slot) {
    const ArrayRef<T> stored = vector<T>(slot);
    std::vector<T> elements(stored.size());
    std::copy_n(reinterpret_cast<const char *>(stored.data()), stored.size() * sizeof(T),
                reinterpret_cast<char *>(elements.data()));
    return elements;
  }
};

Attribute readOption(Fields fields, const Option &option, flatbuffers::voffset_t slot,
                     ArrayRef<FuncOp> subgraphs, mlir::Builder make) {
  switch (option.type) {
  case Option::Type::Int:
    return make.getI64IntegerAttr(fields.scalar<int32_t>(slot, option.fallback));
  case Option::Type::Byte:
    return make.getI64IntegerAttr(fields.scalar<int8_t>(slot, option.fallback));
  case Option::Type::Long:
    return make.getI64IntegerAttr(fields.scalar<int64_t>(slot, option.fallback));
  case Option::Type::Float:
    return make.getF32FloatAttr(fields.scalar<float>(slot, option.fallback));
  case Option::Type::Ints:
    return make.getDenseI64ArrayAttr(llvm::to_vector_of<int64_t>(fields.vector<int32_t>(slot)));
  case Option::Type::Longs:
    return make.getDenseI64ArrayAttr(fields.copy<int64_t>(slot));
  case Option::Type::Floats:
    return make.getDenseF32ArrayAttr(fields.vector<float>(slot));
  case Option::Type::Text:
    return make.getStringAttr(llvm::toStringRef(fields.vector<uint8_t>(slot)));
  case Option::Type::Subgraph:
    break;
  }
  const auto index = fields.scalar<uint32_t>(slot, 0);
  LATHE_REQUIRE(index < subgraphs.size(), "there is no subgraph ", index);
  return mlir::FlatSymbolRefAttr::get(FuncOp(subgraphs[index]).getNameAttr());
}

} // namespace

void readOptions(const Operator &row, const wire::Operator &stored, flatbuffers::Verifier &verifier,
                 ArrayRef<FuncOp> subgraphs, mlir::OperationState &op) {
  const wire::Options *table = nullptr;
  if (row.optionsType != 0 && row.optionsType == stored.builtin_options_type())
    table = stored.builtin_options();
  else if (row.optionsType == kSecondUnion + stored.builtin_options_2_type())
    table = stored.builtin_options_2();
  const Fields fields{reinterpret_cast<const flatbuffers::Table *>(table), verifier};
  for (auto [index, option] : llvm::enumerate(row.options))
    op.addAttribute(option.name, readOption(fields, option, slotOf(index), subgraphs,
                                            mlir::Builder(op.getContext())));
  // To drop an option from a newer format would change what the operator means.
  for (size_t index = row.options.size(); table && index < kMaxOptions; ++index)
    LATHE_REQUIRE(!fields.table->CheckField(slotOf(index)), "a ", row.name.upper(),
                  " has an option that is not supported (field ", index, ")");
}

flatbuffers::Offset<wire::Options> writeOptions(const Operator &row, Operation *op,
                                                const SubgraphIndices &subgraphs,
                                                flatbuffers::FlatBufferBuilder &builder) {
  if (row.optionsType == 0)
    return {};
  // What a table points to must be written before the table is begun.
  SmallVector<flatbuffers::Offset<void>> pointees(row.options.size());
  for (auto [option, pointee] : llvm::zip(row.options, pointees)) {
    if (auto text = op->getAttrOfType<mlir::StringAttr>(option.name))
      pointee = builder.CreateString(text.data(), text.size()).Union();
    if (auto floats = op->getAttrOfType<mlir::DenseF32ArrayAttr>(option.name))
      pointee = builder.CreateVector(floats.asArrayRef().vec()).Union();
    if (auto attribute = op->getAttrOfType<mlir::DenseI64ArrayAttr>(option.name)) {
      const Dims ints = attribute.asArrayRef();
      pointee = option.type == Option::Type::Longs
                    ? builder.CreateVector(ints.vec()).Union()
                    : builder.CreateVector(std::vector<int32_t>(ints.begin(), ints.end())).Union();
    }
  }
  const flatbuffers::uoffset_t start = builder.StartTable();
  for (auto [index, option] : llvm::enumerate(row.options)) {
    const Attribute value = op->getAttr(option.name);
    auto addInteger = [&]<typename T>(T) {
      builder.AddElement<T>(slotOf(index), cast<mlir::IntegerAttr>(value).getInt(),
                            option.fallback);
    };
    if (!value || !pointees[index].IsNull())
      builder.AddOffset(slotOf(index), pointees[index]);
    else if (auto number = dyn_cast<mlir::FloatAttr>(value))
      builder.AddElement<float>(slotOf(index), number.getValue().convertToFloat(), 0);
    else if (auto symbol = dyn_cast<mlir::FlatSymbolRefAttr>(value))
      builder.AddElement<int32_t>(slotOf(index), subgraphs.lookup(symbol.getValue()), 0);
    else if (option.type == Option::Type::Byte)
      addInteger(int8_t{});
    else if (option.type == Option::Type::Long)
      addInteger(int64_t{});
    else
      addInteger(int32_t{});
  }
  return builder.EndTable(start);
}

} // namespace lathe::tfl
