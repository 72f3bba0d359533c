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

// These two need no running MPI.
std::string library_version();
// False on all ranks but one, so that a launcher's ranks print help once.
bool is_first_launched();

}  // namespace lockstep::mpi
