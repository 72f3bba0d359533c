#pragma once

#include "src/model/model_card.h"
#include "src/train/trainer.h"

namespace lockstep {

struct RunLength {
  Index epochs = 0;
  Index steps = 0;  // if any, in place of the epochs
};

// Completes the options with what the data and the model decide. Rejects a batch that the split
// cannot fill, and what does not suit its images.
TrainerOptions fit_recipe(TrainerOptions options, const RunLength& length,
                          const io::SplitInfo& train, const ModelCard& card);

}  // namespace lockstep
