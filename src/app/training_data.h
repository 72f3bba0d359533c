#pragma once

#include "io/data/data_set.h"
#include "src/app/loaded_model.h"

namespace lockstep {

struct TrainingData {
  io::ChosenData splits;
  std::string train_fingerprint, val_fingerprint;

  // A line for each split; equal on ranks that have the same data.
  std::string identity() const;
};

// --data and --val, or else the generated set. `loaded` may be null. Not collective.
TrainingData open_training_data(Job& job, const LoadedModel* loaded);

// Rejects options that need --data or --load, without those.
void check_data_options(const Options& options);

// Collective: the ranks read all of the split between them. Empty if it is null, or if its
// fingerprint covers all of it.
std::string digest_of(Job& job, const io::SplitPtr& split);

}  // namespace lockstep
