#include "src/runtime/back_end.h"

#include <cstdlib>
#include <limits>

#include "io/text.h"

namespace lockstep {
namespace {

// The variable may list a number for each level of nesting.
int most_openmp_threads() {
  const char* value = std::getenv("OMP_NUM_THREADS");
  const std::vector<std::string> levels = io::pieces_of(value != nullptr ? value : "", ",");
  const int most = levels.empty() ? 0 : io::number_in<int>(levels[0]).value_or(0);
  return most > 0 ? most : std::numeric_limits<int>::max();
}

}  // namespace

int CoreChoices::cores(const mpi::Cluster& cluster) const {
  return std::min(cluster.own_cores(), most_cores.value_or(cluster.own_cores()));
}

int CoreChoices::compute_threads(const mpi::Cluster& cluster) const {
  return threads.value_or(std::min(cores(cluster), most_openmp_threads()));
}

int CoreChoices::loader_threads(const mpi::Cluster& cluster, const DeviceFacts& device) const {
  // Only a device that computes elsewhere leaves the rank's cores to the loader.
  return workers.value_or(device.asynchronous ? cores(cluster) : 1);
}

bool is_oversubscribed(const mpi::Cluster& cluster, const DeviceFacts& device) {
  return cluster.world().max(device.shared || device.threads > cluster.cores_per_rank() ? 1 : 0) >
         0;
}

}  // namespace lockstep
