#pragma once

#include "lathe/Result.h"

namespace lathe::v1 {

struct ConvertReport {
  /// True only if the written file was run beside the source, and agreed.
  bool verified = false;
  /// The object that `lathe convert --json` prints.
  std::string json;
};

/// Does what `lathe convert MODEL -o OUTPUT` does, with any of its flags but --json. After an
/// error, `output` is as it was.
Result<ConvertReport> convert(const std::string &model, const std::string &output,
                              const Options &options = {});

} // namespace lathe::v1
