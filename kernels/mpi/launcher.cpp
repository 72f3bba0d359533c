#include "kernels/mpi/launcher.h"

#include <mpi.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string_view>
#include <thread>

#include "kernels/mpi/polling.h"
#include "kernels/mpi/runtime.h"

namespace lockstep::mpi {
namespace {

using namespace std::chrono_literals;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty without a launcher.
std::string_view launched_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (!environment(name).empty()) return environment(name);
  }
  return {};
}

// An interactive shell from `srun --pty` has its step's variables, though it is the only task.
// The tasks that it starts in turn inherit them all, but not its terminal.
bool is_task_of_srun() {
  if (environment("SLURM_STEP_NUM_TASKS").empty()) return false;
  return environment("SLURM_PTY_PORT").empty() || !std::ifstream("/dev/tty");
}

std::function<void(const std::string&)> last_words;
std::mutex last_words_mutex;

bool is_mpirun(pid_t process) {
  std::string name;
  std::ifstream(fmt::format("/proc/{}/comm", process)) >> name;
  return name.starts_with("mpirun") || name.starts_with("mpiexec") || name == "orterun" ||
         name == "prterun";
}

// Whatever the user has set in the environment stands.
void choose_mpi_defaults() {
  const bool alone = launched_rank().empty();
  const std::string_view ranks = environment("OMPI_COMM_WORLD_SIZE");
  // hwloc would load GPU drivers and X11 into every rank, only to list devices.
  setenv("HWLOC_PLUGINS_BLACKLIST", "hwloc_cuda,hwloc_nvml,hwloc_opencl,hwloc_gl", 0);
  if (alone) setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);  // needs no daemon and no ssh
#ifdef OPEN_MPI
  // Release 4 would abort in every task of an srun that has no PMIx; `launch_fault` says it once.
  if (alone) unsetenv("SLURM_STEP_ID");
#endif
  if (alone || (!ranks.empty() && ranks == environment("OMPI_COMM_WORLD_LOCAL_SIZE"))) {
    // On one machine, probing for network adapters would be most of the start-up.
    setenv("OMPI_MCA_pml", "ob1", 0);
    setenv("OMPI_MCA_btl", alone ? "self" : "self,vader", 0);
  }
}

// Open MPI 4 gives all lone processes one folder, which one removes as another starts in it.
// Returns the one that this process gets instead, if any.
std::string choose_session_folder() {
  constexpr auto kSetting = "OMPI_MCA_orte_top_session_dir";
  if (!launched_rank().empty() || !environment(kSetting).empty()) return {};
  const std::string_view base = environment("TMPDIR");
  std::string folder =
      fmt::format("{}/lockstep-mpi-{}-{}", base.empty() ? "/tmp" : base, getuid(), getpid());
  setenv(kSetting, folder.c_str(), 1);
  return folder;
}

bool has_unread_output(int stream) {
  struct stat status {};
  int bytes = 0;
  return fstat(stream, &status) == 0 && S_ISFIFO(status.st_mode) &&
         ioctl(stream, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

bool is_first_launched() {
  const std::string_view rank =
      launched_rank().empty() && is_task_of_srun() ? environment("SLURM_PROCID") : launched_rank();
  return rank.empty() || rank == "0";
}

std::string launch_fault() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks > 1) return {};
  // The innermost launcher counts: mpirun may run inside a step of Slurm.
  for (const std::string name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const std::string_view launched = environment(name.c_str());
    if (launched.empty()) continue;
    if (launched == "1" || (name.starts_with("SLURM") && !is_task_of_srun())) return {};
    return fmt::format(
        "{0} processes were launched ({1}), but each is alone: the launcher does not suit {2}. Use "
        "that MPI's own mpirun, or srun --mpi=pmix for Open MPI and srun --mpi=pmi2 for MPICH. "
        "For {0} separate runs, unset {1}",
        launched, name, library_version());
  }
  return {};
}

void set_last_words(std::function<void(const std::string& cause)> say) {
  const std::scoped_lock lock(last_words_mutex);
  last_words = std::move(say);
}

void report_end(const std::string& prefix, const std::string& cause) {
  const std::scoped_lock lock(last_words_mutex);
  std::fputs((prefix + cause + '\n').c_str(), stderr);
  if (last_words) last_words(cause);
  std::fflush(nullptr);
}

std::string host_name() {
  std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
  int length = 0;
  MPI_Get_processor_name(name.data(), &length);
  return name.data();
}

int start_mpi() {
  choose_mpi_defaults();
  const std::string session_folder = choose_session_folder();
  int thread_level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level);
  // A lone process keeps nothing in it, and may never reach MPI_Finalize: `trainer ... | head`.
  std::error_code ignored;
  if (!session_folder.empty()) std::filesystem::remove_all(session_folder, ignored);
  return thread_level;
}

void abort_job(int exit_code) {
  std::fflush(nullptr);
  // MPICH's launcher passes on an abort before any output that it has yet to read, and drops that.
  poll_until([] { return !has_unread_output(STDOUT_FILENO) && !has_unread_output(STDERR_FILENO); },
             Clock::now() + 1500ms);
  // MPI_Abort waits for the launcher, which may be behind a dead link.
  std::thread([exit_code] {
    std::this_thread::sleep_for(1s);
    std::_Exit(exit_code);
  }).detach();
  MPI_Abort(MPI_COMM_WORLD, exit_code);
  std::_Exit(exit_code);
}

void end_mpirun_after(std::chrono::seconds delay) {
  constexpr auto kPause = 100ms;
  const pid_t mpirun = getppid();
  // The abort kills this rank and its process group, so a process of its own has to do the waiting.
  if (!is_mpirun(mpirun) || fork() != 0) return;
  setsid();
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
  for (auto waited = 0ms; waited < delay; waited += kPause) {
    if (kill(mpirun, 0) != 0) std::_Exit(0);
    std::this_thread::sleep_for(kPause);
  }
  // A second signal, in Open MPI 5 a third, makes mpirun exit from its handler. It is held so that
  // they arrive together: given time between them, it starts a forced clean-up that can crash.
  for (const int signal : {SIGSTOP, SIGTERM, SIGHUP, SIGINT, SIGCONT}) kill(mpirun, signal);
  std::_Exit(0);
}

}  // namespace lockstep::mpi
