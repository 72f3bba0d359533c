#pragma once

#include "src/model/loaded_model.h"

// Settles how stored values become a network's input: the card's scale, mean and std. Data that
// lies far from what a trained network knows is refused.
namespace lockstep {

// Rejects weights that say nothing of their input, unless the options do.
void require_input_scale(const InputChoices& given, const LoadedModel& loaded);

// Has image files decoded as the network's training images were.
void read_like(const InputChoices& given, const LoadedModel& loaded, io::DataOptions& wishes);

// `card` starts as the loaded one, if any, and has the data's channels. `data` and `loaded` may be
// null.
void settle_scale_for_training(const InputChoices& given, ModelCard& card, const io::Split* data,
                               const LoadedModel* loaded);
void settle_scale_for_inference(const InputChoices& given, ModelCard& card, const io::Split* data,
                                const LoadedModel& loaded);

}  // namespace lockstep
