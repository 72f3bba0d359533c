#pragma once

#include <cstdint>

#include "src/model/weights.h"

namespace lockstep {

enum class Init { kaiming, xavier };

// Each tensor depends on the seed and its own name alone.
Weights initial_weights(const Graph& graph, Init init, std::uint64_t seed);

}  // namespace lockstep
