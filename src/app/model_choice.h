#pragma once

#include "io/data/data_set.h"
#include "src/app/loaded_model.h"

// Settles the network and its input from the options, the data and a loaded file, in that order.
namespace lockstep {

// Also makes the options say what was settled. `data` and `loaded` may be null.
ModelCard card_for_training(Job& job, const io::Split* data, const LoadedModel* loaded);
// Here the loaded file comes before the data, which may be null.
ModelCard card_for_inference(Job& job, const io::Split* data, const LoadedModel& loaded);

// The built-in set, shaped for the network.
io::ChosenData generated_data_for(const NetworkSpec& network, Index batch);

}  // namespace lockstep
