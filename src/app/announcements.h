#pragma once

#include "io/data/data_set.h"
#include "src/app/job.h"
#include "src/train/trainer.h"

// What is printed before the first step.
namespace lockstep {

// Each rank's cores, threads and loader threads. Collective, unlike the others.
void announce_cores(Job& job, const DeviceFacts& device);

// The data, the network, its input, the update and the steps, and then the sums.
void announce_run(Job& job, const io::ChosenData& data, const ModelCard& card, const Graph& graph,
                  const Trainer& trainer);

// The nodes, the route and the buckets.
void announce_sums(Job& job, const Trainer& trainer);

}  // namespace lockstep
