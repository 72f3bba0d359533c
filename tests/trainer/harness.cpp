#include "tests/trainer/harness.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "io/formats/checkpoint_file.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

void require_code(const Outcome& outcome, int code, const std::string& arguments) {
  if (outcome.code == code) return;
  fail("trainer {}\nended with {}, not {}:\n{}{}", arguments, outcome.code, code, outcome.out,
       outcome.err);
}

}  // namespace

fs::path source_folder() { return LOCKSTEP_SOURCE_DIR; }

fs::path public_data() {
  const fs::path path = variable("LOCKSTEP_TEST_DATA", "");
  return fs::is_directory(path) ? fs::absolute(path) : fs::path();
}

std::string trainer_command(const std::string& arguments, int ranks) {
  const auto starts = [&](const char* command) { return arguments.starts_with(command); };
  const bool uses_device = starts("train") || starts("eval") || starts("predict") ||
                           (starts("bench") && !starts("bench loader"));
  const bool names_device = arguments.find("--device") != std::string::npos;
  // Tests run side by side, and a team of threads crawls when it has to share its cores.
  const bool names_threads = arguments.find("--threads") != std::string::npos;
  return fmt::format(
      "{} '{}' {}{}{}", ranks > 0 ? fmt::format("{} -np {}", LOCKSTEP_MPIRUN, ranks) : "",
      LOCKSTEP_TRAINER, arguments,
      uses_device && !names_device ? " --device " + variable("LOCKSTEP_TEST_DEVICE", "cpu") : "",
      uses_device && !names_threads ? " --threads 1" : "");
}

Outcome trainer(const std::string& arguments, int ranks) {
  return Process(trainer_command(arguments, ranks)).wait();
}

Json trainer_json(const std::string& arguments, int ranks) {
  const Outcome outcome = trainer(arguments + " --json", ranks);
  require_code(outcome, 0, arguments);
  if (std::ranges::count(outcome.out, '\n') != 1)
    fail("--json printed more than a line:\n{}", outcome.out);
  return Json(outcome.out);
}

::testing::AssertionResult refused(const Outcome& outcome, const std::vector<std::string>& words) {
  const std::size_t message = outcome.err.find("trainer: ");
  const bool once = message != std::string::npos && message == outcome.err.rfind("trainer: ");
  const auto is_said = [&](const std::string& word) {
    return outcome.err.find(word, message) != std::string::npos;
  };
  if (outcome.code == 2 && once && std::ranges::all_of(words, is_said))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << outcome;
}

std::string TrainingRun::command(const std::string& options, int ranks) const {
  return trainer_command(fmt::format("train {} --out {}", options, path().string()), ranks);
}

const TrainingRun& TrainingRun::finish(const std::string& options, int ranks) const {
  require_code(start(options, ranks), 0, options);
  return *this;
}

const TrainingRun& TrainingRun::pause(const std::string& options, int ranks) const {
  require_code(start(options, ranks), 75, options);
  return *this;
}

std::vector<Json> TrainingRun::rows(const std::string& phase) const {
  std::istringstream lines(read_text(path() / "metrics.jsonl"));
  std::vector<Json> found;
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    if (const Json row(line); row.text("phase") == phase) found.push_back(row);
  }
  return found;
}

std::vector<double> TrainingRun::column(const std::string& key) const {
  std::vector<double> values;
  for (const Json& row : rows("train")) values.push_back(row.number(key));
  return values;
}

std::vector<fs::path> TrainingRun::checkpoints() const {
  std::vector<fs::path> paths;
  std::error_code none_yet;
  for (const fs::path& file : fs::directory_iterator(path() / "checkpoints", none_yet)) {
    if (file.filename().string().starts_with("step-") && file.extension() == ".h5")
      paths.push_back(file);
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<NamedTensor> TrainingRun::weights() const {
  return io::read_checkpoint(checkpoints().back()).groups.at("weights");
}

double relative_distance(const std::vector<NamedTensor>& a, const std::vector<NamedTensor>& b) {
  double difference = 0;
  double norm = 0;
  for (std::size_t t = 0; t < b.size(); ++t) {
    for (std::size_t i = 0; i < b[t].values.size(); ++i) {
      difference += std::pow(a.at(t).values.at(i) - b[t].values[i], 2);
      norm += std::pow(b[t].values[i], 2);
    }
  }
  return std::sqrt(difference / norm);
}

}  // namespace lockstep::testing
