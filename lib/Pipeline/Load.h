#pragma once

#include "Import/Reader.h"

namespace lathe {

/// Owns the IR of one job, and gathers the warnings that come up in it.
class Workspace {
public:
  Workspace();

  MLIRContext context;
  std::vector<std::string> warnings;
  /// Those of them that tell of 64-bit arithmetic that is done in fewer bits. They are remarks.
  std::vector<std::string> narrowings;
};

/// Tells the format from the content. Throws, naming the file, if it cannot be read.
LoadedModel loadModel(Workspace &workspace, const InputFile &source,
                      const nn::Selection &selection);

/// As loadModel, but throws unless every op is understood.
LoadedModel loadRunnable(Workspace &workspace, const InputFile &source,
                         const nn::Selection &selection);

} // namespace lathe
