#pragma once

#include <memory>
#include <string>

#include "kernels/api/device.h"
#include "kernels/mpi/cluster.h"

// The one place that names the back ends.
namespace lockstep {

enum class DeviceWish { automatic, cpu, cuda };

struct BackEnd {
  std::unique_ptr<Device> device;
  std::string libraries;  // with their versions
  std::string gpu;        // which one; empty on the CPU
};

bool gpu_is_present();  // for this rank; it may still be unusable

// Collective.
BackEnd open_back_end(DeviceWish wish, const DeviceOptions& options, const mpi::Cluster& cluster);

// A line for each back end: its libraries, or why it is not there.
std::string describe_back_ends();

}  // namespace lockstep
