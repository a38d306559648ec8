// TensorFlow's hash functions as integer arithmetic. An int64 holds the bits of each uint64.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::tf {

/// A vector of short strings.
struct Text {
  static constexpr int64_t kLongest = 31;

  /// The int32 bytes of each, [count, kLongest + 1], with zeros after its end.
  nn::Expr bytes;
  /// As int32 [count, 1].
  nn::Expr length;
};

nn::Expr wordOf(nn::Builder &b, uint64_t bits);
/// FarmHash's Fingerprint64 of each, as [count, 1].
nn::Expr fingerprint(const Text &text);
/// MurmurHash64A of each, with TensorFlow's seed, as [count, 1].
nn::Expr murmurHash(const Text &text);
/// SipHash-2-4 of each, as [count, 1].
nn::Expr sipHash(const Text &text, uint64_t firstKey, uint64_t secondKey);
/// The fingerprint of a pair of fingerprints.
nn::Expr joinFingerprints(nn::Expr first, nn::Expr second);
/// The remainder of an unsigned `x`, for a positive int64 `divisor`.
nn::Expr unsignedRemainder(nn::Expr x, nn::Expr divisor);

/// `hash` of each of `strings`, which must come from integers or from constants.
Value hashStrings(nn::Builder &b, Value strings, function_ref<nn::Expr(const Text &)> hash);

} // namespace lathe::tf
