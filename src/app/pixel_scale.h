#pragma once

#include "src/app/loaded_model.h"

// Settles how stored values become a network's input: the card's scale, mean and std. Data that
// lies far from what a trained network knows is refused.
namespace lockstep {

// Rejects weights that say nothing of their input, unless the options do.
void require_input_scale(const Options& options, const LoadedModel& loaded);

// Has image files decoded as the network's training images were.
void read_like(const Options& options, const LoadedModel& loaded, io::DataOptions& wishes);

// `card` starts as the loaded one, if any, and has the data's channels. `data` and `loaded` may be
// null.
void settle_scale_for_training(const Options& options, ModelCard& card, const io::Split* data,
                               const LoadedModel* loaded);
void settle_scale_for_inference(const Options& options, ModelCard& card, const io::Split* data,
                                const LoadedModel& loaded);

// Rejects a validation set in other units than the training set's, and colour changes to a field.
void check_training_values(const Options& options, const ModelCard& card,
                           const io::ChosenData& data);

}  // namespace lockstep
