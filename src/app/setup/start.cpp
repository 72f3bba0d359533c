#include "src/app/setup/start.h"

#include "kernels/mpi/agreement.h"
#include "src/app/setup/output_guard.h"
#include "src/support/versions.h"

namespace lockstep {
namespace {

// One line for each option of the command, so that a difference can be named.
std::string shared_options(const Options& options, CommandBit command, bool reproducible) {
  std::string lines;
  for (const OptionSpec* spec : all_options()) {
    const bool may_differ =
        spec->role == Role::source ||
        (spec->role == Role::local && !(spec->name == "threads" && reproducible));
    if (!spec->is_taken_by(command) || may_differ) continue;
    lines += options.has(spec->name)
                 ? fmt::format("--{} {}\n", spec->name, options.text(spec->name))
                 : fmt::format("no --{}\n", spec->name);
  }
  return lines;
}

}  // namespace

Job::Setting job_setting(CommandBit command, const RunDescription& run) {
  Job::Setting setting = run.job;
  // The doctor's report says what start-up would, in its own form.
  if (command == kDoctor) setting.log_level = std::min(setting.log_level, LogLevel::warning);
  // Packing waits on the file system for as long as that takes.
  setting.watches_for_stalls = find_option("stall-timeout")->is_taken_by(command);
  return setting;
}

void check_start(Job& job, CommandBit command, const Options& options, const RunDescription& run) {
  if (job.world().size() > 1) {
    // The doctor reports another build, and goes on.
    if (command != kDoctor) job.require_same("build", hash_of_program());
    job.require_same("options", shared_options(options, command, run.is_reproducible()));
  }
  on_root(job.world(), [&] { reject_harmful_outputs(run); });
  for (const OptionSpec* spec : all_options()) {
    if (!options.is_typed(spec->name) || options.applies(*spec)) continue;
    const std::string& other = spec->only_with.option;
    job.log.warning("--{} has no effect with --{} {}", spec->name, other, options.text(other));
  }
}

}  // namespace lockstep
