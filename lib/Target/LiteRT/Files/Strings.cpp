#include "Target/LiteRT/Files/Strings.h"

#include "llvm/Support/Endian.h"

namespace lathe::tfl {

Bytes packStrings(const Tensor &strings) {
  Shape header{strings.size(), 4 * (strings.size() + 2)};
  std::string text;
  for (const std::string_view string : strings.values<std::string_view>()) {
    header.push_back(header.back() + static_cast<int64_t>(string.size()));
    text += string;
  }
  LATHE_REQUIRE(header.back() <= INT32_MAX, "a string tensor is larger than 2 GB");
  return Bytes::own(cat(Tensor::ofInts(DType::I32, strings.size() + 2, header).raw(), text));
}

Tensor unpackStrings(Dims shape, StringRef buffer) {
  auto word = [&](size_t index) {
    LATHE_REQUIRE(index < buffer.size() / 4, "a string tensor is cut short");
    return llvm::support::endian::read32le(buffer.data() + 4 * index);
  };
  std::vector<std::string> strings;
  for (size_t i = 0; i < word(0); ++i) {
    LATHE_REQUIRE(word(i + 1) <= word(i + 2) && word(i + 2) <= buffer.size(),
                  "a string tensor is damaged");
    strings.emplace_back(buffer.slice(word(i + 1), word(i + 2)));
  }
  return Tensor::ofStrings(shape, std::move(strings));
}

} // namespace lathe::tfl
