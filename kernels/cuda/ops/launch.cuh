#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "kernels/cuda/ops/launchers.h"

namespace lockstep::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
// A streaming thread needs many registers, which small blocks share out with little left over.
constexpr int kSmallBlock = 128;

template <class... Parameters, class... Arguments>
void launch(const Queue& queue, dim3 grid, int threads, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = dim3(threads);
  config.stream = queue.stream;
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <class Body>
__global__ void __launch_bounds__(kSmallBlock) for_each_index(Index size, Body body) {
  const Index index = Index{blockIdx.x} * kSmallBlock + threadIdx.x;
  if (index < size) body(index);
}

// Calls `body(index)` in a thread of its own for each index below `size`.
template <class Body>
Launcher for_each(Index size, const Body& body) {
  return {[size, body](const Queue& queue) {
    if (size > 0)
      launch(queue, ceil_div(size, kSmallBlock), kSmallBlock, for_each_index<Body>, size, body);
  }};
}

// For the structs of kernels/api/formulas.
template <class Formula>
Launcher for_each(const Formula& formula) {
  return for_each(formula.size, formula);
}

// Calls `visitor(T())` with the element type that `dtype` names.
template <class Visitor>
Launcher with_type(DType dtype, Visitor visitor) {
  if (dtype == DType::f16) return visitor(__half());
  if (dtype == DType::bf16) return visitor(__nv_bfloat16());
  return visitor(float());
}

}  // namespace lockstep::cuda
