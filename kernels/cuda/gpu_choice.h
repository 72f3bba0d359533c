#pragma once

#include <string>

#include "kernels/api/device.h"
#include "kernels/mpi/cluster.h"

namespace lockstep::cuda {

struct Gpu {
  std::string model;
  std::string identity;  // "GPU 1 of 4, GPU-5d3e07f2"; the UUID starts as in `nvidia-smi -L`
  int generation = 0;    // the major number of its compute capability
  int multiprocessors = 0;
  Index total_bytes = 0;
  int sharing_ranks = 1;                 // this one included
  int idle_on_host = 0;                  // GPUs that ranks of this host see, and none takes
  bool some_rank_misses_a_peer = false;  // it cannot see the GPU of another rank of its host
};

// Collective. Spreads the ranks over the GPUs that each of them sees, and makes this rank's the
// calling thread's current one. All ranks refuse together, also a GPU that the build has no kernels
// for.
Gpu take_gpu(const mpi::Cluster& cluster, bool ranks_may_share);

}  // namespace lockstep::cuda
