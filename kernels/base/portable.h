#pragma once

#include <cstdint>

// Marks a function that both the CPU's and the GPU's kernels call.
#ifdef __CUDACC__
#define LOCKSTEP_SHARED __host__ __device__ __forceinline__
#else
#define LOCKSTEP_SHARED inline __attribute__((always_inline))
#endif

namespace lockstep {

using Index = std::int64_t;

LOCKSTEP_SHARED constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

LOCKSTEP_SHARED constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace lockstep
