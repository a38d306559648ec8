#include "Dialect/NN/IR/FormerNames.h"

namespace lathe::nn {

std::string withCurrentOpNames(StringRef text, StringRef prefix) {
  constexpr auto kNames =
      std::to_array<std::pair<StringRef, StringRef>>({{"real_fourier", "rfft2d"},
                                                      {"standardize", "normalize"},
                                                      {"suppress", "non_max_suppression"}});
  std::string current;
  current.reserve(text.size());
  for (size_t at = 0; (at = text.find(prefix)) != StringRef::npos;) {
    current += text.take_front(at + prefix.size());
    text = text.drop_front(at + prefix.size());
    const StringRef name = text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
    for (const auto &[former, now] : kNames)
      if (name == former) {
        current += now;
        text = text.drop_front(name.size());
      }
  }
  return current.append(text);
}

} // namespace lathe::nn
