#pragma once

#include "src/app/job.h"
#include "src/train/checkpoint.h"

namespace lockstep {

// Collective. Settles by measurement what --allreduce auto and --autotune leave open, and writes it
// into `settings`. Another route rounds differently, so an `earlier` choice stands if it was made
// under the same conditions: a requeued job then gives the bits of an undisturbed one.
SumChoice choose_sums(Job& job, Device& device, const Graph& graph, const io::SplitPtr& data,
                      TrainerOptions& settings, const SumChoice& earlier = {});

}  // namespace lockstep
