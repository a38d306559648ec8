// An entry is a file named after its key: a header, and then the code. It appears whole or not at
// all, so processes need no lock.
#include "Runtime/Jit/Jit.h"
#include "Support/Crc32c.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <cstring>
#include <filesystem>
#include <sys/stat.h>
#include <unistd.h>

namespace lathe::jit {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 2000;
constexpr size_t kLargestEntry = 64 << 10;
constexpr size_t kKeyLength = 64;

struct Header {
  std::array<char, 8> magic{'L', 'A', 'T', 'H', 'E', 'J', 'I', 'T'};
  uint32_t version = 1;
  uint32_t entry = 0;
  /// Of the key, the entry point and the code.
  uint32_t checksum = 0;
  bool operator==(const Header &) const = default;
};

Header headerOf(StringRef key, const Code &code) {
  return {.entry = code.entry, .checksum = crc32c(cat(key, " ", code.entry, " ", code.bytes))};
}

/// Empty if there is none.
fs::path folder() {
  if (const char *chosen = std::getenv("LATHE_CACHE_DIR"))
    return *chosen ? fs::path(chosen) / "jit" : fs::path();
  llvm::SmallString<128> path;
  if (!llvm::sys::path::cache_directory(path) || !llvm::sys::path::is_absolute(path))
    return {};
  return fs::path(path.c_str()) / "lathe" / "jit";
}

/// Drops the entries that were used longest ago.
void trim(const fs::path &place) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry &entry : fs::directory_iterator(place))
    if (entry.path().filename().native().size() == kKeyLength)
      entries.emplace_back(entry.last_write_time(ignored), entry.path());
  llvm::sort(entries);
  for (size_t i = kMostEntries; i < entries.size(); ++i)
    fs::remove(entries[i - kMostEntries].second, ignored);
}

} // namespace

std::optional<Code> readCache(StringRef key) {
  const fs::path place = folder();
  const fs::path path = place / key.str();
  // Code that another user could have written is not run.
  struct stat status{};
  if (place.empty() || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != geteuid() && status.st_uid != 0) || (status.st_mode & S_IWOTH) ||
      status.st_size > kLargestEntry)
    return std::nullopt;
  const auto file = llvm::MemoryBuffer::getFile(path.native(), false, false, /*IsVolatile=*/true);
  if (!file || (*file)->getBufferSize() <= sizeof(Header))
    return std::nullopt;
  Header header;
  std::memcpy(&header, (*file)->getBufferStart(), sizeof header);
  Code code{(*file)->getBuffer().drop_front(sizeof header).str(), header.entry};
  if (header != headerOf(key, code))
    return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return code;
}

void writeCache(StringRef key, const Code &code) try {
  const fs::path place = folder();
  if (place.empty() || sizeof(Header) + code.bytes.size() > kLargestEntry)
    return;
  fs::create_directories(place);
  const Header header = headerOf(key, code);
  AtomicFile file(place / key.str());
  file.writeAt(0,
               cat(StringRef(reinterpret_cast<const char *>(&header), sizeof header), code.bytes));
  fs::permissions(file.draftPath(), fs::perms::group_write | fs::perms::others_write,
                  fs::perm_options::remove);
  file.commit();
  trim(place);
} catch (const std::runtime_error &) {
  return;
}

} // namespace lathe::jit
