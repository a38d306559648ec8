#include "Support/Zip.h"

#include "Support/Text.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

namespace lathe {
namespace {

constexpr size_t kBlock = 1 << 24;

ZipMember readMember(unzFile archive, const Bytes &file) {
  unz_file_info64 info{};
  std::string name(UINT16_MAX, '\0');
  LATHE_REQUIRE(unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0,
                                        nullptr, 0) == UNZ_OK,
                "its directory is damaged");
  name.resize(info.size_filename);
  LATHE_REQUIRE(unzOpenCurrentFile(archive) == UNZ_OK, "its member ", quote(name),
                " is damaged or uses a compression other than deflate");
  if (info.compression_method == 0) {
    const StringRef stored =
        file.view.substr(unzGetCurrentFileZStreamPos64(archive), info.uncompressed_size);
    unzCloseCurrentFile(archive);
    LATHE_REQUIRE(stored.size() == info.uncompressed_size &&
                      crc32_z(0, stored.bytes_begin(), stored.size()) == info.crc,
                  "its member ", quote(name), " is damaged");
    releasePages(stored);
    return {name, file.share(stored)};
  }
  // Grown as it is read, since the declared size may be a lie.
  std::string content;
  int count = 1;
  while (content.size() < info.uncompressed_size && count > 0) {
    const size_t done = content.size();
    content.resize(done + std::min<size_t>(kBlock, info.uncompressed_size - done));
    count = unzReadCurrentFile(archive, content.data() + done, content.size() - done);
    content.resize(done + std::max(count, 0));
  }
  LATHE_REQUIRE(unzCloseCurrentFile(archive) == UNZ_OK && count > 0, "its member ", quote(name),
                " is damaged");
  return {name, Bytes::own(std::move(content))};
}

bool writeMember(zipFile archive, const ZipMember &member) {
  constexpr int kUtf8Names = 1 << 11;
  zip_fileinfo info{};
  info.tmz_date.tm_mday = 1;
  info.tmz_date.tm_year = 1980;
  StringRef rest = member.content.view;
  bool written =
      zipOpenNewFileInZip4_64(archive, member.name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                              0, 0, 0, -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, 0,
                              kUtf8Names, rest.size() >= UINT32_MAX) == ZIP_OK;
  for (; written && !rest.empty(); rest = rest.substr(kBlock))
    written = zipWriteInFileInZip(archive, rest.data(), std::min(rest.size(), kBlock)) == ZIP_OK;
  return written && zipCloseFileInZip(archive) == ZIP_OK;
}

} // namespace

std::vector<ZipMember> readZip(const std::string &path) {
  // An archive without members is only its end record, which minizip refuses.
  const Bytes file = mapFile(path);
  if (file.view.starts_with("PK\5\6"))
    return {};
  unzFile archive = unzOpen64(path.c_str());
  LATHE_REQUIRE(archive, "it is not a ZIP archive, or is cut short");
  const llvm::scope_exit closer([&] { unzClose(archive); });
  std::vector<ZipMember> members;
  int status = unzGoToFirstFile(archive);
  for (; status == UNZ_OK; status = unzGoToNextFile(archive))
    members.push_back(readMember(archive, file));
  LATHE_REQUIRE(status == UNZ_END_OF_LIST_OF_FILE, "its directory is damaged");
  return members;
}

void writeZip(const AtomicFile &file, ArrayRef<ZipMember> members) {
  zipFile archive = zipOpen64(file.draftPath().c_str(), APPEND_STATUS_CREATE);
  bool written = archive != nullptr;
  for (const ZipMember &member : members)
    written = written && writeMember(archive, member);
  written = archive && zipClose(archive, nullptr) == ZIP_OK && written;
  LATHE_REQUIRE(written, "cannot write the archive: ", llvm::sys::StrError());
}

} // namespace lathe
