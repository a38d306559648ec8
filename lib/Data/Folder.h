// The files under a folder of samples, and the classes that their places give them.
#pragma once

#include "Support/Error.h"

#include <filesystem>
#include <vector>

namespace lathe {

struct Folder {
  /// Follows links, but into no folder twice.
  explicit Folder(const std::string &path);

  std::filesystem::path root;
  /// In an order in which 2 comes before 10, as a model with state needs.
  std::vector<std::filesystem::path> files;
  /// Hidden files and folders, and links back to a folder that was read.
  std::vector<std::filesystem::path> skipped;
};

/// As in Keras, each folder beside the others is a class, in the order of their names, with all
/// that is nested in it.
class Classes {
public:
  /// A folder without samples is a class too, unless `widths`, those of the model's outputs, show
  /// that it is not.
  Classes(const Folder &folder, ArrayRef<std::filesystem::path> samples, ArrayRef<int64_t> widths);

  [[nodiscard]] bool empty() const { return names.empty(); }
  /// Nothing for a file that lies beside the classes.
  [[nodiscard]] std::optional<int64_t> of(const std::filesystem::path &sample) const;

  /// The classes that have no samples.
  std::vector<std::string> unused;

private:
  [[nodiscard]] std::string nameOf(const std::filesystem::path &sample) const;

  std::filesystem::path parent;
  std::vector<std::string> names;
};

} // namespace lathe
