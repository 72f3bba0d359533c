#pragma once

#include <functional>
#include <vector>

#include "src/plan/training_step.h"

// How long a step would take with other buckets or other links. Needs no device.
namespace lockstep {

// Seconds of computation from the start of a step. An empty profile has no computation to hide
// sums behind.
struct StepProfile {
  std::vector<double> backward_done;  // by node
  double before_update = 0;
  double total = 0;  // with the update, and the host's work between steps
};

// The seconds that a route takes, from the bytes of f32 gradients that it is given.
struct RouteCosts {
  using Cost = std::function<double(double bytes)>;

  Cost per_bucket;
  Cost per_cross_bucket;  // only with two levels
  Index parts = 1;
};

// Sums take the network lane one after another, each as soon as backward has finished its bucket.
// It leaves out that ranks differ in speed.
double predict_step(const Graph& graph, const StepProfile& profile, const RouteCosts& route,
                    const BucketSizes& sizes, bool overlap = true);

// Of the sizes that differ from `start` only where they may, the best. Near ties go to `start`.
BucketSizes best_sizes(const Graph& graph, const StepProfile& profile, const RouteCosts& route,
                       const BucketSizes& start, bool overlap = true, bool vary_buckets = true,
                       bool vary_cross_buckets = true);

}  // namespace lockstep
