#include "kernels/mpi/cores.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <future>
#include <string_view>

#include "kernels/base/error.h"

namespace lockstep::mpi {

namespace {

using CoreSets = std::array<cpu_set_t, 8>;  // of 1024 cores each

// With one of these variables, OpenMP binds the main thread to a single core as its library is
// loaded, and the loader's and the network's threads would inherit that. Binding is left to the
// launcher. This runs before any library is initialised, so it cannot call unsetenv.
void drop_thread_binding(int /*count*/, char** /*words*/, char** variables) {
  char** kept = variables;
  for (; *variables != nullptr; ++variables) {
    const std::string_view variable = *variables;
    const bool binds =
        variable.starts_with("OMP_PROC_BIND=") || variable.starts_with("OMP_PLACES=") ||
        variable.starts_with("GOMP_CPU_AFFINITY=") || variable.starts_with("KMP_AFFINITY=");
    if (!binds) *kept++ = *variables;
  }
  *kept = nullptr;
}

[[gnu::section(".preinit_array"), gnu::used]] const auto kBeforeLibraries = &drop_thread_binding;

}  // namespace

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

int share_of_cores(const Group& machine, const std::map<std::string, double>& quotas) {
  const std::vector<Index> ranks = ranks_on_each_core(machine);
  double share = 0;
  for (const int core : cores_of_this_thread()) share += 1 / static_cast<double>(ranks[core]);

  std::string own_groups = "\n";
  for (const auto& [group, cores] : quotas) own_groups += group + '\n';
  const std::vector<std::string> groups_by_rank = machine.all_gather(own_groups);
  for (const auto& [group, cores] : quotas) {
    const auto members = std::ranges::count_if(
        groups_by_rank, [line = '\n' + group + '\n'](const std::string& groups) {
          return groups.find(line) != std::string::npos;
        });
    share = std::min(share, cores / static_cast<double>(members));
  }
  return std::max(1, static_cast<int>(share + 1e-6));  // three thirds must make one
}

}  // namespace lockstep::mpi
