#include "Support/Archive.h"

#include "Support/Interrupt.h"
#include "Support/Text.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"

#include <archive.h>
#include <archive_entry.h>
#include <fstream>
#include <minizip/unzip.h>
#include <sys/stat.h>

namespace lathe {
namespace {

namespace fs = std::filesystem;

/// Deflate cannot shrink anything by more.
constexpr uint64_t kMostRatio = 1032;
constexpr int64_t kMostMembers = 10000;
constexpr size_t kMostDepth = 32;

bool isZip(StringRef file) { return file.starts_with("PK\3\4"); }

class Writer {
public:
  Writer(fs::path folder, uint64_t archiveBytes)
      : folder(std::move(folder)), plausible(archiveBytes * kMostRatio) {}

  /// `kind` is the type among the bits of a file's mode. `read` gives a count, or less than 0.
  void add(StringRef name, unsigned kind, uint64_t size,
           function_ref<int64_t(MutableArrayRef<char>)> read) {
    LATHE_REQUIRE(++members <= kMostMembers, "it has more than ", kMostMembers, " members");
    const fs::path path = placeFor(name);
    if (kind == S_IFDIR)
      return;
    LATHE_REQUIRE(kind == S_IFREG, "its member ", quote(name), " is a ",
                  kind == S_IFLNK ? "link" : "device", ", which is not unpacked");
    LATHE_REQUIRE(size <= plausible, "its member ", quote(name), " declares ", byteSize(size),
                  ", more than an archive of its size can hold");
    plausible -= size;
    std::error_code problem;
    LATHE_REQUIRE(size <= fs::space(folder, problem).available, "its member ", quote(name),
                  " needs ", byteSize(size), ", more than is free in ",
                  quote(folder.parent_path().native()), "; set TMPDIR to another folder");
    fs::create_directories(path.parent_path(), problem);
    std::ofstream file(path, std::ios::binary);
    for (uint64_t left = size; left > 0 && file;) {
      pollInterrupt();
      const int64_t count = read(MutableArrayRef(block).take_front(left));
      LATHE_REQUIRE(count > 0, "its member ", quote(name), " is damaged or cut short");
      file.write(block.data(), count);
      left -= count;
    }
    LATHE_REQUIRE(file.flush(), "cannot unpack its member ", quote(name), ": ",
                  llvm::sys::StrError());
  }

private:
  [[nodiscard]] fs::path placeFor(StringRef name) const {
    // Some Windows programs separate folders by backslashes.
    SmallVector<StringRef> parts;
    llvm::SplitString(name, parts, "/\\");
    LATHE_REQUIRE(name.find_first_of("/\\") != 0 && !llvm::is_contained(parts, "..") &&
                      !name.contains('\0'),
                  "its member ", quote(name), " would lie outside its folder");
    LATHE_REQUIRE(parts.size() <= kMostDepth, "its folders nest more than ", kMostDepth, " deep");
    return folder / llvm::join(parts, "/");
  }

