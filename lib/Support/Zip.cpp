#include "Support/Zip.h"

#include "Support/Interrupt.h"
#include "Support/Text.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"

#include <archive.h>
#include <archive_entry.h>
#include <clocale>
#include <minizip/zip.h>

namespace lathe {
namespace {

constexpr size_t kBlock = 1 << 24;

/// Reading goes by such steps, so that a large file is never resident as a whole.
constexpr size_t kStep = 1 << 20;

/// Calls `take` with each block of the current member.
void readBlocks(archive *zip, StringRef name, function_ref<void(StringRef)> take) {
  const void *bytes = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  int status = ARCHIVE_OK;
  while ((status = archive_read_data_block(zip, &bytes, &size, &offset)) == ARCHIVE_OK) {
    pollInterrupt();
    take({static_cast<const char *>(bytes), size});
  }
  LATHE_REQUIRE(status == ARCHIVE_EOF, "its member ", quote(name), " is damaged or encrypted");
}

Bytes storedMember(archive *zip, StringRef name, const Bytes &file) {
  const StringRef rest = file.view.substr(archive_filter_bytes(zip, 0));
  size_t size = 0;
  readBlocks(zip, name,
             [&](StringRef block) { releasePages(rest.take_front(size += block.size())); });
  return file.share(rest.take_front(size));
}

Bytes inflatedMember(archive *zip, StringRef name, const Bytes &file) {
  std::string content;
  std::optional<Spool> spool;
  readBlocks(zip, name, [&](StringRef block) {
    if ((content += block).size() < kStep)
      return;
    (spool ? *spool : spool.emplace()).append(std::exchange(content, {}));
    releasePages(file.view);
  });
  if (!spool)
    return Bytes::own(std::move(content));
  spool->append(content);
  return mapFile(spool->path());
}

bool writeMember(zipFile archive, const ZipMember &member) {
  constexpr int kUtf8Names = 1 << 11;
  zip_fileinfo info{};
  info.tmz_date.tm_mday = 1;
  info.tmz_date.tm_year = 1980;
  StringRef rest = member.content.view;
  bool written =
      member.name.size() <= UINT16_MAX &&
      zipOpenNewFileInZip4_64(archive, member.name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                              0, 0, 0, -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, 0,
                              kUtf8Names, rest.size() >= UINT32_MAX) == ZIP_OK;
  for (; written && !rest.empty(); rest = rest.substr(kBlock))
    written = zipWriteInFileInZip(archive, rest.data(), std::min(rest.size(), kBlock)) == ZIP_OK;
  return written && zipCloseFileInZip(archive) == ZIP_OK;
}

} // namespace

std::vector<ZipMember> readZip(const Bytes &file) {
  // libarchive gives names in the thread's locale, and none that it cannot spell there.
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const llvm::scope_exit restore([before = uselocale(utf8)] { uselocale(before); });
  // An archive without members is only its end record.
  if (file.view.starts_with("PK\5\6"))
    return {};
  archive *zip = archive_read_new();
  const llvm::scope_exit closer([&] { archive_read_free(zip); });
  archive_read_support_format_zip_seekable(zip);
  LATHE_REQUIRE(archive_read_open_memory2(zip, file.view.data(), file.view.size(), kStep) ==
                    ARCHIVE_OK,
                "it is not a ZIP archive, or is cut short");
  std::vector<ZipMember> members;
  archive_entry *entry = nullptr;
  int status = ARCHIVE_OK;
  while ((status = archive_read_next_header(zip, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
    const char *spelled = archive_entry_pathname(entry);
    const std::string name = spelled ? spelled : "";
    members.push_back({name, StringRef(archive_format_name(zip)).contains("uncompressed")
                                 ? storedMember(zip, name, file)
                                 : inflatedMember(zip, name, file)});
  }
  LATHE_REQUIRE(status == ARCHIVE_EOF, "its directory is damaged");
  return members;
}

void writeZip(const AtomicFile &file, ArrayRef<ZipMember> members) {
  zipFile archive = zipOpen64(file.draftPath().c_str(), APPEND_STATUS_CREATE);
  bool written = archive != nullptr;
  for (const ZipMember &member : members)
    written = written && writeMember(archive, member);
  written = archive && zipClose(archive, nullptr) == ZIP_OK && written;
  const std::string failure = "cannot write the archive: " + llvm::sys::StrError();
  LATHE_REQUIRE(written, failure);
  // minizip-ng does not tell when it fails to flush, so only reading shows that all is there.
  try {
    written = readZip(mapFile(file.draftPath())).size() == members.size();
  } catch (const Error &) {
    written = false;
  }
  LATHE_REQUIRE(written, failure);
}

} // namespace lathe
