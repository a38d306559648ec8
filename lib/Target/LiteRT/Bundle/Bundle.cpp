#include "Target/LiteRT/Bundle/Bundle.h"

#include "Target/LiteRT/Bundle/Header_generated.h"
#include "Target/LiteRT/Bundle/Metadata.pb.h"
#include "llvm/Support/Endian.h"

#include <zlib.h>

namespace lathe::tfl {
namespace {

constexpr llvm::StringLiteral kMagic = "LITERTLM";
constexpr llvm::StringLiteral kCarried = "tfl.sections";
constexpr llvm::StringLiteral kModelKey = "model_type";
constexpr llvm::StringLiteral kDecoder = "tf_lite_prefill_decode";
constexpr uint32_t kMajorVersion = 1;
constexpr uint32_t kMinorVersion = 5;
constexpr size_t kHeaderStart = 32;
constexpr uint64_t kBlock = 16 << 10;
enum Kind : uint8_t { Model = 3, SentencePiece, Metadata, PackedTokenizer };

template <typename T>
std::string littleEndian(T number) {
  std::string bytes(sizeof number, 0);
  llvm::support::endian::write(bytes.data(), number, llvm::endianness::little);
  return bytes;
}

Bytes packed(StringRef text) {
  uLongf size = compressBound(text.size());
  std::string bytes(size, 0);
  LATHE_CHECK(compress2(reinterpret_cast<Bytef *>(bytes.data()), &size, text.bytes_begin(),
                        text.size(), 4) == Z_OK,
              "zlib failed");
  return Bytes::own(littleEndian<uint64_t>(text.size()) + bytes.substr(0, size));
}

Bytes metadataFor(const Chat &chat) {
  constexpr int kTopP = 2;
  llm::Metadata metadata;
  if (chat.startToken)
    metadata.mutable_start()->mutable_ids()->add_ids(static_cast<int32_t>(*chat.startToken));
  for (const int64_t token : chat.stopTokens)
    metadata.add_stops()->mutable_ids()->add_ids(static_cast<int32_t>(token));
  if (chat.sampling) {
    llm::Sampler &sampler = *metadata.mutable_sampler();
    sampler.set_kind(kTopP);
    // For transformers 0 is no limit, and the runtime needs one.
    sampler.set_top_k(chat.sampling->topK > 0 ? static_cast<int32_t>(chat.sampling->topK) : 1000);
    sampler.set_top_p(static_cast<float>(chat.sampling->topP));
    sampler.set_temperature(static_cast<float>(chat.sampling->temperature));
  }
  metadata.set_most_tokens(static_cast<int32_t>(chat.contextLength));
  metadata.mutable_family()->set_generic("");
  metadata.set_prompt_template(chat.promptTemplate);
  return Bytes::own(metadata.SerializeAsString());
}

/// `ends` has each section's first byte, and the one after its last.
std::string headerOf(ArrayRef<Section> sections, ArrayRef<std::pair<uint64_t, uint64_t>> ends) {
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  auto entriesOf = [&](const std::map<std::string, std::string> &entries) {
    std::vector<flatbuffers::Offset<header::Entry>> stored;
    for (const auto &[key, text] : entries)
      stored.push_back(
          header::CreateEntryDirect(builder, key.c_str(), header::Content::Text,
                                    header::CreateTextDirect(builder, text.c_str()).Union()));
    return builder.CreateVector(stored);
  };
  std::vector<flatbuffers::Offset<header::Section>> stored;
  for (auto [section, end] : llvm::zip(sections, ends))
    stored.push_back(header::CreateSection(builder, entriesOf(section.entries), end.first,
                                           end.second, section.kind));
  const auto about = header::CreateEntries(builder, entriesOf({{"author", "Tensorlathe"}}));
  builder.Finish(
      header::CreateHeader(builder, about, header::CreateSectionsDirect(builder, &stored)));
  return cat(
      kMagic, littleEndian(kMajorVersion), littleEndian(kMinorVersion), littleEndian<uint64_t>(0),
      littleEndian<uint64_t>(kHeaderStart + builder.GetSize()),
      StringRef(reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()));
}

} // namespace

bool Section::isDecoder() const {
  const auto type = entries.find(kModelKey.str());
  return kind == Model && (type == entries.end() || kDecoder.equals_insensitive(type->second));
}

std::string Section::describe() const {
  static const std::map<int, StringRef> names{{Model, "model"},
                                              {SentencePiece, "SentencePiece tokenizer"},
                                              {Metadata, "metadata"},
                                              {PackedTokenizer, "tokenizer.json"}};
  const auto type = entries.find(kModelKey.str());
  return cat(names.contains(kind) ? names.at(kind).str() : cat("data of kind ", kind),
             type == entries.end() ? "" : " " + type->second);
}

bool isBundle(StringRef file) { return file.starts_with(kMagic); }

std::vector<Section> readBundle(const Bytes &file) {
  using namespace llvm::support::endian;
  const StringRef bytes = file.view;
  LATHE_REQUIRE(bytes.size() > kHeaderStart, "it is cut short");
  const uint32_t version = read32le(bytes.data() + kMagic.size());
  LATHE_REQUIRE(version == kMajorVersion, "its version is ", version, ", and only ", kMajorVersion,
                " is known");
  const std::string table = bytes.take_front(1 << 20)
                                .slice(kHeaderStart, read64le(bytes.data() + kHeaderStart - 8))
                                .str();
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(table.data()), table.size());
  const header::Header *root =
      header::VerifyHeaderBuffer(verifier) ? header::GetHeader(table.data()) : nullptr;
  LATHE_REQUIRE(root && root->layout() && root->layout()->sections(), "its header is damaged");
  std::vector<Section> sections;
  for (const header::Section *stored : *root->layout()->sections()) {
    LATHE_REQUIRE(stored->first() <= stored->last() && stored->last() <= bytes.size(),
                  "it is cut short");
    Section &section = sections.emplace_back(
        Section{stored->kind(), {}, file.share(bytes.slice(stored->first(), stored->last()))});
    for (size_t i = 0; stored->entries() && i < stored->entries()->size(); ++i) {
      const header::Entry &entry = *stored->entries()->Get(i);
      if (const header::Text *text = entry.content_as_Text())
        section.entries[flatbuffers::GetString(entry.key())] = flatbuffers::GetString(text->text());
    }
  }
  return sections;
}

