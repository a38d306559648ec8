// Archives as model hubs serve them: .zip, .tar and .tar.gz.
#pragma once

#include "Support/Files.h"
#include "Support/Signals.h"

#include <filesystem>

namespace lathe {

bool isArchive(StringRef file);

/// An archive's files in a temporary folder, which lasts as long as this does.
class Unpacked {
public:
  /// Throws if a member is a link or a device or would leave the folder, or if the archive declares
  /// more bytes than it can hold or the disk can.
  explicit Unpacked(const std::string &path);

  [[nodiscard]] const std::filesystem::path &folder() const { return temporary.path; }

private:
  /// Ctrl-C ends the process only once the folder is gone.
  DeferredSignals deferred{{SIGINT, SIGTERM, SIGHUP}};
  struct Temporary {
    Temporary();
    Temporary(const Temporary &) = delete;
    ~Temporary();
    std::filesystem::path path;
  } temporary;
};

} // namespace lathe
