#pragma once

#include "src/model/loaded_model.h"

namespace lockstep {

// Marks the tensors that the patterns name, or else those that the loaded network's maker had
// frozen. A batch norm's statistics freeze with its weight and bias. Returns the patterns that it
// took. `loaded` may be null.
std::vector<std::string> freeze_tensors(std::vector<std::string> patterns, Graph& graph,
                                        const LoadedModel* loaded);

}  // namespace lockstep