Bytes decoderIn(const Bytes &file) {
  if (!isBundle(file.view))
    return file;
  for (const Section &section : readBundle(file))
    if (section.isDecoder())
      return section.content;
  fail("the bundle holds no model that prefills and decodes");
}

std::vector<Section> sectionsOf(const Chat &chat) {
  LATHE_REQUIRE(!chat.tokenizer.view.empty(),
                "a bundle needs a tokenizer.json or a tokenizer.model in the folder; "
                "AutoTokenizer's save_pretrained writes one. -o X.tflite writes the bare model");
  return {{Metadata, {}, metadataFor(chat)},
          chat.isSentencePiece ? Section{SentencePiece, {}, chat.tokenizer}
                               : Section{PackedTokenizer, {}, packed(chat.tokenizer.view)}};
}

void writeBundle(const AtomicFile &file, ArrayRef<Section> others,
                 function_ref<void(uint64_t)> writeDecoder) {
  std::vector<Section> sections(others);
  sections.push_back({Model, {{kModelKey.str(), kDecoder.str()}}});
  std::vector<std::pair<uint64_t, uint64_t>> ends(sections.size());
  uint64_t next = headerOf(sections, ends).size();
  for (auto [section, end] : llvm::zip(sections, ends)) {
    end.first = llvm::alignTo(next, kBlock);
    file.writeAt(end.first, section.content.view);
    end.second = next = end.first + section.content.view.size();
  }
  writeDecoder(next);
  ends.back().second = file.size();
  file.writeAt(0, headerOf(sections, ends));
}

void carrySections(ModuleOp module, ArrayRef<Section> sections) {
  mlir::Builder b(module);
  SmallVector<Attribute> carried;
  for (const Section &section : sections) {
    mlir::NamedAttrList entries;
    for (const auto &[key, text] : section.entries)
      entries.set("." + key, b.getStringAttr(text));
    if (!section.isDecoder())
      carried.push_back(
          b.getArrayAttr({b.getI64IntegerAttr(section.kind), entries.getDictionary(b.getContext()),
                          b.getStringAttr(section.content.view)}));
  }
  module->setAttr(kCarried, b.getArrayAttr(carried));
}

std::vector<Section> carriedSections(ModuleOp module) {
  std::vector<Section> sections;
  auto carried = module->getAttrOfType<mlir::ArrayAttr>(kCarried);
  for (const Attribute item : carried ? carried.getValue() : ArrayRef<Attribute>()) {
    // They may have come through text.
    auto fields = dyn_cast<mlir::ArrayAttr>(item);
    LATHE_REQUIRE(fields && fields.size() == 3 && isa<mlir::IntegerAttr>(fields[0]) &&
                      isa<mlir::DictionaryAttr>(fields[1]) && isa<mlir::StringAttr>(fields[2]),
                  "its ", kCarried, " are damaged");
    Section &section =
        sections.emplace_back(Section{static_cast<int>(cast<mlir::IntegerAttr>(fields[0]).getInt()),
                                      {},
                                      {cast<mlir::StringAttr>(fields[2]).getValue(), nullptr}});
    for (const mlir::NamedAttribute entry : cast<mlir::DictionaryAttr>(fields[1]))
      if (auto text = dyn_cast<mlir::StringAttr>(entry.getValue()))
        section.entries[entry.getName().strref().drop_front().str()] = text.str();
  }
  return sections;
}

} // namespace lathe::tfl
