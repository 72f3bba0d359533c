// Runs of f16 and bf16 values, to and from float. The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_HALVES_INL_H
#undef LOCKSTEP_HALVES_INL_H
#else
#define LOCKSTEP_HALVES_INL_H
#endif

#include <bit>
#include <cmath>

#include "kernels/base/half.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// Highway's stand-ins for the f16 instructions neither round to even nor know infinity.
constexpr bool kHasF16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;
constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalves;

inline void widen_run(DType dtype, const std::uint16_t* from, float* to, Index count) {
  Index i = 0;
  if (dtype == DType::bf16) {
    for (; i < count; ++i) to[i] = std::bit_cast<float>(std::uint32_t{from[i]} << 16);
  }
  for (; kHasF16 && i + kWidth <= count; i += kWidth) {
    const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from + i));
    Whole{}.store(hn::PromoteTo(kFloats, halves), to + i);
  }
  for (; i < count; ++i) to[i] = widen(dtype, from[i]);
}

inline void narrow_run(DType dtype, const float* from, std::uint16_t* to, Index count) {
  Index i = 0;
  if (dtype == DType::bf16) {
    for (; i < count; ++i) {
      const auto bits = std::bit_cast<std::uint32_t>(from[i]);
      const std::uint32_t rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
      to[i] = std::isnan(from[i]) ? 0x7fc0 : rounded;
    }
  }
  for (; kHasF16 && i + kWidth <= count; i += kWidth) {
    hn::StoreU(hn::DemoteTo(kHalves, Whole{}.load(from + i)), kHalves,
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = narrow(dtype, from[i]);
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
