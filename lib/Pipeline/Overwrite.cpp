#include "Pipeline/Overwrite.h"

#include "Import/Language/Language.h"
#include "Import/Onnx/Onnx.h"
#include "Support/Flags.h"
#include "Support/Text.h"

#include <filesystem>

namespace lathe {
namespace {

namespace fs = std::filesystem;

bool isGraphFile(const fs::path &path) {
  return path.filename() == "saved_model.pb" || path.filename() == "saved_model.pbtxt";
}

bool isSameFile(const fs::path &a, const fs::path &b) {
  std::error_code missing;
  return fs::equivalent(a, b, missing);
}

/// `model` may be a graph file, its folder, or a folder above that.
bool isPartOf(const fs::path &file, const fs::path &model) {
  std::error_code ignored;
  const fs::path root = isGraphFile(model) ? fs::absolute(model, ignored).parent_path() : model;
  // The file may be a link into the model, or a link in the model to somewhere else.
  for (const fs::path &path :
       {fs::canonical(file, ignored), fs::absolute(file, ignored).lexically_normal()}) {
    bool isOwn = isGraphFile(path);
    for (fs::path folder = path.parent_path(); folder.has_relative_path();
         folder = folder.parent_path()) {
      if (isOwn && isSameFile(folder, root))
        return true;
      isOwn = isOwn || folder.filename() == "variables" || folder.filename() == "assets";
    }
  }
  return false;
}

/// Whether `file` is in `folder`, or a link there leads to it.
bool holds(const fs::path &folder, const fs::path &file) {
  std::error_code problem;
  for (fs::recursive_directory_iterator entry(folder,
                                              fs::directory_options::follow_directory_symlink |
                                                  fs::directory_options::skip_permission_denied,
                                              problem),
       end;
       !problem && entry != end; entry.increment(problem)) {
    if (isSameFile(entry->path(), file))
      return true;
    // Links may form a ring.
    if (entry.depth() >= 4)
      entry.disable_recursion_pending();
  }
  return false;
}

/// An earlier run's model, report or recipe beside the data is not data, and may be replaced.
bool isResult(const fs::path &file) {
  return llvm::is_contained({".tflite", ".litertlm", ".mlir", ".mlirbc", ".jax", ".html", ".json"},
                            StringRef(file.extension().native()));
}

/// Whether `model` is a language model's folder or config, and `file` is read with it.
bool belongsToLanguageModel(const fs::path &file, const fs::path &model) {
  std::error_code problem;
  const fs::path folder = model.filename() == lm::kConfigFile.str()
                              ? fs::absolute(model, problem).parent_path()
                              : model;
  if (!fs::exists(folder / lm::kConfigFile.str(), problem))
    return false;
  for (fs::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem))
    if (const std::string name = entry->path().filename();
        isSameFile(entry->path(), file) && !name.ends_with(".recipe.json") &&
        llvm::is_contained({".json", ".jinja", ".model", ".safetensors"},
                           StringRef(entry->path().extension().native())))
      return true;
  return false;
}

/// Whether the path leads through one of a process's open descriptors.
bool namesDescriptor(fs::path path) {
  std::error_code ignored;
  for (int links = 0; links < 40 && fs::is_symlink(path, ignored); ++links) {
    const fs::path folder = fs::canonical(fs::absolute(path, ignored).parent_path(), ignored);
    if (folder.native().starts_with("/proc/") && folder.filename() == "fd")
      return true;
    path = folder / fs::read_symlink(path, ignored);
  }
  return false;
}

} // namespace

void refuseToOverwrite(const std::string &output, const std::string &model,
                       ArrayRef<std::string> others) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored))
    return;
  if (namesDescriptor(output))
    misuse(cat(quote(output), " is a stream, and the file behind it would be lost; name a file"));
  auto isRead = [&](const std::string &other) {
    return isSameFile(output, other) ||
           (!isResult(fs::canonical(output, ignored)) && holds(other, output));
  };
  if (isSameFile(output, model) || isPartOf(output, model) ||
      belongsToLanguageModel(output, model) || llvm::any_of(others, isRead) ||
      (!isResult(output) && fs::is_regular_file(model, ignored) &&
       llvm::any_of(onnx::dataFilesOf(model), isRead)))
    misuse(cat(quote(output), " is also an input, and would be lost; write to another file"));
}

void refuseToShare(ArrayRef<std::string> outputs) {
  std::set<fs::path> seen;
  for (const std::string &output : outputs) {
    std::error_code ignored;
    if (!output.empty() &&
        !seen.insert(fs::weakly_canonical(fs::absolute(output, ignored), ignored)).second)
      misuse(cat(quote(output), " is given for two outputs, and one would overwrite the other"));
  }
}

} // namespace lathe
