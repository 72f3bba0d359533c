#include "io/hdf5/crash_guard.h"

#include <unistd.h>

#include <climits>
#include <csignal>
#include <cstring>
#include <utility>
#include <vector>

#include "io/hdf5/library.h"
#include "kernels/base/error.h"

namespace lockstep::io::h5 {
namespace {

constexpr int kCrashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGABRT};
struct sigaction earlier_actions[NSIG];
thread_local const char* file_in_hand = nullptr;

void on_crash(int signal, siginfo_t* info, void* /*context*/) {
  if (file_in_hand == nullptr) {  // not the file's fault, so it takes its usual course
    sigaction(signal, &earlier_actions[signal], nullptr);
    if (info->si_code <= 0) raise(signal);  // it was sent; a fault recurs by itself
    return;
  }
  char message[PATH_MAX + 128] = "trainer: cannot read ";
  std::strncat(message, file_in_hand, PATH_MAX);
  std::strncat(message, ": HDF5 crashed on it; it is damaged, so copy it again\n", 100);
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message, std::strlen(message));
  _exit(static_cast<int>(ExitCode::bad_input));
}

bool catch_crashes() {
  struct sigaction action {};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_ONSTACK | SA_SIGINFO;
  for (const int signal : kCrashes) sigaction(signal, &action, &earlier_actions[signal]);
  return true;
}

// A tree that leads in a circle overflows the thread's stack, so the handler needs another.
class SpareStack {
 public:
  SpareStack() {
    if (stack_t present; sigaltstack(nullptr, &present) != 0 || present.ss_flags != SS_DISABLE)
      return;
    memory_.resize(std::size_t{1} << 17);
    const stack_t spare{.ss_sp = memory_.data(), .ss_size = memory_.size()};
    sigaltstack(&spare, nullptr);
  }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  std::vector<std::byte> memory_;
};

}  // namespace

Reading::Reading(const std::filesystem::path& file)
    : held_(lock()), outer_file_(std::exchange(file_in_hand, file.c_str())) {
  [[maybe_unused]] static const bool catches = catch_crashes();
  thread_local const SpareStack spare;
}

Reading::~Reading() { file_in_hand = outer_file_; }

}  // namespace lockstep::io::h5
