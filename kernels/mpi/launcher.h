#pragma once

#include <chrono>
#include <string>

// The program that started the ranks, if there is one.
namespace lockstep::mpi {

// Starts MPI, tuned to the way that this process was launched. Returns its thread level.
int start_mpi();

// For the one rank that tells why the job ends: prints `cause`, and says the last words.
void report_end(const std::string& prefix, const std::string& cause);

// Ends all ranks that can be reached, and this one in any case.
[[noreturn]] void abort_job(int exit_code);

// After an abort, mpirun waits for its daemons, and for a quarter of an hour if one is behind a
// dead link. If mpirun is this rank's parent and still runs after `delay`, it is made to exit
// with 1.
void end_mpirun_after(std::chrono::seconds delay);

std::string host_name();

}  // namespace lockstep::mpi
