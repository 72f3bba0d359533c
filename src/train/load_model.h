#pragma once

#include "src/model/loaded_model.h"
#include "src/support/job.h"

namespace lockstep {

// Collective: rank 0 reads whatever --load takes, for all.
LoadedModel load_model(Job& job, const ModelChoices& choices);

}  // namespace lockstep
