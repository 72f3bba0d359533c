#include "src/support/job.h"

#include <sstream>

#include "kernels/base/error.h"
#include "kernels/mpi/agreement.h"

namespace lockstep {

Job::Job(const Setting& setting)
    : cluster(setting.ranks_per_node, setting.stall_timeout),
      log(cluster.is_root() ? setting.log_level : LogLevel::error,
          setting.wants_json ? stderr : stdout),
      wants_json_(setting.wants_json) {
  if (world().size() > 1 && setting.watches_for_stalls)
    watchdog_.emplace(cluster, setting.stall_timeout);
}

void Job::print(const std::string& text) const {
  if (!cluster.is_root()) return;
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    fail("cannot write to standard output");
}

void Job::require_same(const std::string& what, const std::string& text) const {
  const std::string first = world().broadcast(text);
  on_every_rank(world(), [&] {
    if (first == text) return;
    std::istringstream first_lines(first);
    std::istringstream own_lines(text);
    std::string theirs;
    std::string ours;
    while (theirs == ours && std::getline(first_lines, theirs)) std::getline(own_lines, ours);
    const int rank = world().rank();
    reject(
        "the ranks differ in their {}: rank 0 on {} has {}, and rank {} on {} has {}. Start all of "
        "them alike",
        what, cluster.host_of(0), theirs, rank, cluster.host_of(rank), ours);
  });
}

}  // namespace lockstep
