#include <cuda/std/chrono>

#include "kernels/cuda/ops/launch.cuh"

namespace lockstep::cuda {
namespace {

// On a GPU this clock is the register %globaltimer, which all multiprocessors share.
__global__ void read_clock(std::uint64_t* time) {
  namespace chrono = ::cuda::std::chrono;
  *time = chrono::duration_cast<chrono::nanoseconds>(chrono::system_clock::now().time_since_epoch())
              .count();
}

}  // namespace

Launcher launcher_for(const Timestamp& op) {
  return {
      [=](const Queue& queue) { launch(queue, 1, 1, read_clock, op.time.data<std::uint64_t>()); }};
}

}  // namespace lockstep::cuda
