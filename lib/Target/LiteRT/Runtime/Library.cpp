#include "Target/LiteRT/Runtime/Library.h"

#include "Support/Error.h"

#include <dlfcn.h>

namespace lathe::tfl {
namespace {

namespace fs = std::filesystem;

constexpr const char *kLibrary = "libLiteRt.so";

std::string &suggestion() {
  static auto *const path = new std::string;
  return *path;
}

/// Relative ones are left out, so that the current folder cannot supply code.
std::vector<fs::path> foldersIn(const char *variable) {
  std::vector<fs::path> folders;
  const char *value = std::getenv(variable);
  for (const StringRef folder : llvm::split(value ? value : "", ':'))
    if (folder.starts_with("/"))
      folders.emplace_back(folder.str());
  return folders;
}

/// The folder of the program or library that this code is linked into.
fs::path ownFolder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&findLiteRt), &self);
  const bool isLibrary = self.dli_fname && StringRef(self.dli_fname).contains(".so");
  std::error_code ignored;
  return fs::canonical(isLibrary ? self.dli_fname : "/proc/self/exe", ignored).parent_path();
}

void addPythonPackages(const fs::path &prefix, std::vector<fs::path> &folders) {
  std::error_code problem;
  for (fs::directory_iterator entry(prefix / "lib", problem), end; !problem && entry != end;
       entry.increment(problem))
    if (entry->path().filename().native().starts_with("python3"))
      for (const char *packages : {"site-packages", "dist-packages"})
        folders.push_back(entry->path() / packages / "ai_edge_litert");
}

std::string firstIn(ArrayRef<fs::path> folders) {
  std::error_code ignored;
  for (const fs::path &folder : folders)
    if (folder.is_absolute() && fs::is_regular_file(folder / kLibrary, ignored))
      return (folder / kLibrary).lexically_normal();
  return "";
}

} // namespace

std::string findLiteRt() {
  if (std::error_code ignored; fs::is_regular_file(suggestion(), ignored))
    return suggestion();
  std::vector<fs::path> folders = foldersIn("LD_LIBRARY_PATH");
  folders.push_back(ownFolder() / "../lib");
  if (std::string found = firstIn(folders); !found.empty())
    return found;
  folders.clear();
  for (const char *variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    for (const fs::path &prefix : foldersIn(variable))
      addPythonPackages(prefix, folders);
  for (const fs::path &programs : foldersIn("PATH"))
    addPythonPackages(programs / "..", folders);
  folders.insert(folders.end(), {"/usr/local/lib", "/usr/lib"});
  return firstIn(folders);
}

void suggestLiteRt(std::string path) { suggestion() = std::move(path); }

} // namespace lathe::tfl
