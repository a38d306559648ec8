// Included once for each instruction set, after Highway.
#if defined(LATHE_VECTOR_COMMON) == defined(HWY_TARGET_TOGGLE)
#ifdef LATHE_VECTOR_COMMON
#undef LATHE_VECTOR_COMMON
#else
#define LATHE_VECTOR_COMMON
#endif

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kMaxLanes>;
using Ints = hn::Rebind<int32_t, Floats>;
using V = hn::Vec<Floats>;
using VI = hn::Vec<Ints>;
constexpr Floats kTag;
constexpr Ints kInts;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

HWY_INLINE V all(float value) { return hn::Set(kTag, value); }
HWY_INLINE V load(const float *in) { return hn::LoadU(kTag, in); }
HWY_INLINE void store(V v, float *out) { hn::StoreU(v, kTag, out); }

HWY_INLINE V loadSome(const float *in, int64_t count, float rest = 0) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  return V{_mm512_mask_loadu_ps(all(rest).raw, hn::FirstN(kTag, count).raw, in)};
#else
  std::array<float, kLanes> buffer;
  buffer.fill(rest);
  std::copy_n(in, count, buffer.data());
  return load(buffer.data());
#endif
}

HWY_INLINE void storeSome(V v, float *out, int64_t count) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  hn::BlendedStore(v, hn::FirstN(kTag, count), kTag, out);
#else
  std::array<float, kLanes> buffer;
  store(v, buffer.data());
  std::copy_n(buffer.data(), count, out);
#endif
}

/// NaN passes through. Only on x86 do Min and Max say so: they give their second operand.
HWY_INLINE V clampTo(V x, V low, V high) {
#if HWY_TARGET <= HWY_SSSE3 && HWY_ARCH_X86
  return hn::Min(high, hn::Max(low, x));
#else
  return hn::IfThenElse(x < low, low, hn::IfThenElse(x > high, high, x));
#endif
}
HWY_INLINE V clampTo(V x, float low, float high) { return clampTo(x, all(low), all(high)); }

} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
