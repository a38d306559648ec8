#pragma once

#include "Support/Files.h"

#include <vector>

namespace lathe {

struct ZipMember {
  std::string name;
  Bytes content;
};

/// Every file in the archive, checked against its CRC. A stored one is a part of `file`, and a
/// large compressed one is unpacked into a nameless file under TMPDIR.
std::vector<ZipMember> readZip(const Bytes &file);

/// Stores the members uncompressed and undated, so equal content gives equal bytes.
void writeZip(const AtomicFile &file, ArrayRef<ZipMember> members);

} // namespace lathe
