#pragma once

#include <memory>
#include <string>

#include "kernels/api/device.h"
#include "kernels/mpi/cluster.h"

namespace lockstep::cuda {

// What liblockstep_cuda.so offers. It is loaded only when a GPU is wanted, and takes the code of
// kernels/base, kernels/api and kernels/mpi from the program that loads it.
struct Module {
  // Collective. The cluster must outlive the device. Rejects a machine with no usable GPU.
  std::unique_ptr<Device> (*make_device)(const DeviceOptions& options, const mpi::Cluster& cluster);
  // "CUDA 13.0, cuDNN 9.19.0, cuBLAS 13.0.0, NCCL 2.28.9"; needs no GPU.
  std::string (*library_versions)();
  // Which GPU a device of this module has taken.
  std::string (*gpu_of)(const Device& device);
};

}  // namespace lockstep::cuda

extern "C" const lockstep::cuda::Module* lockstep_cuda_module();
