#pragma once

#include "Support/Error.h"

#include <memory>

namespace lathe {

/// Read-only bytes, and a share in whatever keeps them alive.
struct Bytes {
  StringRef view;
  std::shared_ptr<const void> owner;

  static Bytes own(std::string text);
  /// `inner` must lie inside `view`.
  [[nodiscard]] Bytes share(StringRef inner) const { return {inner, owner}; }
};

/// Maps a file. What cannot be mapped, such as a pipe, is read instead.
Bytes mapFile(const std::string &path);

/// A file that is given by its path, or by its content.
struct InputFile {
  InputFile() = default;
  InputFile(std::string path) : path(std::move(path)) {}
  InputFile(const char *path) : path(path) {}
  explicit InputFile(Bytes content) : content(std::move(content)) {}

  [[nodiscard]] bool isInMemory() const { return content.owner != nullptr; }

  std::string path;
  Bytes content;
};

/// Bytes that are written once and then read. They go to a nameless file under TMPDIR, so as to
/// take no memory, or stay in memory where there is no such folder.
class Spool {
public:
  Spool();
  Spool(const Spool &) = delete;
  ~Spool();

  void append(StringRef bytes);
  [[nodiscard]] uint64_t size() const { return written; }
  /// Good while this lives; a mapping of it lasts longer.
  [[nodiscard]] std::string path() const { return cat("/proc/self/fd/", descriptor); }

private:
  int descriptor;
  uint64_t written = 0;
};

/// Writable memory in a nameless file under TMPDIR. Null if there is no room there.
std::shared_ptr<void> mapScratch(size_t bytes);

/// While it lives, this thread's mapFile maps a copy of each file. A mapping shows later changes to
/// its file, and reading past a new end kills the process, so what lives long must not share one.
class PrivateMappings {
public:
  PrivateMappings();
  PrivateMappings(const PrivateMappings &) = delete;
  ~PrivateMappings();

private:
  bool before;
};

/// Takes the pages under `bytes` out of the resident set if they belong to a mapped file. They stay
/// readable. Called after a weight's use, it keeps peak memory near the largest tensor.
void releasePages(StringRef bytes);

/// A file that replaces `target` on commit(), and otherwise leaves nothing behind.
class AtomicFile {
public:
  explicit AtomicFile(std::string target);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  /// Safe to call from several threads for separate ranges.
  void writeAt(uint64_t offset, StringRef bytes) const;
  /// Where the content can be read or written before the commit.
  [[nodiscard]] const std::string &draftPath() const { return draft; }
  [[nodiscard]] uint64_t size() const;
  void commit();
  /// Commits all of `files` and runs `then`. If any of that throws, each target is as it was.
  static void commitAll(ArrayRef<AtomicFile *> files, function_ref<void()> then);

private:
  [[noreturn]] void failToWrite() const;

  std::string target;
  std::string draft;
  int descriptor = -1;
  bool draftHasName = false;
};

} // namespace lathe
