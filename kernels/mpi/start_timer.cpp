#include "kernels/mpi/start_timer.h"

#include <mpi.h>

#include <condition_variable>
#include <mutex>

#include "kernels/base/error.h"
#include "kernels/mpi/launcher.h"

namespace lockstep::mpi {
namespace {

using namespace std::chrono_literals;

// Connections are made at this time, which a short timeout does not reckon with.
constexpr int kExtraSeconds = 5;

// Counts seconds one by one, so that the time for which a job is suspended counts as one.
bool is_stopped_within(double seconds, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (int waited = 0; waited < seconds && !stop.stop_requested(); ++waited)
    never.wait_for(lock, stop, 1s, [] { return false; });
  return stop.stop_requested();
}

}  // namespace

StartTimer::StartTimer(double timeout_seconds) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const double seconds = timeout_seconds + kExtraSeconds;
  thread_ = std::jthread([=, host = host_name()](const std::stop_token& stop) {
    if (is_stopped_within(seconds, stop)) return;
    // The first to end takes the others with it, so a large job does not print this for each rank.
    if (rank > 0 && is_stopped_within(2, stop)) return;
    report_end("",
               fmt::format(
                   "The job has stalled at its start: rank {} (on {}) has waited {:.0f} s for the "
                   "others. Check that all hosts run, and that MPI uses a network that joins them.",
                   rank, host, seconds));
    end_mpirun_after(2s);
    abort_job(static_cast<int>(ExitCode::failure));
  });
}

}  // namespace lockstep::mpi
