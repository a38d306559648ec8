// From a path as people give it to the file that holds the model.
#pragma once

#include "Import/Reader.h"
#include "Support/Archive.h"

namespace lathe {

constexpr llvm::StringLiteral kKerasAdvice =
    "it is a Keras file; in Keras, call model.export() to get a SavedModel, or use the lathe of "
    "the Python package, with keras and tensorflow installed";

/// How messages call it.
std::string nameOf(const InputFile &model);

class LocatedModel : public ModelFile {
public:
  /// `model` is a file, a SavedModel's folder, a folder of numbered versions, or an archive.
  explicit LocatedModel(const InputFile &model);

  /// Runs `read`, and names this file in its errors as the user knows it.
  void reading(function_ref<void()> read) const;

private:
  std::string archivePath;
  /// Its files are mapped as they are read, and so outlast it.
  std::optional<Unpacked> unpacked;
};

} // namespace lathe
