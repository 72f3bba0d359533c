#pragma once

#include <functional>

#include "src/plan/training_step.h"

namespace lockstep {

// Rejects a step that does not fit in `free_bytes`, and names the size that would.
void check_memory(const TrainingStep& step, const Topology& topology, const StepOptions& options,
                  Index free_bytes);

// The same for an evaluation of `batch` samples on each rank. It asks what smaller ones would take.
void check_evaluation_memory(const Graph& graph, Index batch, int ranks, Index free_bytes,
                             const std::function<Index(Index batch)>& bytes_for);

// What a program takes on its device, with an allowance for the libraries' workspaces.
Index bytes_needed(const Program& program, const InputPacket& input);

}  // namespace lockstep
