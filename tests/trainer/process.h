#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/scratch_folder.h"

namespace lockstep::testing {

struct Outcome {
  int code = 0;  // 128 + the signal, if one ended it
  std::string out, err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A shell command in the background, in a scratch folder. It is killed, with all that it started,
// when its owner goes.
class Process {
 public:
  explicit Process(const std::string& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Outcome wait();
  // False if the process ended first.
  bool wait_until(const std::function<bool()>& condition);
  // The process of a rank of the trainer, or -1.
  pid_t find_rank(int rank) const;
  void kill_all() const;

 private:
  bool is_running();
  std::vector<pid_t> members() const;

  ScratchFolder folder_;
  pid_t pid_ = -1;
  int status_ = -1;
};

std::string read_text(const std::filesystem::path& path);  // empty if there is no such file
void write_text(const std::filesystem::path& path, const std::string& text);

}  // namespace lockstep::testing
