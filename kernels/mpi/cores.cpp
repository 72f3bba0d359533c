#include "kernels/mpi/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <future>

#include "kernels/base/error.h"

namespace lockstep::mpi {

using CoreSets = std::array<cpu_set_t, 8>;  // of 1024 cores each

std::vector<int> cores_of_this_thread() {
  CoreSets sets{};
  if (sched_getaffinity(0, sizeof sets, sets.data()) != 0)
    fail("cannot find out which cores this process may use");
  std::vector<int> cores;
  for (int core = 0; core < std::ssize(sets) * CPU_SETSIZE; ++core) {
    if (CPU_ISSET_S(core, sizeof sets, sets.data())) cores.push_back(core);
  }
  return cores;
}

// A thread that asks for all cores gets those of the job's control group.
std::vector<int> cores_of_the_job() {
  const auto ask_for_all = [] {
    CoreSets sets{};
    std::ranges::fill(std::as_writable_bytes(std::span(sets)), std::byte{0xff});
    sched_setaffinity(0, sizeof sets, sets.data());
    return cores_of_this_thread();
  };
  return std::async(std::launch::async, ask_for_all).get();
}

std::vector<Index> ranks_on_each_core(const Group& machine) {
  const std::vector<int> own = cores_of_this_thread();
  std::vector<Index> ranks(machine.max(own.back()) + 1);
  for (const int core : own) ranks[core] = 1;
  machine.sum(ranks);
  return ranks;
}

}  // namespace lockstep::mpi
