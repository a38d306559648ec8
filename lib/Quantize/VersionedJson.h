// What the files that users keep have in common: JSON that begins with a format and a version.
#pragma once

#include "Support/Error.h"
#include "llvm/Support/JSON.h"

namespace lathe::quant {

/// Whether `text` begins as a JSON object does, in any encoding that parseStored takes.
bool looksLikeJson(StringRef text);

/// The file's object without "format" and "version". Takes UTF-8 and, after a byte order mark,
/// UTF-16. Throws unless it is of that format, and no newer than `version`.
llvm::json::Object parseStored(StringRef text, StringRef format, int64_t version);

/// A name from a model, which may be any bytes, as JSON can hold it.
std::string asJsonText(StringRef name);

} // namespace lathe::quant
