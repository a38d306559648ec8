#include "Driver/Overwrite.h"

#include "Driver/Flags.h"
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

} // namespace

void refuseToOverwrite(const std::string &output, const std::string &model,
                       ArrayRef<std::string> others) {
  std::error_code ignored;
  if (fs::is_regular_file(output, ignored) &&
      (isSameFile(output, model) || isPartOf(output, model) ||
       llvm::any_of(others, [&](const std::string &other) { return isSameFile(output, other); })))
    misuse(cat(quote(output), " is also an input, and would be lost; write to another file"));
}

} // namespace lathe
