#pragma once

#include <optional>

#include "io/data/data_set.h"
#include "src/app/job.h"
#include "src/keras/import.h"
#include "src/runtime/model_card.h"
#include "src/runtime/weights.h"

// Settles the network and its input from the options, the data and a loaded file, in that order.
namespace lockstep {

struct LoadedModel {
  std::string file;
  Weights weights;
  ModelCard card;
  // Foreign weights tell only their channels and classes. The rest of the card is the usual.
  bool is_foreign = false;
  std::map<std::string, std::string> run_options;  // of a checkpoint
  std::string precision;                           // of an engine
  bool has_own_scale = true;                       // else the card's is only the usual one
  keras::OpenSize open_size = keras::OpenSize::none;
  std::string training_notes;  // one to a line

  // What images must have, or 0 where a flat input leaves that to the data.
  Index channels() const { return open_size == keras::OpenSize::shape ? 0 : card.network.input[2]; }
};

// Collective: rank 0 reads whatever --load takes, for all.
LoadedModel load_model(Job& job, const std::string& path);

// Also makes the options say what was settled. `data` and `loaded` may be null.
ModelCard card_for_training(Job& job, const io::SplitInfo* data, const LoadedModel* loaded);
// Here the loaded file comes before the data, which may be null.
ModelCard card_for_inference(Job& job, const io::SplitInfo* data, const LoadedModel& loaded);

// The built-in set, shaped for the network.
io::ChosenData generated_data_for(const NetworkSpec& network, Index batch);

}  // namespace lockstep
