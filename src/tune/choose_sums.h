#pragma once

#include "src/support/job.h"
#include "src/train/checkpoint.h"

namespace lockstep {

struct TuneChoices {
  bool autotune = false;
  bool has_bucket_size = false, has_cross_bucket_size = false;  // given, and so not to be tuned
  std::string conditions;  // the options that a measurement depends on, as text
};

// Collective. Settles by measurement what --allreduce auto and --autotune leave open, and writes it
// into `settings`. Another route rounds differently, so an `earlier` choice stands if it was made
// under the same conditions: a requeued job then gives the bits of an undisturbed one.
SumChoice choose_sums(Job& job, const TuneChoices& choices, Device& device, const Graph& graph,
                      const io::SplitPtr& data, TrainerOptions& settings,
                      const SumChoice& earlier = {});

}  // namespace lockstep
