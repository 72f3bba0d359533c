#pragma once

#include <string>

#include "kernels/mpi/group.h"

namespace lockstep {

// From now on USR1, TERM and INT ask for a pause and no longer end the process. Call it first of
// all: a warning signal may come during start-up.
void catch_stop_signals();

// Lets the ranks agree to pause. A signal may reach one rank only, and their clocks differ.
class StopVote {
 public:
  // The limit counts from the start of the process; 0 is none.
  StopVote(mpi::Group ranks, double time_limit_seconds, double expected_save_seconds);

  // Collective. The reason to pause now, or nothing.
  std::string poll();

  // The time limit leaves room for the steps under way and for saving.
  // It waits for a step or a validation to finish, so that every start of the job gets somewhere.
  void note_step(double seconds);
  void note_validation() { has_progressed_ = true; }
  void note_save(double seconds);

 private:
  mpi::Group ranks_;
  double time_limit_;
  double save_seconds_;
  double step_seconds_ = 0;
  bool has_progressed_ = false;
};

}  // namespace lockstep
