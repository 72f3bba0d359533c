#pragma once

#include <memory>

#include "kernels/mpi/cluster.h"

namespace lockstep::mpi {

// Ends the job, with exit code 1, when a rank has been Waiting for `timeout_seconds`. The lowest
// responsive rank on each side of a break names the ranks that it cannot hear, their hosts, and
// what it waits for itself. Making one is collective, and so is destroying it, except while an
// error unwinds.
class Watchdog {
 public:
  Watchdog(const Cluster& cluster, double timeout_seconds);
  ~Watchdog();

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace lockstep::mpi
