#include "src/app/commands/commands.h"
#include "src/app/doctor/checks.h"
#include "src/app/training_data.h"

namespace lockstep::commands {

ExitCode examine(Job& job) {
  if (!job.options.has("resume")) check_data_options(job.options);
  doctor::Examination exam(job);
  check_versions(exam);
  check_out(exam, check_inputs(exam));
  // Last, since a device that fails on one rank can leave the others waiting for good.
  const BackEnd back_end = check_device(exam);
  check_placement(exam, back_end);
  check_sums(exam, back_end.device.get());
  exam.conclude();
  return ExitCode::finished;
}

}  // namespace lockstep::commands
