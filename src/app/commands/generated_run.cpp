#include "src/app/commands/generated_run.h"

#include "kernels/base/error.h"
#include "src/app/setup/devices.h"
#include "src/model/model_choice.h"
#include "src/train/load_model.h"

namespace lockstep {

GeneratedRun::GeneratedRun(Job& job, const Invocation& call) {
  const RunDescription& run = call.run;
  std::optional<LoadedModel> file;
  if (!run.model.load.empty()) file = load_model(job, run.model);
  if (file) file->draws_weights = true;
  const LoadedModel* loaded = file ? &*file : nullptr;
  data = generated_data_for(card_for_training(run.model, nullptr, loaded),
                            run.trainer.step.batch.batch)
             .train;
  const ModelCard card = card_for_training(run.model, data.get(), loaded);
  graph =
      network_for(card, run.model, run.is_reproducible(), job.world().rank(), job.world().size());
  settings = fit_recipe(run.trainer, run.length, data->info(), card);
  back_end = open_device(job, run, run.precision.value);
  settings.fit_to(back_end, run.cores, job.cluster);
  announce_cores(job, run, back_end.device->facts());
}

}  // namespace lockstep
