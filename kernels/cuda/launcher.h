#pragma once

#include <functional>

#include "kernels/cuda/handles.h"

namespace lockstep::cuda {

// Where an op runs.
struct Queue {
  static constexpr int kTickets = 1024;

  cudaStream_t stream = nullptr;
  std::byte* workspace = nullptr;
  // Counters by which the blocks of a kernel find the last of them. All are zero between kernels.
  unsigned* tickets = nullptr;
};

// A prepared op.
struct Launcher {
  std::function<void(const Queue&)> enqueue;
  Index workspace_bytes = 0;
};

}  // namespace lockstep::cuda
