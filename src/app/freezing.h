#pragma once

#include "src/app/loaded_model.h"

namespace lockstep {

// Marks the tensors that --freeze names, or else those that the loaded network's maker had frozen.
// A batch norm's statistics freeze with its weight and bias. `loaded` may be null.
void freeze_tensors(Options& options, Graph& graph, const LoadedModel* loaded);

}  // namespace lockstep
