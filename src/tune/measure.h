#pragma once

#include "src/train/trainer.h"
#include "src/tune/step_model.h"

// What the step model is fed with. Both calls are collective, give all ranks the same figures, and
// work on memory of their own.
namespace lockstep {

struct Line {
  double latency = 0;
  double seconds_per_byte = 0;

  double operator()(double bytes) const { return latency + bytes * seconds_per_byte; }
};

struct MeasuredRoute {
  Line per_bucket;        // the flat sum, or the phases inside a node
  Line per_cross_bucket;  // zero on the flat route
  Index parts = 1;

  RouteCosts costs() const { return {per_bucket, per_cross_bucket, parts}; }
};

// Times a small sum and one of `large_bytes`.
MeasuredRoute measure_route(Device& device, const mpi::Cluster& cluster, Route route, DType wire,
                            Index large_bytes);

// Times the layers over a few steps of a trainer that is then thrown away. With overlap, the times
// include what the sums take from the computation's cores.
StepProfile profile_step(Device& device, const mpi::Cluster& cluster, const Graph& graph,
                         const io::SplitPtr& data, TrainerOptions options);

}  // namespace lockstep
