// Stores for ops that fill a large tensor in one pass. The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_STREAMING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_STREAMING_INL_H
#undef LOCKSTEP_STREAMING_INL_H
#else
#define LOCKSTEP_STREAMING_INL_H
#endif

#include <hwy/cache_control.h>

#include <cstdint>
#include <initializer_list>

#include "kernels/base/tensor.h"
#include "kernels/cpu/vector/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// The processor's own prefetcher starts anew at every page.
constexpr Index kLead = 1024;
HWY_INLINE void fetch_ahead(const float* stream, Index at) {
  if (stream) __builtin_prefetch(stream + at + kLead, 0, 2);
}

// Whether an op fills its target in one go, or a few rows at a time that are read straight
// afterwards.
enum class Filling { whole, by_rows };

// An ordinary store first reads its cache line from memory. One that goes past the caches spares
// that third of the traffic, which pays if the target is too large to stay in them anyway.
class Filler {
 public:
  // The kernel's runs of vectors start at `first`, and at every `pitch` from there.
  Filler(const Tensor& target, Filling filling, Index first, Index pitch,
         std::initializer_list<const float*> sources)
      : start_(target.data<float>()),
        streams_(filling == Filling::whole && target.bytes() >= kLeastStreamedBytes &&
                 pitch % kWidth == 0 &&
                 reinterpret_cast<std::uintptr_t>(start_ + first) % sizeof(Floats) == 0) {
    for (const float* source : sources) streams_ = streams_ && source != start_;
  }
  Filler(const Filler&) = delete;
  Filler& operator=(const Filler&) = delete;
  ~Filler() {
    if (streams_) hwy::FlushStream();
  }

  bool streams() const { return streams_; }

  template <class Part>
  HWY_INLINE void store(Floats values, Index at, Part part) const {
    if (streams_ && part.count == kWidth) return hn::Stream(values, kFloats, start_ + at);
    __builtin_prefetch(start_ + at + kLead, 0, 2);
    part.store(values, start_ + at);
  }

  template <int kVectors, class Part>
  HWY_INLINE void store(const Floats (&values)[kVectors], Index first,
                        Bundle<kVectors, Part> bundle) const {
    if (streams_ && bundle.part.count == kWidth) {
      return bundle.each([&](int i, Index at) LOCKSTEP_INLINED {
        hn::Stream(values[i], kFloats, start_ + first + at);
      });
    }
    bundle.fetch(start_ + first + kLead);
    bundle.store(values, start_ + first);
  }

 private:
  static constexpr Index kLeastStreamedBytes = Index{6} << 20;

  float* start_;
  bool streams_;
};

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
