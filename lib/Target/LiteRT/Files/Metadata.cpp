#include "Target/LiteRT/Files/Metadata.h"

#include "Target/LiteRT/Files/Description.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Micro/Arena.h"
#include "llvm/Support/Endian.h"

namespace lathe::tfl {
namespace {

using llvm::support::endian::read16le;
using llvm::support::endian::read32le;
using llvm::support::endian::write32le;

constexpr llvm::StringLiteral kMetadata = "tfl.metadata";
constexpr llvm::StringLiteral kArchive = "tfl.archive";
/// The type of the signature that the description was written for.
constexpr llvm::StringLiteral kDescribed = "tfl.described";

/// These speak of operator versions, or of the places of operators, tensors and buffers.
constexpr auto kStale =
    std::to_array<llvm::StringLiteral>({"min_runtime_version", "model_control_dependencies",
                                        "buffer_location", kOfflinePlan, "debug_metadata"});

/// The position of the record that ends an archive, if `file` ends with one.
std::optional<size_t> findArchiveEnd(StringRef file) {
  constexpr size_t kRecord = 22;
  for (size_t comment = 0; comment <= UINT16_MAX && kRecord + comment <= file.size(); ++comment) {
    const StringRef record = file.take_back(kRecord + comment);
    if (record.starts_with("PK\5\6") && read16le(record.data() + 20) == comment)
      return file.size() - record.size();
  }
  return std::nullopt;
}

/// The archive at the end of `file`, with the offsets that it needs if it starts at `place`.
std::string movedArchive(StringRef file, uint64_t place) {
  constexpr const char *kDamaged = "the files appended to it are damaged, or in a ZIP64 archive";
  constexpr size_t kEntry = 46;
  constexpr size_t kEntryOffset = 42;
  const std::optional<size_t> end = findArchiveEnd(file);
  if (!end)
    return "";
  const size_t directorySize = read32le(file.data() + *end + 12);
  const size_t directoryOffset = read32le(file.data() + *end + 16);
  LATHE_REQUIRE(directorySize + directoryOffset <= *end, kDamaged);
  const size_t directory = *end - directorySize;

  SmallVector<size_t> entries;
  size_t firstOffset = directoryOffset;
  for (size_t at = directory; at < *end;) {
    LATHE_REQUIRE(at + kEntry <= *end && file.substr(at).starts_with("PK\1\2"), kDamaged);
    const char *entry = file.data() + at;
    entries.push_back(at);
    firstOffset = std::min<size_t>(firstOffset, read32le(entry + kEntryOffset));
    at += kEntry + read16le(entry + 28) + read16le(entry + 30) + read16le(entry + 32);
  }
  const size_t start = directory - directoryOffset + firstOffset;
  std::string archive = file.substr(start).str();
  LATHE_REQUIRE(place + archive.size() <= UINT32_MAX, "files cannot be appended past 4 GB");
  auto rebase = [&](size_t field) {
    write32le(&archive[field - start], read32le(&archive[field - start]) - firstOffset + place);
  };
  for (const size_t entry : entries)
    rebase(entry + kEntryOffset);
  rebase(*end + 16);
  return archive;
}

} // namespace

void readMetadata(const wire::Model &model, const Bytes &file, ModuleOp module) {
  mlir::Builder make(module);
  SmallVector<Attribute> entries;
  for (size_t i = 0; i < countOf(model.metadata()); ++i) {
    const wire::Metadata &entry = *model.metadata()->Get(i);
    if (!llvm::is_contained(kStale, textOf(entry.name())))
      entries.push_back(
          make.getStrArrayAttr({textOf(entry.name()), bufferAt(file, model, entry.buffer()).view}));
  }
  if (!entries.empty())
    module->setAttr(kMetadata, make.getArrayAttr(entries));
  if (const std::string archive = movedArchive(file.view, 0); !archive.empty())
    module->setAttr(kArchive, make.getStringAttr(archive));
}

SmallVector<std::pair<StringRef, std::string>> metadataOf(ModuleOp module) {
  SmallVector<std::pair<StringRef, std::string>> entries;
  if (auto stored = module->getAttrOfType<mlir::ArrayAttr>(kMetadata))
    for (const mlir::ArrayAttr entry : stored.getAsRange<mlir::ArrayAttr>())
      entries.emplace_back(cast<mlir::StringAttr>(entry[0]),
                           cast<mlir::StringAttr>(entry[1]).str());
  const auto described = module->getAttrOfType<mlir::TypeAttr>(kDescribed);
  for (auto &[name, bytes] : entries)
    if (name == kDescription && described && isa<mlir::FunctionType>(described.getValue()))
      bytes = describingPortsOf(nn::signaturesOf(module).front(),
                                cast<mlir::FunctionType>(described.getValue()), bytes);
  return entries;
}

bool hasMetadata(ModuleOp module, StringRef name) {
  const auto stored = module->getAttrOfType<mlir::ArrayAttr>(kMetadata);
  return stored && llvm::any_of(stored.getAsRange<mlir::ArrayAttr>(), [&](mlir::ArrayAttr entry) {
           return cast<mlir::StringAttr>(entry[0]) == name;
         });
}

void setMetadata(ModuleOp module, StringRef name, StringRef bytes) {
  mlir::Builder make(module);
  SmallVector<Attribute> entries;
  if (auto stored = module->getAttrOfType<mlir::ArrayAttr>(kMetadata))
    entries.append(stored.begin(), stored.end());
  const auto *old = llvm::find_if(entries, [&](Attribute entry) {
    return cast<mlir::StringAttr>(cast<mlir::ArrayAttr>(entry)[0]) == name;
  });
  (old == entries.end() ? entries.emplace_back() : entries[old - entries.begin()]) =
      make.getStrArrayAttr({name, bytes});
  module->setAttr(kMetadata, make.getArrayAttr(entries));
}

std::string appendedArchiveOf(ModuleOp module, uint64_t place) {
  auto archive = module->getAttrOfType<mlir::StringAttr>(kArchive);
  return archive ? movedArchive(archive.getValue(), place) : "";
}

void carryMetadata(ModuleOp edge, ModuleOp imported) {
  for (const StringRef name : {kMetadata, kArchive})
    if (const Attribute value = edge->getAttr(name))
      imported->setAttr(name, value);
  FuncOp source = nn::signaturesOf(edge).front();
  FuncOp signature = nn::signaturesOf(imported).front();
  const bool hasOtherInputs =
      nn::namesOf(nn::inputsOf(signature)) != nn::namesOf(nn::inputsOf(source));
  const bool hasOtherOutputs =
      nn::namesOf(nn::outputsOf(signature)) != nn::namesOf(nn::outputsOf(source));
  for (const auto &[name, bytes] : metadataOf(edge)) {
    if (name != kDescription)
      continue;
    const std::string kept = withoutPorts(bytes, hasOtherInputs, hasOtherOutputs);
    if (kept != bytes)
      mlir::emitWarning(edge.getLoc(),
                        cat("the metadata loses what it says of the source's ",
                            hasOtherInputs ? "inputs" : "",
                            hasOtherInputs && hasOtherOutputs ? " and " : "",
                            hasOtherOutputs ? "outputs" : "", ", as the model now has others"));
    setMetadata(imported, name, kept);
    imported->setAttr(kDescribed, mlir::TypeAttr::get(signature.getFunctionType()));
    declarePixelRanges(kept, signature);
  }
}

} // namespace lathe::tfl
