#pragma once

#include "src/plan/training_step.h"

namespace lockstep {

// Rejects a step that does not fit in `free_bytes`, and names the size that would.
void check_memory(const TrainingStep& step, const Topology& topology, const StepOptions& options,
                  Index free_bytes);

}  // namespace lockstep
