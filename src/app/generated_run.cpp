#include "src/app/generated_run.h"

#include "kernels/base/error.h"
#include "src/app/announcements.h"
#include "src/app/model_choice.h"
#include "src/app/settings.h"

namespace lockstep {

GeneratedRun::GeneratedRun(Job& job) {
  Options& options = job.options;
  if (options.is_typed("data"))
    reject("bench {} runs on generated data, and takes no --data", options.arguments[0]);
  assume_dependent_defaults(options);
  data =
      generated_data_for(card_for_training(job, nullptr, nullptr).network, options.integer("batch"))
          .train;
  const ModelCard card = card_for_training(job, data.get(), nullptr);
  graph = network_for(job, card.network);
  settings = trainer_options(options, data->info(), card);
  back_end = job.open_back_end();
  settings.workers = job.loader_threads(back_end.device->facts());
  announce_cores(job, back_end.device->facts());
}

}  // namespace lockstep
