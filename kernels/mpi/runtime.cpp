#include "kernels/mpi/runtime.h"

#include <mpi.h>

#include <array>
#include <cstdio>
#include <new>
#include <optional>
#include <sstream>
#include <string_view>
#include <thread>

#include "kernels/mpi/launcher.h"
#include "kernels/mpi/polling.h"
#include "kernels/mpi/start_timer.h"

// Null unless LeakSanitizer is linked in. Once MPI has unloaded a plug-in, which it does as it
// starts and as it ends, that one's leaks cannot be told from ours.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
extern "C" [[gnu::weak]] void __lsan_do_leak_check();
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace lockstep::mpi {
namespace {

using namespace std::chrono_literals;

// How long a rank that has failed waits for the others to end too, and then for rival reporters.
constexpr auto kGrace = 2s;
constexpr auto kElection = 500ms;

struct Outcome {
  ExitCode code = ExitCode::finished;
  std::optional<std::string> error;
};

Outcome outcome_of(const std::function<ExitCode()>& body) {
  try {
    return {body()};
  } catch (const Error& error) {
    return {error.code(), error.what()};
  } catch (const std::bad_alloc&) {
    return {ExitCode::failure, "out of memory; lower --batch or --micro-batch, or use more nodes"};
  } catch (const std::exception& error) {
    return {ExitCode::failure, error.what()};
  }
}

// How the ranks end together. It has a communicator of its own, since an error may leave any other
// in the middle of a collective.
class Ending {
 public:
  // The layout of MPI_2INT. The least precedence decides for the job.
  struct Verdict {
    int precedence = 0;
    int code = 0;
  };

  explicit Ending(double stall_seconds) {
    const StartTimer timer(stall_seconds);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
  }

  // False if `deadline` passes before all ranks have come. Errors take precedence over other
  // non-zero codes, and lower ranks over higher ones.
  bool meet(const Outcome& outcome, Clock::time_point deadline) {
    const int kind = outcome.error ? 0 : (outcome.code != ExitCode::finished ? 1 : 2);
    own_ = {kind * size_ + rank_, static_cast<int>(outcome.code)};
    MPI_Iallreduce(&own_, &verdict_, 1, MPI_2INT, MPI_MINLOC, comm_, &request_);
    if (!finish_request(deadline)) return false;
    // A rank that gave up has already contributed above, but it never comes here.
    MPI_Ibarrier(comm_, &request_);
    return finish_request(deadline == Clock::time_point::max() ? deadline : deadline + kGrace);
  }

  bool own_outcome_stands() const { return verdict_.precedence == own_.precedence; }
  int code() const { return verdict_.code; }

  // Picks one of the ranks that gave up meeting, without the help of any other: the first to claim
  // the report, and the lowest of those that claim it at once.
  bool wins_report() const {
    for (int rank = 0; rank < size_; ++rank) {
      if (has_claimed(rank)) return false;
    }
    for (int rank = 0; rank < size_; ++rank) {
      if (rank == rank_) continue;
      MPI_Request claim = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, 0, comm_, &claim);
      MPI_Request_free(&claim);
    }
    const auto lower_rank_claims = [this] {
      has_claimed(rank_);  // rank 0 too must keep its claims moving
      for (int rank = 0; rank < rank_; ++rank) {
        if (has_claimed(rank)) return true;
      }
      return false;
    };
    return !poll_until(lower_rank_claims, Clock::now() + kElection);
  }

 private:
  bool finish_request(Clock::time_point deadline) {
    int done = 0;
    return poll_until(
        [&] {
          MPI_Test(&request_, &done, MPI_STATUS_IGNORE);
          return done != 0;
        },
        deadline);
  }

  bool has_claimed(int rank) const {
    int found = 0;
    MPI_Iprobe(rank, 0, comm_, &found, MPI_STATUS_IGNORE);
    return found != 0;
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Request request_ = MPI_REQUEST_NULL;
  int rank_ = 0;
  int size_ = 1;
  Verdict own_;
  Verdict verdict_;
};

}  // namespace

int run_ranks(const std::string& program, const std::function<ExitCode()>& body,
              double stall_seconds) {
  if (__lsan_disable != nullptr) __lsan_disable();
  const int thread_level = start_mpi();
  if (__lsan_enable != nullptr) __lsan_enable();
  Ending ending(stall_seconds);

  const Outcome outcome = outcome_of([&] {
    if (thread_level < MPI_THREAD_MULTIPLE) {
      fail("this MPI library lacks MPI_THREAD_MULTIPLE; use Open MPI 4 or later, or MPICH");
    }
    return body();
  });
  const auto report = [&] { report_end(program + ": ", *outcome.error); };
  std::fflush(nullptr);  // the first rank to exit with a non-zero code takes the others with it

  // What was given up may hold a thread for ever, and an orderly exit would wait for it.
  const bool must_abort = outcome.error && waits_are_abandoned();
  if (must_abort ||
      !ending.meet(outcome, outcome.error ? Clock::now() + kGrace : Clock::time_point::max())) {
    // The losers are killed in their sleep, unless the winner dies before it can end the job.
    if (!ending.wins_report()) std::this_thread::sleep_for(5 * kGrace);
    report();
    abort_job(static_cast<int>(outcome.code));
  }
  if (outcome.error && ending.own_outcome_stands()) report();
  if (__lsan_do_leak_check != nullptr) __lsan_do_leak_check();
  MPI_Finalize();
  return ending.code();
}

std::string library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view whole = text.data();
  std::istringstream words{std::string(whole.substr(0, whole.find_first_of(",\n")))};
  std::string version;  // MPICH aligns its columns with runs of blanks
  for (std::string word; words >> word;) {
    if (word != "Version:") version += (version.empty() ? "" : " ") + word;
  }
  return version;
}

}  // namespace lockstep::mpi
