#pragma once

#include <functional>
#include <optional>

#include "kernels/mpi/cluster.h"
#include "src/plan/route.h"
#include "src/runtime/executor.h"

namespace lockstep {

// One bucket's way along a route, alone on the device. All calls are collective.
class SumProbe {
 public:
  struct Setting {
    Route route;
    Index bytes;  // of f32 values
    DType wire = DType::f32;
    Index repeats = 1;  // back to back in one run, which spreads the cost of starting it
  };

  struct Seconds {
    double total = 0;
    double across_nodes = 0;  // of that, on a route with two levels
  };

  SumProbe(Device& device, const mpi::Cluster& cluster, const Setting& setting);

  Index bytes() const { return data_.bytes(); }  // rounded up, to divide among the ranks
  // For one sum; the same on all ranks.
  Seconds time(double budget_seconds);
  // Runs once on `values`, and returns what they have become.
  std::vector<float> sum(const std::vector<float>& values);

 private:
  Device& device_;
  const mpi::Group& world_;
  Index repeats_;
  Tensor data_;
  Program program_;
  std::optional<Executor> executor_;
};

// As many sums of `bytes` as are worth running back to back.
Index repeats_for(Index bytes);

// Collective. Calls `run`, which returns this rank's seconds, once to warm up and then as often as
// the budget allows, at least twice. Returns the median of the slowest ranks' times.
double median_seconds(const mpi::Group& ranks, double budget_seconds,
                      const std::function<double()>& run);

}  // namespace lockstep
