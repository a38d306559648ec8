#include "Import/TensorFlow/TensorFlow.h"

namespace lathe::tf {
namespace {

namespace fs = std::filesystem;

uint64_t checkpointBytes(fs::path graphFile) {
  std::error_code error;
  uint64_t total = 0;
  for (const auto &entry : fs::directory_iterator(graphFile.replace_filename("variables"), error))
    total += entry.is_regular_file(error) ? entry.file_size(error) : 0;
  return total;
}

} // namespace

Reader savedModelReader() {
  return {
      "SavedModel",
      [](const ModelFile &file) { return file.isInFolder || isSavedModelFile(file.content.view); },
      [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
         LoadedModel &model) {
        model.bytes += file.path.empty() ? 0 : checkpointBytes(file.path);
        model.module = importSavedModel(context, file, selection);
        adviseOnUnknownOps(*model.module);
      }};
}

Reader graphDefReader() {
  return {"GraphDef", [](const ModelFile &file) { return isGraphDef(file.content.view); },
          [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
             LoadedModel &model) {
            model.module = importGraphDef(context, file.content, selection);
            adviseOnUnknownOps(*model.module);
          }};
}

} // namespace lathe::tf
