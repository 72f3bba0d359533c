#include "src/app/training_data.h"

#include "src/app/model_choice.h"
#include "src/app/settings.h"

namespace lockstep {

std::string TrainingData::identity() const {
  return fmt::format("training set {}\nvalidation set {}", train_fingerprint, val_fingerprint);
}

TrainingData open_training_data(Job& job, const LoadedModel* loaded) {
  const Options& options = job.options;
  check_data_options(options);
  TrainingData data;
  if (options.has("data")) {
    io::DataOptions wishes = data_options(options);
    if (loaded != nullptr) {
      wishes.outputs = loaded->card.network.classes;
      wishes.class_names = loaded->card.class_names;
      if (loaded->card.network.is_imported()) wishes.channels = loaded->channels();
    }
    data.splits = io::open_for_training(options.text("data"), options.text("val"),
                                        options.text("split"), wishes);
  } else {
    data.splits = generated_data_for(card_for_training(job, nullptr, loaded).network,
                                     options.integer("batch"));
  }
  data.train_fingerprint = fmt::format("{:016x}", data.splits.train->fingerprint());
  if (data.splits.val)
    data.val_fingerprint = fmt::format("{:016x}", data.splits.val->fingerprint());
  return data;
}

void check_data_options(const Options& options) {
  if (options.has("val") && !options.has("data"))
    reject("--val needs --data: without that, the run trains on a generated set");
}

}  // namespace lockstep
