#pragma once

#include "kernels/cuda/ops/launch.cuh"

// Reductions in a fixed order. No float is ever added atomically, so results repeat bit for bit.
namespace lockstep::cuda {

constexpr unsigned kAllLanes = 0xffffffff;

// Every lane gets the sum.
template <class Value>
__device__ __forceinline__ Value warp_sum(Value value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// For blocks of kBlock threads, all of which get the sum.
template <class Value>
__device__ __forceinline__ Value block_sum(Value value) {
  __shared__ Value of_warps[kBlock / kWarp];
  value = warp_sum(value);
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  Value sum = 0;
  for (const Value part : of_warps) sum += part;
  __syncthreads();
  return sum;
}

// True in the last of `blocks` blocks to come here, which may then read with __ldcg whatever the
// others wrote before. That saves a second launch. The ticket ends as it began, at zero.
__device__ __forceinline__ bool is_last_block(unsigned* ticket, unsigned blocks) {
  __shared__ bool last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    last = atomicInc(ticket, blocks - 1) == blocks - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

}  // namespace lockstep::cuda
