#pragma once

#include "Support/Error.h"
#include "llvm/ADT/bit.h"

#include <utility>

namespace lathe::hlo {

constexpr const char *kDamaged = "the StableHLO artifact is cut short or damaged";

/// Reads the primitives of MLIR bytecode, and never past its end.
class Cursor {
public:
  explicit Cursor(StringRef bytes = {}) : rest(bytes) {}

  [[nodiscard]] bool atEnd() const { return rest.empty(); }

  StringRef take(uint64_t size) {
    LATHE_REQUIRE(size <= rest.size(), kDamaged);
    return std::exchange(rest, rest.drop_front(size)).take_front(size);
  }
  uint8_t byte() { return take(1)[0]; }
  /// The trailing zeros of the first byte count the bytes that follow it.
  uint64_t number() {
    const uint8_t first = byte();
    const int more = first ? llvm::countr_zero(first) : 8;
    uint64_t high = 0;
    for (int shift = 0; const uint8_t next : take(more))
      high |= uint64_t{next} << std::exchange(shift, shift + 8);
    return first ? (high << 8 | first) >> (more + 1) : high;
  }
  int64_t signedNumber() {
    const uint64_t folded = number();
    return static_cast<int64_t>(folded >> 1 ^ -(folded & 1));
  }
  std::pair<uint64_t, bool> flagged() {
    const uint64_t both = number();
    return {both >> 1, both & 1};
  }
  /// The length of a list that follows, which cannot be more than the bytes that do.
  size_t count() { return bounded(number()); }
  [[nodiscard]] size_t bounded(uint64_t count) const {
    LATHE_REQUIRE(count <= rest.size(), kDamaged);
    return count;
  }
  template <typename List>
  auto &pick(List &list) {
    return at(list, number());
  }
  template <typename List>
  static auto &at(List &list, uint64_t index) {
    LATHE_REQUIRE(index < list.size(), kDamaged);
    return list[index];
  }

  /// A section's number and content.
  std::pair<uint8_t, StringRef> section() {
    constexpr uint8_t kAligned = 0x80;
    const uint8_t id = byte();
    const uint64_t size = number();
    if (id & kAligned) {
      number();
      rest = rest.ltrim('\xcb');
    }
    return {id & ~kAligned, take(size)};
  }

  StringRef rest;
};

} // namespace lathe::hlo
