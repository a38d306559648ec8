#include "Support/Files.h"

#include "Support/Fork.h"
#include "Support/Signals.h"
#include "Support/Text.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"

#include <array>
#include <atomic>
#include <fcntl.h>
#include <filesystem>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

namespace lathe {
namespace {

/// The live file mappings, by start. Dropping pages is harmless only inside one of them.
struct Mappings {
  Mappings() { holdAcrossForks(mutex); }

  std::mutex mutex;
  std::map<const char *, size_t> sizes;
};

Mappings &mappings() {
  static auto *const instance = new Mappings;
  return *instance;
}

Bytes readStream(int descriptor, const std::string &path) {
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count =
             llvm::sys::RetryAfterSignal(-1, ::read, descriptor, block.data(), block.size())) {
    LATHE_REQUIRE(count > 0, "cannot read ", quote(path), ": ", llvm::sys::StrError());
    content.append(block.data(), count);
  }
  return Bytes::own(std::move(content));
}

thread_local bool mapsCopies = false;

int openNameless() {
  std::error_code ignored;
  return open(std::filesystem::temp_directory_path(ignored).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC,
              0600);
}

/// A nameless file with the same content, or -1 if there is no room for one.
int copyOf(int descriptor, size_t size) {
  const int copy = openNameless();
  for (off_t done = 0; copy >= 0 && done < size;) {
    if (sendfile(copy, descriptor, &done, size - done) <= 0) {
      close(copy);
      return -1;
    }
  }
  return copy;
}

std::string siblingName(const std::string &target) {
  static std::atomic<unsigned> serial;
  return std::filesystem::path(target).replace_filename(cat(".lathe-", getpid(), "-", serial++));
}

} // namespace

Bytes Bytes::own(std::string text) {
  auto held = std::make_shared<const std::string>(std::move(text));
  return {*held, held};
}

Spool::Spool() : descriptor(openNameless()) {
  descriptor = descriptor >= 0 ? descriptor : memfd_create("lathe", MFD_CLOEXEC);
  LATHE_REQUIRE(descriptor >= 0, "cannot keep data: ", llvm::sys::StrError());
}

Spool::~Spool() { close(descriptor); }

void Spool::append(StringRef bytes) {
  written += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count =
        llvm::sys::RetryAfterSignal(-1, ::write, descriptor, bytes.data(), bytes.size());
    LATHE_REQUIRE(count > 0, "cannot keep data under TMPDIR: ", llvm::sys::StrError());
    bytes = bytes.drop_front(count);
  }
}

std::shared_ptr<void> mapScratch(size_t bytes) {
  const int descriptor = openNameless();
  if (descriptor < 0)
    return nullptr;
  // The room is taken now, as a full disk would kill the process at a later write.
  void *block = posix_fallocate(descriptor, 0, static_cast<off_t>(bytes)) == 0
                    ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0)
                    : MAP_FAILED;
  close(descriptor);
  if (block == MAP_FAILED)
    return nullptr;
  return {block, [bytes](void *own) { munmap(own, bytes); }};
}

PrivateMappings::PrivateMappings() : before(std::exchange(mapsCopies, true)) {}

PrivateMappings::~PrivateMappings() { mapsCopies = before; }

