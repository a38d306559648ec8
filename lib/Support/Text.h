#pragma once

#include "Support/Error.h"

namespace lathe {

/// 'text', with control characters escaped so that a name from a file cannot drive a terminal.
std::string quote(StringRef text);

/// 'a', 'b' and 'c', cut short after `limit` names.
std::string quoteAll(ArrayRef<std::string> names, size_t limit = 8);

/// "13.9 MB", in powers of 1000.
std::string byteSize(uint64_t bytes);

/// Three significant digits.
std::string brief(double value);

/// "1 input", "2 inputs".
std::string counted(uint64_t count, StringRef noun);

/// The text of a file in UTF-8, or in UTF-16 after a byte order mark, without the mark.
std::string asUtf8(StringRef text);

} // namespace lathe
