#include "src/train/stop_vote.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>

#include "src/support/log.h"
#include "src/support/number_text.h"

namespace lockstep {
namespace {

const auto kProcessStart = std::chrono::steady_clock::now();
constexpr Index kOutOfTime = NSIG;

std::atomic<int> caught_signal = 0;

void note_signal(int number) {
  // A second Ctrl-C means "now". Schedulers may send TERM twice, and mean no such thing.
  if (caught_signal.exchange(number) == SIGINT && number == SIGINT) std::_Exit(128 + SIGINT);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

StopVote::StopVote(mpi::Group ranks, double time_limit_seconds, double expected_save_seconds)
    : ranks_(std::move(ranks)),
      time_limit_(time_limit_seconds),
      save_seconds_(expected_save_seconds) {}

void StopVote::note_step(double seconds) {
  step_seconds_ = seconds;
  has_progressed_ = true;
}

void StopVote::note_save(double seconds) { save_seconds_ = std::max(save_seconds_, seconds); }

std::string StopVote::poll() {
  const double elapsed =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - kProcessStart).count();
  // One more step, two in flight, a save that may queue behind another, and the ranks' exit.
  const double reserve = 3 * step_seconds_ + 2 * save_seconds_ + 1;
  const bool out_of_time = has_progressed_ && time_limit_ > 0 && elapsed + reserve >= time_limit_;
  switch (ranks_.max(out_of_time ? kOutOfTime : caught_signal.load())) {
    case 0:
      return "";
    case kOutOfTime:
      return "--time-limit " + clock_text(time_limit_);
    case SIGUSR1:
      return "signal USR1";
    case SIGINT:
      return "signal INT";
    default:
      return "signal TERM";
  }
}

}  // namespace lockstep
