#pragma once

#include <gmock/gmock.h>

#include "kernels/base/format.h"
#include "kernels/base/named_tensor.h"
#include "tests/trainer/json.h"
#include "tests/trainer/process.h"

// Runs the built program as a user does. Training and evaluation use the device that the
// environment variable LOCKSTEP_TEST_DEVICE names (the CPU without it), unless a test names one.
namespace lockstep::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::filesystem::path source_folder();
// The public files with known results; empty if LOCKSTEP_TEST_DATA does not name them.
std::filesystem::path public_data();

// The shell's words for `trainer ARGUMENTS`, under mpirun if `ranks` is above 0.
std::string trainer_command(const std::string& arguments, int ranks = 0);
Outcome trainer(const std::string& arguments, int ranks = 0);
// Throws unless the program succeeds and prints one line.
Json trainer_json(const std::string& arguments, int ranks = 0);

// Whether the program refused with exit code 2, in one message that holds all of `words`.
::testing::AssertionResult refused(const Outcome& outcome, const std::vector<std::string>& words);

// A run folder that goes away with its owner.
class TrainingRun {
 public:
  std::filesystem::path path() const { return folder_ / "run"; }
  std::string command(const std::string& options, int ranks = 0) const;
  Outcome start(const std::string& options, int ranks = 0) const {
    return Process(command(options, ranks)).wait();
  }
  // These two throw unless the exit code is 0, and 75.
  const TrainingRun& finish(const std::string& options, int ranks = 0) const;
  const TrainingRun& pause(const std::string& options, int ranks = 0) const;

  Json summary() const { return Json(read_text(path() / "summary.json")); }
  std::string hash() const { return summary().text("weights_hash"); }
  std::vector<Json> rows(const std::string& phase) const;
  std::vector<double> column(const std::string& key) const;  // of the training rows
  std::vector<std::filesystem::path> checkpoints() const;    // oldest first, without the best
  std::vector<NamedTensor> weights() const;                  // of the newest checkpoint

 private:
  ScratchFolder folder_;
};

// |a - b| / |b| over all tensors, in the L2 norm.
double relative_distance(const std::vector<NamedTensor>& a, const std::vector<NamedTensor>& b);

}  // namespace lockstep::testing
