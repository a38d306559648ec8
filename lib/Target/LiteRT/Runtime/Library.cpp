#include "Target/LiteRT/Runtime/Library.h"

#include "Support/Error.h"

#include <dlfcn.h>

namespace lathe::tfl {
namespace {

namespace fs = std::filesystem;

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

void addPythonPackages(const fs::path &prefix, const char *package,
                       std::vector<fs::path> &folders) {
  std::error_code problem;
  for (fs::directory_iterator entry(prefix / "lib", problem), end; !problem && entry != end;
       entry.increment(problem))
    if (entry->path().filename().native().starts_with("python3"))
      for (const char *packages : {"site-packages", "dist-packages"})
        folders.push_back(entry->path() / packages / package);
}

std::string firstIn(ArrayRef<fs::path> folders, const char *file) {
  std::error_code ignored;
  for (const fs::path &folder : folders)
    if (folder.is_absolute() && fs::is_regular_file(folder / file, ignored))
      return (folder / file).lexically_normal();
  return "";
}

} // namespace

std::string findLiteRt() {
  std::error_code ignored;
  return fs::is_regular_file(suggestion(), ignored) ? suggestion()
                                                    : findLibrary("ai_edge_litert", "libLiteRt.so");
}

std::string findLibrary(const char *package, const char *file) {
  std::vector<fs::path> folders = foldersIn("LD_LIBRARY_PATH");
  if (!suggestion().empty())
    folders.insert(folders.begin(), fs::path(suggestion()).parent_path().parent_path() / package);
  folders.push_back(ownFolder() / "../lib");
  if (std::string found = firstIn(folders, file); !found.empty())
    return found;
  folders.clear();
  for (const char *variable : {"VIRTUAL_ENV", "CONDA_PREFIX"})
    for (const fs::path &prefix : foldersIn(variable))
      addPythonPackages(prefix, package, folders);
  for (const fs::path &programs : foldersIn("PATH"))
    addPythonPackages(programs / "..", package, folders);
  folders.insert(folders.end(), {"/usr/local/lib", "/usr/lib"});
  return firstIn(folders, file);
}

void suggestLiteRt(std::string path) { suggestion() = std::move(path); }

} // namespace lathe::tfl
