#include "io/files/folder_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <optional>
#include <sstream>
#include <thread>

#include "io/files/file.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
using namespace std::chrono_literals;
namespace {

// Some clusters have no locks, some have locks that hold only within a node, and some keep the
// locks of a dead node. So the owner also writes its name into the file and keeps touching it, and
// a claim that nobody touches is dead.
constexpr auto kTouchEvery = 2s;
constexpr auto kDeadAfter = 10s;
// A killed job's ranks take a moment to go.
constexpr auto kGrace = 1s;
constexpr auto kPoll = 50ms;

struct Owner {
  std::string host;
  pid_t process = 0;

  bool operator==(const Owner&) const = default;
};

Owner this_process() {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return {host, getpid()};
}

Owner owner_of(const File& file) {
  Owner owner;
  std::istringstream(file.head(512)) >> owner.host >> owner.process;
  return owner;
}

// Opens the file anew, since NFS would answer from its cache otherwise.
std::optional<std::pair<time_t, long>> last_touch(const fs::path& path) {
  struct stat status {};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  fstat(descriptor, &status);
  close(descriptor);
  return std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// Watches for a change, since the clocks of hosts differ.
bool is_being_touched(const fs::path& path) {
  const auto first = last_touch(path);
  if (!first || time(nullptr) - first->first > 600) return false;
  for (auto waited = 0ms; waited < kDeadAfter; waited += kPoll) {
    std::this_thread::sleep_for(kPoll);
    if (const auto now = last_touch(path); now != first) return now.has_value();
  }
  return false;
}

bool try_locking(const File& file) {
  for (auto waited = 0ms; flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0; waited += kPoll) {
    if (errno != EWOULDBLOCK || waited >= kGrace) return false;
    std::this_thread::sleep_for(kPoll);
  }
  return true;
}

bool is_taken(const File& file, const fs::path& path) {
  const bool locked = try_locking(file);
  const Owner owner = owner_of(file);
  if (owner.process <= 0) return false;
  const bool is_here = owner.host == this_process().host;
  if (is_here && (locked || (kill(owner.process, 0) != 0 && errno == ESRCH))) return false;
  return is_being_touched(path);
}

// Of jobs that start together where there are no locks, the last to sign keeps the folder.
bool sign(const File& file) {
  const Owner me = this_process();
  file.write_at(0, bytes_of(fmt::format("{} {}\n", me.host, me.process)));
  file.sync();
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) std::this_thread::sleep_for(4 * kPoll);
  return owner_of(file) == me;
}

bool is_still_at(const File& file, const fs::path& path) {
  struct stat held {};
  struct stat named {};
  return fstat(file.descriptor(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

File take(const fs::path& path) {
  while (true) {
    File file = File::for_writing(path);
    if (is_taken(file, path) || !sign(file)) {
      const Owner owner = owner_of(file);
      reject("{} is in use by another job (process {} on {}); let it end, or give another --out",
             path.parent_path().string(), owner.process, owner.host);
    }
    if (is_still_at(file, path)) return file;  // or else its last owner has just removed it
  }
}

// A job that was suspended looks dead, and may wake up to find another in its folder.
// It reads its own descriptor, since the other job may have ended and removed the file.
void end_if_displaced(const File& file, const fs::path& path) {
  Owner owner;
  try {
    owner = owner_of(file);
  } catch (const Error&) {  // a file system in trouble is for the next write to report
  }
  if (owner.process <= 0 || owner == this_process()) return;
  fmt::print(
      stderr,
      "Another job (process {} on {}) took over {} while this one stood still. This one ends.\n",
      owner.process, owner.host, path.parent_path().string());
  std::_Exit(static_cast<int>(ExitCode::failure));
}

}  // namespace

struct FolderClaim::State {
  explicit State(const fs::path& lock_path) : path(lock_path), file(take(lock_path)) {}

  fs::path path;
  File file;
  std::jthread toucher;
};

FolderClaim::FolderClaim(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) reject("cannot create the folder {}: {}", folder.string(), error.message());
  state_ = std::make_unique<State>(folder / kFileName);
  state_->toucher = std::jthread([&state = *state_](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleep;
    while (!sleep.wait_for(lock, stop, kTouchEvery, [&] { return stop.stop_requested(); })) {
      end_if_displaced(state.file, state.path);
      futimens(state.file.descriptor(), nullptr);
    }
  });
}

FolderClaim::~FolderClaim() { unlink(state_->path.c_str()); }

}  // namespace lockstep::io
