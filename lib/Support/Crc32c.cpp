#include "Support/Crc32c.h"

#include <array>
#include <cstring>

namespace lathe {
namespace {

constexpr std::array<uint32_t, 256> kByteTable = [] {
  constexpr uint32_t kReflectedPolynomial = 0x82f63b78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = (table[byte] >> 1) ^ (table[byte] & 1 ? kReflectedPolynomial : 0);
  }
  return table;
}();

#ifdef __x86_64__
/// Consumes the whole 8-byte words of `bytes`.
__attribute__((target("sse4.2"))) uint32_t addWords(uint64_t state, StringRef &bytes) {
  const size_t words = bytes.size() / 8;
  for (size_t i = 0; i < words; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + 8 * i, 8);
    state = __builtin_ia32_crc32di(state, word);
  }
  bytes = bytes.drop_front(8 * words);
  return state;
}
#endif

} // namespace

uint32_t crc32c(StringRef bytes, uint32_t previous) {
  uint32_t state = ~previous;
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2"))
    state = addWords(state, bytes);
#endif
  for (const unsigned char byte : bytes)
    state = kByteTable[(state ^ byte) & 0xff] ^ (state >> 8);
  return ~state;
}

} // namespace lathe
