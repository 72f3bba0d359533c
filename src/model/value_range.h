#pragma once

#include "src/model/choices.h"
#include "src/model/model_card.h"

// Whether two sets of values are in the same units, by their means and deviations.
namespace lockstep {

// To six digits, which read well in config.ini.
std::vector<double> scaled(std::vector<double> values, double scale);
io::Statistics scaled(const io::Statistics& values, double scale);

// The first channel of `found` that is not of the same kind as `known`, as a sentence's end.
std::string how_far(const io::Statistics& found, const io::Statistics& known, Index samples);
// The same for a network that was trained on bytes. `found` is in units of white.
std::string how_far_from_pictures(const io::Statistics& found);

// Rejects a validation set in other units than the training set's, and colour changes to a field.
void check_training_values(const InputChoices& given, const ModelCard& card,
                           const io::ChosenData& data);

}  // namespace lockstep
