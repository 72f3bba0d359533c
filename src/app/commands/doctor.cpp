#include "src/app/commands/commands.h"
#include "src/app/doctor/checks.h"
#include "src/app/training_data.h"

namespace lockstep::commands {

ExitCode examine(Job& job) {
  if (!job.options.has("resume")) check_data_options(job.options);
  doctor::Examination exam(job);
  exam.begin("versions");
  check_versions(exam);
  exam.begin("data");
  const Index checkpoint_bytes = check_inputs(exam);
  exam.begin("out");
  check_out(exam, checkpoint_bytes);
  // Last, since a device that fails on one rank can leave the others waiting for good.
  exam.begin("device");
  const BackEnd back_end = check_device(exam);
  exam.begin("placement");
  check_placement(exam, back_end);
  exam.begin("allreduce");
  check_sums(exam, back_end.device.get());
  exam.conclude();
  return ExitCode::finished;
}

}  // namespace lockstep::commands
