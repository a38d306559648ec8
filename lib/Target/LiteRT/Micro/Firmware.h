// A .tflite as a C++ source file and its header, for TensorFlow Lite Micro.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tfl {

/// "model.h" for "model.cc" or "model.cpp"; empty for any other output.
std::string headerBeside(StringRef output);

class FirmwareFiles {
public:
  /// Throws if the header would replace one that was not written here.
  explicit FirmwareFiles(const std::string &output);

  /// The two files, ready to be committed.
  SmallVector<AtomicFile *> write(MLIRContext *context, const Bytes &model);

private:
  std::string headerName;
  AtomicFile source, header;
};

} // namespace lathe::tfl
