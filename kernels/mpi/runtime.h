#pragma once

#include <functional>
#include <string>

#include "kernels/base/error.h"
#include "kernels/mpi/waiting.h"

namespace lockstep::mpi {

// Starts MPI, with or without mpirun, runs `body` on this rank, and returns the process's exit
// code. If any ranks throw, one of them prints "PROGRAM: MESSAGE" to standard error and all ranks
// end with that error's code, wherever the others are waiting. `stall_seconds` bounds the wait for
// their first exchange.
int run_ranks(const std::string& program, const std::function<ExitCode()>& body,
              double stall_seconds = kUsualStallSeconds);

// Where a launcher and the MPI library do not match, each process believes that it is alone. This
// then gives the cause and the remedy, and otherwise nothing.
std::string launch_fault();

// If the job ends by an error or a stall, the rank that reports it calls its `say`, on any thread.
void set_last_words(std::function<void(const std::string& cause)> say);

// These two need no running MPI.
std::string library_version();
// False on all ranks but one, so that a launcher's ranks print help once.
bool is_first_launched();

}  // namespace lockstep::mpi