  fs::path folder;
  /// How many more bytes the archive may give.
  uint64_t plausible;
  int64_t members = 0;
  std::vector<char> block = std::vector<char>(1 << 20);
};

void unpackZip(const std::string &path, Writer &writer) {
  unzFile zip = unzOpen64(path.c_str());
  LATHE_REQUIRE(zip, "it is a ZIP archive that is damaged or cut short");
  const llvm::scope_exit closer([&] { unzClose(zip); });
  int status = unzGoToFirstFile(zip);
  for (; status == UNZ_OK; status = unzGoToNextFile(zip)) {
    unz_file_info64 info{};
    std::string name(UINT16_MAX, '\0');
    LATHE_REQUIRE(unzGetCurrentFileInfo64(zip, &info, name.data(), name.size(), nullptr, 0, nullptr,
                                          0) == UNZ_OK,
                  "its directory is damaged");
    name.resize(info.size_filename);
    LATHE_REQUIRE((info.flag & 1) == 0, "its member ", quote(name), " is encrypted");
    // minizip 1.1 leaves this mark in the place of a 64-bit size.
    LATHE_REQUIRE(info.uncompressed_size != UINT32_MAX, "its member ", quote(name),
                  " declares gigabytes, which are not read from a ZIP archive; unpack it first");
    LATHE_REQUIRE(unzOpenCurrentFile(zip) == UNZ_OK, "its member ", quote(name),
                  " is damaged or uses a compression other than deflate");
    const unsigned mode = info.external_fa >> 16 & S_IFMT;
    const bool isFolder = name.ends_with('/') || name.ends_with('\\');
    writer.add(name, isFolder ? S_IFDIR : (mode ? mode : S_IFREG), info.uncompressed_size,
               [&](MutableArrayRef<char> block) -> int64_t {
                 return unzReadCurrentFile(zip, block.data(), block.size());
               });
    LATHE_REQUIRE(unzCloseCurrentFile(zip) == UNZ_OK, "its member ", quote(name), " is damaged");
  }
  LATHE_REQUIRE(status == UNZ_END_OF_LIST_OF_FILE, "its directory is damaged");
}

/// libarchive's own filter would not check the CRC, and a .tflite has none of its own.
class Stream {
public:
  explicit Stream(const std::string &path) : file(gzopen(path.c_str(), "rbe")) {
    LATHE_REQUIRE(file, "cannot open it: ", llvm::sys::StrError());
  }
  Stream(const Stream &) = delete;
  ~Stream() { gzclose(file); }

  static la_ssize_t read(archive *, void *self, const void **bytes) {
    auto &stream = *static_cast<Stream *>(self);
    *bytes = stream.block.data();
    return gzread(stream.file, stream.block.data(), stream.block.size());
  }

  /// Reads to the end, where the CRC is.
  bool isIntact() {
    while (gzread(file, block.data(), block.size()) > 0)
      pollInterrupt();
    int status = Z_OK;
    gzerror(file, &status);
    return status == Z_OK;
  }

private:
  gzFile file;
  std::vector<char> block = std::vector<char>(1 << 18);
};

void unpackTar(const std::string &path, Writer &writer) {
  Stream stream(path);
  archive *tar = archive_read_new();
  const llvm::scope_exit closer([&] { archive_read_free(tar); });
  archive_read_support_format_tar(tar);
  LATHE_REQUIRE(archive_read_open(tar, &stream, nullptr, Stream::read, nullptr) == ARCHIVE_OK,
                "it is damaged, or is compressed but no .tar archive");
  archive_entry *entry = nullptr;
  int status = ARCHIVE_OK;
  // A name that the locale cannot spell is only a warning, and keeps its bytes.
  while ((status = archive_read_next_header(tar, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
    const char *name = archive_entry_pathname(entry);
    writer.add(name ? name : "",
               archive_entry_hardlink(entry) ? S_IFLNK : archive_entry_filetype(entry),
               archive_entry_size(entry), [&](MutableArrayRef<char> block) -> int64_t {
                 return archive_read_data(tar, block.data(), block.size());
               });
  }
  LATHE_REQUIRE(status == ARCHIVE_EOF && stream.isIntact(), "it is damaged or cut short");
}

} // namespace

bool isArchive(StringRef file) {
  // The name of a layer could put the word there too, but not the octal digits of a mode.
  const bool isTar =
      file.substr(257).starts_with("ustar") &&
      file.substr(100, 8).find_first_not_of(StringRef("01234567 \0", 10)) == StringRef::npos;
  return isZip(file) || file.starts_with("\x1f\x8b") || isTar;
}

Unpacked::Temporary::Temporary() {
  std::error_code problem;
  std::string name = fs::temp_directory_path(problem) / "lathe-XXXXXX";
  LATHE_REQUIRE(!problem && mkdtemp(name.data()),
                "cannot make a folder to unpack it in; set TMPDIR to one that can be written to");
  path = name;
}

Unpacked::Temporary::~Temporary() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

Unpacked::Unpacked(const std::string &path) {
  std::error_code problem;
  LATHE_REQUIRE(fs::is_regular_file(path, problem), "an archive cannot be read from a pipe");
  const Bytes file = mapFile(path);
  Writer writer(folder(), file.view.size());
  isZip(file.view) ? unpackZip(path, writer) : unpackTar(path, writer);
}

} // namespace lathe
