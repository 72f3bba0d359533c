// Transposes in registers. The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_TRANSPOSE_INL_H
#undef LOCKSTEP_TRANSPOSE_INL_H
#else
#define LOCKSTEP_TRANSPOSE_INL_H
#endif

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

using Square = Floats[kWidth];

#if HWY_TARGET == HWY_SCALAR
HWY_INLINE void transpose(Square& /*square*/) {}
#else
// Of four vectors, within each block of four lanes.
HWY_INLINE void transpose_in_blocks(Floats* four) {
  constexpr hn::Repartition<double, FloatTag> kTwos;
  const auto interleave = [&](Floats upper, Floats lower, Floats* to) LOCKSTEP_INLINED {
    const auto first = hn::BitCast(kTwos, upper), second = hn::BitCast(kTwos, lower);
    to[0] = hn::BitCast(kFloats, hn::InterleaveLower(kTwos, first, second));
    to[1] = hn::BitCast(kFloats, hn::InterleaveUpper(kTwos, first, second));
  };
  const Floats twos[] = {hn::InterleaveLower(kFloats, four[0], four[1]),
                         hn::InterleaveLower(kFloats, four[2], four[3]),
                         hn::InterleaveUpper(kFloats, four[0], four[1]),
                         hn::InterleaveUpper(kFloats, four[2], four[3])};
  interleave(twos[0], twos[1], four);
  interleave(twos[2], twos[3], four + 2);
}

// Leaves the even blocks of both vectors in the first, and the odd ones in the second.
HWY_INLINE void deal_blocks(Floats& first, Floats& second) {
#if HWY_TARGET == HWY_AVX3
  const Floats evens{_mm512_maskz_shuffle_f32x4(0xffff, first.raw, second.raw, 0x88)};
  second.raw = _mm512_maskz_shuffle_f32x4(0xffff, first.raw, second.raw, 0xdd);
#else
  const Floats evens = hn::ConcatLowerLower(kFloats, second, first);
  second = hn::ConcatUpperUpper(kFloats, second, first);
#endif
  first = evens;
}

HWY_INLINE void transpose(Square& square) {
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; i += 4) transpose_in_blocks(square + i);
#pragma GCC unroll 16
  for (Index apart = 4; apart < kWidth; apart *= 2) {
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; ++i) {
      if ((i & apart) == 0) deal_blocks(square[i], square[i | apart]);
    }
  }
}
#endif

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
