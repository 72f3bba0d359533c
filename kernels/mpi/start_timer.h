#pragma once

#include <thread>

namespace lockstep::mpi {

// Ends the job, with exit code 1, if it exists for `timeout_seconds` and a few more. It guards the
// first exchanges, before there is a Watchdog, and so sends nothing itself.
class StartTimer {
 public:
  explicit StartTimer(double timeout_seconds);

 private:
  std::jthread thread_;
};

}  // namespace lockstep::mpi
