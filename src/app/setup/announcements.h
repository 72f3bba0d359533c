#pragma once

#include "io/samples/data_set.h"
#include "src/app/options/run_description.h"
#include "src/support/job.h"
#include "src/train/trainer.h"

// What is printed before the first step.
namespace lockstep {

// The data, the network, its input, the update and the steps, and then the sums.
void announce_run(Job& job, const RunDescription& run, const io::ChosenData& data,
                  const ModelCard& card, const Graph& graph, const Trainer& trainer);

// The nodes, the route and the buckets.
void announce_sums(Job& job, const Trainer& trainer);

}  // namespace lockstep
