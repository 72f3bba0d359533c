#pragma once

#include <string>
#include <vector>

#include "kernels/api/topology.h"
#include "kernels/mpi/group.h"
#include "kernels/mpi/waiting.h"

namespace lockstep::mpi {

// The ranks of the job, grouped by node. Made inside `run_ranks`, by all ranks together.
class Cluster {
 public:
  // A positive `ranks_per_node` groups that many consecutive ranks, whatever their hosts.
  explicit Cluster(int ranks_per_node = 0, double stall_seconds = kUsualStallSeconds);

  const Topology& topology() const { return topology_; }
  const Group& group(Scope scope) const { return groups_[static_cast<int>(scope)]; }
  const Group& world() const { return group(Scope::world); }
  // The ranks that really share this machine's cores and GPUs, whatever `ranks_per_node` says.
  const Group& machine() const { return groups_.back(); }
  const std::string& host_of(int rank) const { return hosts_[rank]; }
  // The cores that the ranks on this computer may use, over those ranks.
  double cores_per_rank() const { return cores_per_rank_; }
  // How many cores this rank can keep busy.
  int own_cores() const { return own_cores_; }
  bool is_root() const { return topology_.rank == 0; }

 private:
  Topology topology_;
  std::vector<Group> groups_;  // one for each scope, then the machine's
  std::vector<std::string> hosts_;
  double cores_per_rank_ = 1;
  int own_cores_ = 1;
};

}  // namespace lockstep::mpi