Bytes mapFile(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  LATHE_REQUIRE(descriptor >= 0, "cannot open ", quote(path), ": ", llvm::sys::StrError());
  const llvm::scope_exit closer([&] { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
    return readStream(descriptor, path);

  const size_t size = status.st_size;
  if (mapsCopies) {
    const int copy = copyOf(descriptor, size);
    if (copy < 0)
      return readStream(descriptor, path);
    close(std::exchange(descriptor, copy));
  }
  void *address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  LATHE_REQUIRE(address != MAP_FAILED, "cannot map ", quote(path), ": ", llvm::sys::StrError());
  const auto *start = static_cast<const char *>(address);
  auto unmap = [start, size](void *mapped) {
    const std::scoped_lock lock(mappings().mutex);
    mappings().sizes.erase(start);
    munmap(mapped, size);
  };
  Bytes bytes{StringRef(start, size), std::shared_ptr<void>(address, unmap)};
  const std::scoped_lock lock(mappings().mutex);
  mappings().sizes[start] = size;
  return bytes;
}

void releasePages(StringRef bytes) {
  constexpr size_t kWorthACall = 1 << 20;
  if (bytes.size() < kWorthACall)
    return;
  const std::scoped_lock lock(mappings().mutex);
  auto mapping = mappings().sizes.upper_bound(bytes.begin());
  if (mapping == mappings().sizes.begin())
    return;
  const auto [start, size] = *--mapping;
  if (bytes.end() > start + size)
    return;
  const size_t page = getpagesize();
  const char *first = start + (bytes.begin() - start) / page * page;
  madvise(const_cast<char *>(first), bytes.end() - first, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::string path) : target(std::move(path)) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  // Write through a link, so that the link survives.
  if (fs::is_symlink(target, ignored) && fs::exists(target, ignored))
    target = fs::canonical(target, ignored);
  LATHE_REQUIRE(!fs::exists(target, ignored) || fs::is_regular_file(target, ignored),
                "cannot write ", quote(target), ": it is a folder or a device, not a file");

  // A draft without a name vanishes even when the process is killed.
  const std::string folder = fs::absolute(target, ignored).parent_path();
  descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
  draft = cat("/proc/self/fd/", descriptor);
  if (descriptor >= 0 && access(draft.c_str(), W_OK) == 0)
    return;
  if (descriptor >= 0)
    close(descriptor);
  draft = siblingName(target);
  draftHasName = true;
  descriptor = open(draft.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
  if (descriptor < 0)
    failToWrite();
}

AtomicFile::~AtomicFile() {
  close(descriptor);
  if (draftHasName)
    unlink(draft.c_str());
}

void AtomicFile::failToWrite() const {
  fail("cannot write ", quote(target), ": ", llvm::sys::StrError());
}

void AtomicFile::writeAt(uint64_t offset, StringRef bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = llvm::sys::RetryAfterSignal(-1, ::pwrite, descriptor, bytes.data(),
                                                      bytes.size(), static_cast<off_t>(offset));
    if (count <= 0)
      failToWrite();
    offset += count;
    bytes = bytes.drop_front(count);
  }
}

uint64_t AtomicFile::size() const { return lseek(descriptor, 0, SEEK_END); }

void AtomicFile::commit() {
  if (!draftHasName) {
    const std::string named = siblingName(target);
    if (linkat(AT_FDCWD, draft.c_str(), AT_FDCWD, named.c_str(), AT_SYMLINK_FOLLOW) != 0)
      failToWrite();
    draft = named;
    draftHasName = true;
  }
  if (struct stat old{}; stat(target.c_str(), &old) == 0)
    fchmod(descriptor, old.st_mode & 0777);
  if (rename(draft.c_str(), target.c_str()) != 0)
    failToWrite();
  draftHasName = false;
}

void AtomicFile::commitAll(ArrayRef<AtomicFile *> files, function_ref<void()> then) {
  // Each target, and another name for what it was; none if it was not there.
  std::vector<std::pair<std::string, std::string>> replaced;
  const DeferredSignals deferred({SIGINT, SIGTERM, SIGHUP});
  try {
    for (AtomicFile *file : files) {
      const char *target = file->target.c_str();
      std::string old = siblingName(file->target);
      if (struct stat status{}; lstat(target, &status) != 0 || S_ISDIR(status.st_mode))
        old.clear();
      // Some file systems have no links.
      else if (link(target, old.c_str()) != 0 && rename(target, old.c_str()) != 0)
        file->failToWrite();
      replaced.emplace_back(target, old);
      file->commit();
    }
    then();
    LATHE_REQUIRE(!deferred.hasArrived(), "interrupted");
  } catch (...) {
    for (const auto &[target, old] : replaced)
      // A rename between two links to one file does nothing.
      if (old.empty() || rename(old.c_str(), target.c_str()) == 0)
        unlink(old.empty() ? target.c_str() : old.c_str());
    throw;
  }
  for (const std::string &old : llvm::make_second_range(replaced))
    unlink(old.c_str());
}

} // namespace lathe
