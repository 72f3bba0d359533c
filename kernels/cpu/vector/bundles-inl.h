// Batch norm and pools do so little with each vector that tests, prefetches and the ends of loops
// would take most of their time. They therefore go a bundle of vectors at a time, and batch norm
// joins rows that are short. The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_BUNDLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_BUNDLES_INL_H
#undef LOCKSTEP_BUNDLES_INL_H
#else
#define LOCKSTEP_BUNDLES_INL_H
#endif

#include <algorithm>
#include <numeric>

#include "kernels/cpu/conv/ahead.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

constexpr int kBundleVectors = 4;
constexpr Index kBundleWidth = kBundleVectors * kWidth;

// Neighbouring vectors, which are whole unless there is only one.
template <int kVectors, class Part>
struct Bundle {
  static constexpr Index kCount = kVectors;
  using Values = Floats[kVectors];

  Part part;

  // Calls `body(index, offset)` for each vector.
  template <class Body>
  HWY_INLINE void each(const Body& body) const {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) body(i, i * kWidth);
  }

  HWY_INLINE void fill(Floats value, Values& values) const {
    each([&](int i, Index) LOCKSTEP_INLINED { values[i] = value; });
  }

  HWY_INLINE void load(const float* from, Values& values) const {
    each([&](int i, Index at) LOCKSTEP_INLINED { values[i] = part.load(from + at); });
  }

  HWY_INLINE void add(const float* from, Values& values) const {
    each([&](int i, Index at) LOCKSTEP_INLINED { values[i] += part.load(from + at); });
  }

  HWY_INLINE void store(const Values& values, float* to) const {
    each([&](int i, Index at) LOCKSTEP_INLINED { part.store(values[i], to + at); });
  }

  HWY_INLINE void fetch(const float* from) const {
#pragma GCC unroll 16
    for (Index at = 0; at < kVectors * kWidth; at += kLine) __builtin_prefetch(from + at, 0, 2);
  }

  // Sets the bits of a row of a ReLU's mask where the values are above zero.
  HWY_INLINE void store_mask(const Values& values, std::uint8_t* row, Index channel) const {
    const Index bit = kWidth < 8 ? channel & 7 : 0;
    each([&](int i, Index at) LOCKSTEP_INLINED {
      store_flags(values[i] > zeros(), row + (channel >> 3), bit + at, part);
    });
  }

  // Zeroes the values whose bits in a row of a ReLU's mask are clear.
  HWY_INLINE void apply_mask(const std::uint8_t* row, Index channel, Values& values) const {
    if constexpr (kVectors * kWidth == 32 && kWidth == 8) {
      constexpr hn::RebindToUnsigned<FloatTag> kWords;
      alignas(32) static constexpr std::uint32_t kBits[] = {1, 2, 4, 8, 16, 32, 64, 128};
      std::uint32_t bits = 0;
      std::memcpy(&bits, row + (channel >> 3), sizeof(bits));
      auto word = hn::Set(kWords, bits);
      each([&](int i, Index) LOCKSTEP_INLINED {
        const auto flags = hn::TestBit(word, hn::Load(kWords, kBits));
        values[i] = hn::IfThenElseZero(hn::RebindMask(kFloats, flags), values[i]);
        word = hn::ShiftRight<8>(word);
      });
    } else {
      each([&](int i, Index at) LOCKSTEP_INLINED {
        values[i] = hn::IfThenElseZero(load_flags(row, channel + at, part), values[i]);
      });
    }
  }
};

// Calls `body(first, bundle)` on bundles that cover [0, count).
template <class Body>
HWY_INLINE void for_bundles(Index count, const Body& body) {
  Index first = 0;
  for (; first + kBundleWidth <= count; first += kBundleWidth)
    body(first, Bundle<kBundleVectors, Whole>{});
  if (first + 2 * kWidth <= count) {
    body(first, Bundle<2, Whole>{});
    first += 2 * kWidth;
  }
  for_vectors(count - first, [&](Index i, auto part) LOCKSTEP_INLINED {
    body(first + i, Bundle<1, decltype(part)>{part});
  });
}

constexpr Index kLongestJoinedRow = 1024;

// How many rows of a tensor count as one: a power of two. Those of its mask must join without gaps.
inline Index rows_to_join(Index channels) {
  constexpr Index kLongEnough = 128;
  Index rows = kBundleWidth / std::gcd(channels, kBundleWidth);
  while (rows * channels < kLongEnough) rows *= 2;
  return channels % 8 == 0 && rows * channels <= kLongestJoinedRow ? rows : 1;
}

// A value for each channel, repeated for each of the joined rows. Null stays null.
class Repeated {
 public:
  HWY_INLINE Repeated(const float* values, Index channels, Index rows) : start_(values) {
    if (values == nullptr || rows == 1) return;
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      const Floats vector = part.load(values + c);
      for (Index row = 0; row < rows; ++row) part.store(vector, room_ + row * channels + c);
    });
    start_ = room_;
  }
  Repeated(const Repeated&) = delete;
  Repeated& operator=(const Repeated&) = delete;

  const float* get() const { return start_; }

 private:
  const float* start_;
  alignas(64) float room_[kLongestJoinedRow];
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
