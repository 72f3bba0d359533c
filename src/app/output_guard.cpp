#include "src/app/output_guard.h"

#include <algorithm>
#include <filesystem>

#include "io/files/file.h"
#include "io/pack/index.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool lies_in(const fs::path& file, const fs::path& folder) {
  std::error_code absent;
  return fs::is_directory(folder, absent) && *fs::relative(file, folder, absent).begin() != "..";
}

bool is_a_runs_own(const fs::path& file, const std::string& run) {
  const std::string name = file.filename();
  return file.extension() == ".h5" ||
         (!run.empty() &&
          fs::weakly_canonical(fs::absolute(file)) ==
              fs::weakly_canonical(fs::absolute(run) / name) &&
          (name == "metrics.jsonl" || name == "summary.json" || name == "config.ini"));
}

}  // namespace

void reject_harmful_outputs(const Options& options) {
  std::vector<std::string> inputs = options.arguments;
  for (const char* name : {"config", "from", "data", "val", "load", "resume", "class-names"})
    inputs.push_back(options.text(name));
  // Those that may have any name come with the first bytes of what they write.
  for (const auto& [name, head] : {std::pair<std::string, std::string>{"out", ""},
                                   {"logits", ""},
                                   {"sheet", "\x89PNG"},
                                   {"graphviz", "digraph"},
                                   {"timeline", "{\"traceEvents"}}) {
    const fs::path output = options.text(name);
    std::error_code absent;
    if (!head.empty() && !output.empty() && is_a_runs_own(output, options.text("out")))
      reject("--{} {} would replace data or a run's own file; name another", name, output.string());
    if (!fs::is_regular_file(output, absent)) continue;
    const bool is_picture = name == "sheet";
    const auto is_read = [&](const fs::path& input) {
      const bool may_be_a_sample =
          is_picture && lies_in(output, input) && !fs::exists(input / io::kIndexName);
      return may_be_a_sample || fs::equivalent(input, output, absent);
    };
    if (std::ranges::any_of(inputs, is_read))
      reject("--{} {} would replace a file that this command reads; name another", name,
             output.string());
    if (!head.starts_with(io::File::for_reading(output).head(std::ssize(head))))
      reject("--{} {} would replace a file of another kind; remove it, or name another", name,
             output.string());
  }
}

}  // namespace lockstep
