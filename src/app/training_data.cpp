#include "src/app/training_data.h"

#include "io/data/class_names.h"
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
      if (loaded->is_resumed) wishes.conventions = loaded->card.conventions;
    } else if (options.has("class-names")) {
      wishes.class_names = io::read_class_names(options.text("class-names"), 0);
    }
    wishes.names_labels = options.has("class-names");
    if (loaded != nullptr && loaded->is_resumed) {  // its classes are settled, in their order
      wishes.names_labels = std::ssize(wishes.class_names) == wishes.outputs;
      wishes.outputs = 0;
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
  for (const char* name : {"val", "val-fraction"}) {
    if (options.has(name) && !options.has("data"))
      reject("--{} needs --data: without that, the run trains on a generated set", name);
  }
  if (options.is_on("best") && !options.has("load"))
    reject("--best chooses among the checkpoints of --load RUN; give that, or leave it out");
  if (options.has("class-names") && !options.has("load") && !options.has("data"))
    reject("--class-names names the classes of --data or of --load; give one, or leave it out");
}

std::string digest_of(Job& job, const io::SplitPtr& split) {
  if (!split || split->fingerprint_covers_all()) return {};
  constexpr Index kRounds = 64;  // the ranks meet after each, so that none seems to have stalled
  const mpi::Group& ranks = job.world();
  const Index size = split->info().size;
  const Index rounds = std::min(kRounds, ceil_div(size, Index{1024} * ranks.size()));
  std::uint64_t own = 0;
  for (Index round = 0; round < rounds; ++round) {
    own += io::digest_of(
        *split, even_share(size, rounds * ranks.size(), round * ranks.size() + ranks.rank()));
    ranks.barrier();
    job.log.progress(round + 1, rounds,
                     "reading the data once, to notice changes; shards need no such pass");
  }
  job.log.end_progress();
  std::uint64_t digest = 0;
  for (const std::string& part : ranks.all_gather(std::to_string(own))) digest += std::stoull(part);
  return fmt::format("{:016x}", digest);
}

}  // namespace lockstep
