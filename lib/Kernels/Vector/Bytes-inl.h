// Vectors of int32 to and from bytes. Included once for each instruction set, after Common-inl.h.
#if defined(LATHE_VECTOR_BYTES) == defined(HWY_TARGET_TOGGLE)
#ifdef LATHE_VECTOR_BYTES
#undef LATHE_VECTOR_BYTES
#else
#define LATHE_VECTOR_BYTES
#endif

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {

constexpr hn::Rebind<uint32_t, Floats> kUnsigned;

HWY_INLINE VI ints(int32_t value) { return hn::Set(kInts, value); }

template <typename Byte>
HWY_INLINE VI loadBytes(const char *in) {
  return hn::PromoteTo(kInts,
                       hn::LoadU(hn::Rebind<Byte, Floats>(), reinterpret_cast<const Byte *>(in)));
}

/// Stores the low bytes of the first `count` lanes, or of all.
HWY_INLINE void storeBytes(VI v, char *out, int64_t count) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  _mm_mask_storeu_epi8(out, hn::FirstN(kTag, std::min(count, kLanes)).raw,
                       _mm512_cvtepi32_epi8(v.raw));
#else
  constexpr hn::Rebind<uint8_t, Floats> kBytes;
  const auto bytes = hn::TruncateTo(kBytes, hn::BitCast(kUnsigned, v));
  if (count >= kLanes)
    return hn::StoreU(bytes, kBytes, reinterpret_cast<uint8_t *>(out));
  std::array<uint8_t, kLanes> buffer;
  hn::StoreU(bytes, kBytes, buffer.data());
  for (int64_t i = 0; i < count; ++i)
    *static_cast<volatile char *>(out + i) = static_cast<char>(buffer[i]);
#endif
}

/// Adds the zero point to centred numbers, clamps them and stores them.
class ByteStore {
public:
  explicit ByteStore(const ByteCode &code) : code(code) {}

  HWY_INLINE void one(VI v, char *out, int64_t count) const {
    storeBytes(hn::Min(hn::Max(v, ints(code.low - code.zero)), ints(code.high - code.zero)) +
                   ints(code.zero),
               out, count);
  }

  /// The same for four vectors, whose bytes go `stride` apart.
  HWY_INLINE void four(VI a, VI b, VI c, VI d, char *out, int64_t stride, int64_t count) const {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
    // Narrowing first leaves a quarter of the work. Unsigned bytes pass as signed ones.
    const int shift = code.isSigned ? 0 : 128;
    const __m512i zero = _mm512_set1_epi16(static_cast<int16_t>(code.zero - shift));
    __m512i bytes = _mm512_packs_epi16(_mm512_adds_epi16(_mm512_packs_epi32(a.raw, b.raw), zero),
                                       _mm512_adds_epi16(_mm512_packs_epi32(c.raw, d.raw), zero));
    bytes = _mm512_max_epi8(bytes, _mm512_set1_epi8(static_cast<char>(code.low - shift)));
    bytes = _mm512_min_epi8(bytes, _mm512_set1_epi8(static_cast<char>(code.high - shift)));
    bytes = _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        bytes ^ _mm512_set1_epi8(static_cast<char>(shift)));
    if (stride == kLanes && count >= kLanes)
      return _mm512_storeu_si512(out, bytes);
    const __mmask16 mask = count >= kLanes ? 0xffff : (1U << count) - 1;
    auto put = [&](int64_t row, __m128i part) HWY_ATTR {
      if (count >= kLanes)
        _mm_storeu_si128(reinterpret_cast<__m128i *>(out + row * stride), part);
      else
        _mm_mask_storeu_epi8(out + row * stride, mask, part);
    };
    put(0, _mm512_castsi512_si128(bytes));
    put(1, _mm512_extracti32x4_epi32(bytes, 1));
    put(2, _mm512_extracti32x4_epi32(bytes, 2));
    put(3, _mm512_extracti32x4_epi32(bytes, 3));
#else
#if HWY_TARGET == HWY_AVX2
    if (count >= kLanes) {
      const int shift = code.isSigned ? 0 : 128;
      const __m256i zero = _mm256_set1_epi16(static_cast<int16_t>(code.zero - shift));
      __m256i bytes = _mm256_packs_epi16(_mm256_adds_epi16(_mm256_packs_epi32(a.raw, b.raw), zero),
                                         _mm256_adds_epi16(_mm256_packs_epi32(c.raw, d.raw), zero));
      bytes = _mm256_max_epi8(bytes, _mm256_set1_epi8(static_cast<char>(code.low - shift)));
      bytes = _mm256_min_epi8(bytes, _mm256_set1_epi8(static_cast<char>(code.high - shift)));
      const auto rows = __builtin_bit_cast(
          std::array<int64_t, 4>,
          _mm256_permutevar8x32_epi32(bytes ^ _mm256_set1_epi8(static_cast<char>(shift)),
                                      _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#pragma unroll
      for (int64_t row = 0; row < 4; ++row)
        __builtin_memcpy(out + row * stride, &rows[row], sizeof(int64_t));
      return;
    }
#endif
    one(a, out, count);
    one(b, out + stride, count);
    one(c, out + 2 * stride, count);
    one(d, out + 3 * stride, count);
#endif
  }

private:
  const ByteCode code;
};

/// For floats that fit. Highway's also saturates, which costs more than the conversion.
HWY_INLINE VI truncated(V x) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  return VI{_mm512_cvttps_epi32(x.raw)};
#elif HWY_TARGET == HWY_AVX2
  return VI{_mm256_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(kInts, x);
#endif
}

/// Stores `centred(x)` for each vector x of `in`.
template <typename Centred>
HWY_INLINE void storeAll(const ByteStore &bytes, const float *in, char *out, int64_t count,
                         Centred centred) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    bytes.four(centred(load(in + i)), centred(load(in + i + kLanes)),
               centred(load(in + i + 2 * kLanes)), centred(load(in + i + 3 * kLanes)), out + i,
               kLanes, kLanes);
  for (; i < count; i += kLanes)
    bytes.one(centred(i + kLanes <= count ? load(in + i) : loadSome(in + i, count - i)), out + i,
              count - i);
}

/// Adds just under a half, away from zero: truncating this rounds as std::round does.
template <typename D>
HWY_INLINE hn::Vec<D> nudged(D tag, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  return x + hn::CopySignToAbs(hn::Set(tag, T{0.5} - std::numeric_limits<T>::epsilon() / 4), x);
}

} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
