#pragma once

#include "Support/Files.h"

#include <vector>

namespace lathe {

struct ZipMember {
  std::string name;
  Bytes content;
};

/// Every file in the archive, checked against its CRC.
std::vector<ZipMember> readZip(const std::string &path);

/// Stores the members uncompressed and undated, so equal content gives equal bytes.
void writeZip(const AtomicFile &file, ArrayRef<ZipMember> members);

} // namespace lathe
