#include "Support/Nesting.h"

namespace lathe {
namespace {

/// The position of the quote that ends the string which begins at `start`.
size_t endOfString(StringRef text, size_t start) {
  for (size_t end = text.find('"', start + 1); end != StringRef::npos;
       end = text.find('"', end + 1))
    if ((end - text.find_last_not_of('\\', end)) % 2 == 1)
      return end;
  return text.size();
}

} // namespace

void requireShallow(StringRef text, size_t limit) {
  std::string open;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      i = endOfString(text, i);
    } else if (c == '/' && text.substr(i).starts_with("//")) {
      i = std::min(text.find_first_of("\r\n", i), text.size());
    } else if (c == '(' || c == '[' || c == '{' || c == '<') {
      open += c;
      LATHE_REQUIRE(open.size() <= limit, "it is nested more than ", limit, " deep");
    } else if (c == '>' && open.ends_with('<') && text[i - 1] != '-') {
      open.pop_back();
    } else if (c == ')' || c == ']' || c == '}') {
      // A '<' that is still open was a comparison.
      open.resize(StringRef(open).rtrim('<').size());
      if (!open.empty())
        open.pop_back();
    }
  }
}

} // namespace lathe
