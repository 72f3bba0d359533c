#pragma once

#include <string>

namespace lockstep::mpi {

constexpr double kUsualStallSeconds = 600;

// While one exists, this rank counts as waiting for other ranks, and the watchdog can say for what
// and since when. Groups mark their own waits; a back end marks those that bypass them.
class Waiting {
 public:
  explicit Waiting(std::string what);
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();
};

// While one exists, this rank has nothing to compute until its network thread is done, so that
// thread polls without sleeping.
class Idle {
 public:
  Idle();
  Idle(const Idle&) = delete;
  Idle& operator=(const Idle&) = delete;
  ~Idle();
};

// Marks the calling thread as one that shares its core with computation: its waits sleep between
// polls unless the rank is Idle.
void share_core_with_compute();

// Makes every wait of a Group, on any thread, throw from now on. For unwinding after an error,
// which then aborts the job.
void abandon_waits();
bool waits_are_abandoned();

}  // namespace lockstep::mpi
