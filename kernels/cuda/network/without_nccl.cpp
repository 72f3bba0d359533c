#include "kernels/base/error.h"
#include "kernels/cuda/network/network.h"

namespace lockstep::cuda {

// The slower way is never taken in silence.
std::unique_ptr<Network> make_nccl_network(const mpi::Cluster& /*cluster*/, const Gpu& /*gpu*/,
                                           const DeviceOptions& /*options*/) {
  reject("this build has no NCCL; give --transport mpi, or build again where NCCL is found");
}

std::string nccl_version() { return "no NCCL"; }

bool nccl_lets_ranks_share() { return false; }

}  // namespace lockstep::cuda
