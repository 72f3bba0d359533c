#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels/mpi/group.h"

// Cores here are hardware threads, by the operating system's numbers.
namespace lockstep::mpi {

std::vector<int> cores_of_this_thread();
// All that the job's control group allows, however the launcher has bound this rank.
std::vector<int> cores_of_the_job();
// Collective. For each core, how many ranks of `machine` may run on it.
std::vector<Index> ranks_on_each_core(const Group& machine);
// Collective. How many cores this rank can keep busy; at least one. Each core that it may use is
// split among the ranks that may use it, and so is each of its `quotas`: see `core_quotas`.
int share_of_cores(const Group& machine, const std::map<std::string, double>& quotas);

}  // namespace lockstep::mpi
