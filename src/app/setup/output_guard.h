#pragma once

#include "src/app/options/run_description.h"

namespace lockstep {

// Rejects a file to write that would take the place of an input, of data, or of a run's own file.
void reject_harmful_outputs(const RunDescription& run);

}  // namespace lockstep
