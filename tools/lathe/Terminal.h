#pragma once

#include "lathe/Verb.h"

namespace lathe::cli {

/// Results go to standard output, and all else to standard error.
class Terminal : public Listener {
public:
  void result(llvm::json::Object object) override;
  void warning(StringRef text) override;
  void progress(StringRef stage) override;
  void flush() override;
  void error(StringRef text);
};

} // namespace lathe::cli
