#include "Data/Folder.h"

#include "Support/Text.h"

#include <set>

namespace lathe {
namespace {

namespace fs = std::filesystem;

bool isHidden(const fs::path &path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX";
}

std::vector<fs::path> entriesOf(const fs::path &folder) {
  std::vector<fs::path> entries;
  std::error_code problem;
  for (fs::directory_iterator entry(folder, problem), end; !problem && entry != end;
       entry.increment(problem))
    entries.push_back(entry->path());
  LATHE_REQUIRE(!problem, "cannot list ", quote(folder.native()), ": ", problem.message());
  llvm::sort(entries);
  return entries;
}

void list(const fs::path &path, Folder &folder, std::set<fs::path> &seen) {
  std::error_code ignored;
  for (const fs::path &entry : entriesOf(path)) {
    const bool isFolder = fs::is_directory(entry, ignored);
    if (isHidden(entry) || (isFolder && !seen.insert(fs::canonical(entry, ignored)).second))
      folder.skipped.push_back(entry);
    else if (isFolder)
      list(entry, folder, seen);
    else
      folder.files.push_back(entry);
  }
}

} // namespace

Folder::Folder(const std::string &path) : root(path) {
  std::error_code ignored;
  std::set<fs::path> seen{fs::canonical(root, ignored)};
  list(root, *this, seen);
  llvm::sort(files, [](const fs::path &a, const fs::path &b) {
    return StringRef(a.native()).compare_numeric(b.native()) < 0;
  });
}

Classes::Classes(const Folder &folder, ArrayRef<fs::path> samples, ArrayRef<int64_t> widths)
    : parent(folder.root) {
  // An archive often unpacks into one folder that holds the classes.
  std::set<std::string> used;
  for (;; parent /= *used.begin()) {
    used.clear();
    for (const fs::path &sample : samples)
      if (const std::string name = nameOf(sample); !name.empty())
        used.insert(name);
    if (used.size() != 1)
      break;
  }
  if (used.empty())
    return;
  std::error_code ignored;
  for (const fs::path &entry : entriesOf(parent))
    if (fs::is_directory(entry, ignored) && !llvm::is_contained(folder.skipped, entry))
      names.push_back(entry.filename());
  // One score tells two classes apart.
  const auto isWidth = [&](size_t count) {
    return llvm::is_contained(widths, count) || (count == 2 && llvm::is_contained(widths, 1));
  };
  if (!isWidth(names.size()) && isWidth(used.size()))
    names.assign(used.begin(), used.end());
  llvm::copy_if(names, std::back_inserter(unused),
                [&](const std::string &name) { return !used.contains(name); });
}

std::string Classes::nameOf(const fs::path &sample) const {
  const fs::path inner = sample.lexically_relative(parent);
  return inner.has_parent_path() && *inner.begin() != ".." ? *inner.begin() : "";
}

std::optional<int64_t> Classes::of(const fs::path &sample) const {
  const auto found = llvm::lower_bound(names, nameOf(sample));
  return found != names.end() && *found == nameOf(sample) ? std::optional(found - names.begin())
                                                          : std::nullopt;
}

} // namespace lathe
