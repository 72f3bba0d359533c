#include "tests/trainer/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "kernels/base/error.h"

namespace lockstep::testing {

using namespace std::chrono_literals;

namespace {

bool has_variable(pid_t pid, const std::string& setting) {
  return ('\0' + read_text(fmt::format("/proc/{}/environ", pid))).find('\0' + setting + '\0') !=
         std::string::npos;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "exit code " << outcome.code << "\n" << outcome.out << outcome.err;
}

std::string read_text(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  std::ofstream(path, std::ios::binary) << text;
}

Process::Process(const std::string& command) {
  // Jobs that start side by side must not share Open MPI's session folder.
  const std::string script =
      fmt::format("cd '{}' && export TMPDIR=$PWD && exec >out 2>err </dev/null && {}",
                  folder_.path().string(), command);
  pid_ = fork();
  if (pid_ < 0) fail("cannot start {}", command);
  if (pid_ > 0) return;
  setsid();
  execl("/bin/bash", "bash", "-c", script.c_str(), nullptr);
  _exit(127);
}

Process::~Process() {
  if (!is_running()) return;
  kill_all();
  waitpid(pid_, nullptr, 0);
}

bool Process::is_running() { return status_ == -1 && waitpid(pid_, &status_, WNOHANG) == 0; }

bool Process::wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 10min;  // only to end a hang
  while (is_running()) {
    if (condition()) return true;
    if (std::chrono::steady_clock::now() > deadline)
      fail("the process hangs:\n{}", read_text(folder_ / "err"));
    std::this_thread::sleep_for(2ms);
  }
  return false;
}

Outcome Process::wait() {
  wait_until([] { return false; });
  return {WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_),
          read_text(folder_ / "out"), read_text(folder_ / "err")};
}

// Open MPI gives each rank a process group, and MPICH a session, but all inherit the scratch
// folder.
std::vector<pid_t> Process::members() const {
  std::vector<pid_t> pids;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0 && (getsid(pid) == pid_ || has_variable(pid, "TMPDIR=" + folder_.path().string())))
      pids.push_back(pid);
  }
  return pids;
}

pid_t Process::find_rank(int rank) const {
  for (const pid_t pid : members()) {
    for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
      if (has_variable(pid, fmt::format("{}={}", name, rank))) return pid;
    }
  }
  return -1;
}

void Process::kill_all() const {
  for (const pid_t pid : members()) kill(pid, SIGKILL);
}

}  // namespace lockstep::testing
