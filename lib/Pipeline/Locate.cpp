#include "Pipeline/Locate.h"

#include "Import/Language/Language.h"
#include "Import/Torch/Torch.h"
#include "Support/Text.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe {
namespace {

namespace fs = std::filesystem;

/// Without what file managers add.
std::vector<fs::path> entriesOf(const fs::path &folder) {
  std::vector<fs::path> entries;
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem))
    if (const std::string name = entry->path().filename();
        !name.starts_with('.') && name != "__MACOSX")
      entries.push_back(entry->path());
  llvm::sort(entries);
  return entries;
}

std::optional<fs::path> graphFileIn(const fs::path &folder) {
  std::error_code ignored;
  for (const char *name : {"saved_model.pb", "saved_model.pbtxt"})
    if (fs::exists(folder / name, ignored))
      return folder / name;
  return std::nullopt;
}

/// The folder's own, or else that of its highest version, as TensorFlow Serving chooses.
std::optional<fs::path> savedModelIn(const fs::path &folder) {
  if (auto own = graphFileIn(folder))
    return own;
  std::optional<fs::path> newest;
  uint64_t highest = 0;
  for (const fs::path &entry : entriesOf(folder)) {
    uint64_t version = 0;
    if (!StringRef(entry.filename().native()).getAsInteger(10, version) && version >= highest &&
        graphFileIn(entry))
      std::tie(newest, highest) = std::pair(graphFileIn(entry), version);
  }
  return newest;
}

void findModels(const fs::path &folder, std::vector<std::string> &found) {
  if (const auto graph = savedModelIn(folder))
    return found.push_back(*graph);
  for (const fs::path &entry : entriesOf(folder)) {
    if (std::error_code ignored; fs::is_directory(entry, ignored))
      findModels(entry, found);
    else if (llvm::is_contained({".tflite", ".lite", ".pb", ".mlir", ".mlirbc", ".onnx", ".pt2"},
                                StringRef(entry.extension().native())))
      found.push_back(entry);
  }
}

std::string soleModelIn(const fs::path &folder) {
  std::vector<std::string> found;
  findModels(folder, found);
  LATHE_REQUIRE(!found.empty(),
                "the archive holds no SavedModel, and no .tflite, .onnx, .pt2, .pb or .mlir file");
  if (found.size() == 1)
    return found[0];
  for (std::string &path : found)
    path = fs::path(path).lexically_relative(folder);
  fail("the archive holds the models ", quoteAll(found), "; unpack it, and name one");
}

} // namespace

std::string nameOf(const InputFile &model) {
  return model.isInMemory() ? "the model" : quote(model.path);
}

LocatedModel::LocatedModel(const InputFile &model) {
  const std::string &given = model.path;
  std::error_code ignored;
  isInFolder = fs::is_directory(given, ignored);
  if (isInFolder) {
    std::optional<fs::path> graph = savedModelIn(given);
    if (const fs::path config = fs::path(given) / lm::kConfigFile.str();
        !graph && fs::exists(config, ignored))
      graph = config;
    LATHE_REQUIRE(graph, "the folder ", quote(given),
                  " holds no saved_model.pb and no config.json, so it is no SavedModel and no "
                  "language model");
    path = *graph;
  } else {
    path = StringRef(given).rtrim('/');
  }
  content = model.isInMemory() ? model.content : mapFile(path);
  if (isInFolder || !isArchive(content.view) || torch::reader().recognizes(*this))
    return;
  archivePath = model.isInMemory() ? "the model" : path;
  path = within(nameOf(model), [&] {
    // A .keras file is a ZIP archive, whose directory is at its end.
    LATHE_REQUIRE(!content.view.take_back(1 << 16).contains("model.weights.h5"), kKerasAdvice);
    std::optional<Spool> copy;
    if (model.isInMemory())
      copy.emplace().append(content.view);
    return soleModelIn(unpacked.emplace(copy ? copy->path() : path).folder());
  });
  content = mapFile(path);
}

void LocatedModel::reading(function_ref<void()> read) const try {
  within(path.empty() ? "the model" : quote(path), read);
} catch (const Error &error) {
  if (!unpacked)
    throw;
  throw Error(llvm::join(llvm::split(error.what(), unpacked->folder().native()), archivePath),
              error.kind);
}

} // namespace lathe
