#include "kernels/mpi/watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "kernels/base/error.h"
#include "kernels/mpi/handle.h"
#include "kernels/mpi/launcher.h"
#include "kernels/mpi/polling.h"
#include "kernels/mpi/start_timer.h"

namespace lockstep::mpi {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
constexpr auto kAlarmedTick = 2ms;
// A tick this late means that the process was suspended, as schedulers do to whole jobs.
constexpr auto kSuspension = 3s;
// Higher ranks start their roll calls later, so that one by a lower rank spares them theirs.
constexpr Clock::duration kStagger = 1s;
constexpr auto kAnswerTime = 2500ms;
// From the alarm to the end of a rank that leaves the report to another.
constexpr auto kLastMoment = 6s;
constexpr int kMostNamed = 16;

// Messages are empty, and these are their tags. Group's own is 0.
enum Message { kRollCall = 1, kAnswerWaiting, kAnswerBusy };
enum class Heard { nothing, waiting, busy };

}  // namespace

// Sends nothing until a wait is overdue. Then comes a roll call, which alarms all who hear it.
class Watchdog::Thread {
 public:
  Thread(const Cluster& cluster, double timeout_seconds)
      : group_(cluster.world().duplicate()),
        timeout_(timeout_seconds),
        heard_(group_.size(), Heard::nothing) {
    for (int rank = 0; rank < group_.size(); ++rank) hosts_.push_back(cluster.host_of(rank));
    thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  const Group& group() const { return group_; }

 private:
  void watch(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    auto awake_since = Clock::now();
    auto last_tick = awake_since;
    while (!stop.stop_requested()) {
      never.wait_for(lock, stop, kTick, [] { return false; });
      const auto now = Clock::now();
      if (now - std::exchange(last_tick, now) > kSuspension) awake_since = now;
      const auto wait = oldest_wait();
      read_messages();
      if (called_ || (wait && now - std::max(wait->since, awake_since) >= timeout_)) end_job();
    }
  }

  [[noreturn]] void end_job() {
    const auto alarm = Clock::now();
    end_mpirun_after(kLastMoment + 1s);
    listen_until(alarm + kStagger * group_.rank() / group_.size());
    if (is_lowest()) {
      for (int rank = 0; rank < group_.size(); ++rank) {
        if (rank != group_.rank()) send(rank, kRollCall);
      }
      listen_until(Clock::now() + kAnswerTime);
    }
    if (is_lowest()) {
      report_end("", report());
    } else {
      listen_until(alarm + kLastMoment);
    }
    abort_job(static_cast<int>(ExitCode::failure));
  }

  void listen_until(Clock::time_point deadline) {
    while (Clock::now() < deadline) {
      read_messages();
      std::this_thread::sleep_for(kAlarmedTick);
    }
  }

  // Failures to send or receive are what is being looked for: they leave a rank unheard.
  void read_messages() {
    MPI_Comm comm = group_.handle().comm;
    for (const Message message : {kRollCall, kAnswerWaiting, kAnswerBusy}) {
      MPI_Status status;
      int found = 0;
      while (MPI_Iprobe(MPI_ANY_SOURCE, message, comm, &found, &status) == MPI_SUCCESS && found) {
        const int from = status.MPI_SOURCE;
        MPI_Recv(nullptr, 0, MPI_BYTE, from, message, comm, MPI_STATUS_IGNORE);
        lowest_heard_ = std::min(lowest_heard_, from);
        if (message == kRollCall) {
          called_ = true;
          send(from, oldest_wait() ? kAnswerWaiting : kAnswerBusy);
        } else {
          heard_[from] = message == kAnswerBusy ? Heard::busy : Heard::waiting;
        }
      }
    }
  }

  void send(int to, Message message) const {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, to, message, group_.handle().comm, &request) ==
        MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }

  bool is_lowest() const { return lowest_heard_ == group_.rank(); }

  std::string name(int rank) const { return fmt::format("rank {} (on {})", rank, hosts_[rank]); }

  std::string names(Heard state) const {
    std::string list;
    int count = 0;
    for (int rank = 0; rank < group_.size(); ++rank) {
      if (heard_[rank] == state && ++count <= kMostNamed) {
        list += (list.empty() ? "" : ", ") + name(rank);
      }
    }
    return count > kMostNamed ? fmt::format("{} and {} more", list, count - kMostNamed) : list;
  }

  std::string diagnosis() const {
    if (const std::string silent = names(Heard::nothing); !silent.empty()) {
      return fmt::format(
          "It cannot hear {}: a process is frozen or a link is down. Check those hosts, then run "
          "the same command again to resume.",
          silent);
    }
    if (const std::string busy = names(Heard::busy); !busy.empty()) {
      return fmt::format(
          "Every rank answers, but {} did not arrive: look there for a slow disk or device, or "
          "raise --stall-timeout.",
          busy);
    }
    return "Every rank answers and is waiting too: a link or a device is stuck or very slow. Check "
           "them, or raise --stall-timeout.";
  }

  std::string report() {
    const auto wait = oldest_wait();
    heard_[group_.rank()] = wait ? Heard::waiting : Heard::busy;
    const std::string own =
        wait ? fmt::format("has waited {:.0f} s for {}",
                           std::chrono::duration<double>(Clock::now() - wait->since).count(),
                           wait->what)
             : "is not waiting, but others have timed out";
    return fmt::format("The job has stalled: {} {}. {}", name(group_.rank()), own, diagnosis());
  }

  Group group_;
  std::chrono::duration<double> timeout_;
  std::vector<std::string> hosts_;
  std::vector<Heard> heard_;
  int lowest_heard_ = group_.rank();
  bool called_ = false;
  std::jthread thread_;  // last, so that it stops before the rest goes
};

Watchdog::Watchdog(const Cluster& cluster, double timeout_seconds) {
  const StartTimer timer(timeout_seconds);
  thread_ = std::make_unique<Thread>(cluster, timeout_seconds);
}

// Ranks leave together, or one that froze after its last collective would hang the job unwatched.
Watchdog::~Watchdog() {
  if (std::uncaught_exceptions() > 0) return;
  try {
    thread_->group().barrier();
  } catch (const std::exception&) {
    // Waits were abandoned: the error that caused it is on its way.
  }
}

}  // namespace lockstep::mpi
