#pragma once

#include <string>

namespace lathe::tfl {

/// The path of LiteRT's shared library, or "" if there is none. Nothing is loaded.
std::string findLiteRt();
/// The same for any library that a Python package brings.
std::string findLibrary(const char *package, const char *file);

/// For a host that knows where it is, as Python does. It goes before all other places.
void suggestLiteRt(std::string path);

} // namespace lathe::tfl
