#pragma once

#include "src/model/loaded_model.h"

namespace lockstep {

// Reads the data as the model's own run read its, as far as the user has not said otherwise.
// Without a path, the generated set.
io::ChosenData open_evaluation_data(const DataChoices& given, const ModelChoices& model,
                                    const LoadedModel& loaded, bool needs_labels);

bool learnt_generated_set(const LoadedModel& loaded);

// A checkpoint of version 1 does not record its framing, but the run's own images show it.
void recover_framing(LoadedModel& loaded, const io::Split& data, Log& log);

}  // namespace lockstep
