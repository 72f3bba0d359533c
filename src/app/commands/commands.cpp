#include "src/app/commands/commands.h"

#include "src/model/model_choice.h"
#include "src/train/hooks/hooks.h"

namespace lockstep::commands {

io::LoaderOptions training_loader_options(const RunDescription& run, const io::Split& split) {
  constexpr Index kPhotoSize = 224;
  const io::SplitInfo& info = split.info();
  const auto [height, width] = run.model.input.size.value_or(
      info.varying() ? std::pair(kPhotoSize, kPhotoSize) : std::pair(info.height, info.width));
  return {.training = true,
          .augmentation = run.model.input.augmentation,
          .seed = run.trainer.seed,
          .height = height,
          .width = width,
          .workers = run.cores.workers.value_or(1),
          .framing = training_framing(run.model.input, info, height, width),
          .fill = info.has_floats() ? io::statistics_of(split).mean : std::vector<double>()};
}

void add_timeline(Loop& loop, Job& job, const RunDescription& run) {
  if (run.timeline.file.empty()) return;
  loop.add(
      hooks::timeline(job.cluster, loop.trainer(), run.timeline.file, run.timeline.steps, job.log));
}

}  // namespace lockstep::commands
