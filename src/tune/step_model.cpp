#include "src/tune/step_model.h"

namespace lockstep {
namespace {

// A gain that is worth leaving the sizes at hand for, and taking more messages.
constexpr double kWorthwhile = 0.99;

std::vector<Index> candidates(Index start, bool vary) {
  std::vector<Index> sizes{start};
  for (Index bytes = Index{64} << 20; vary && bytes >= Index{128} << 10; bytes /= 2)
    sizes.push_back(bytes);
  return sizes;
}

}  // namespace

double predict_step(const Graph& graph, const StepProfile& profile, const RouteCosts& route,
                    const BucketSizes& sizes, bool overlap) {
  const ArenaLayout layout(graph, {sizes.bytes, sizes.splits, route.parts});
  double lane_free = overlap ? 0 : profile.before_update;
  for (const Range& members :
       cross_buckets(layout.summed_buckets(), route.parts, sizes.cross_bytes)) {
    double fused_bytes = 0;
    for (Index member = members.first; member < members.end(); ++member) {
      const Bucket& bucket = layout.buckets[layout.first_summed + member];
      const auto bytes = static_cast<double>(bucket.elements.count * size_of(DType::f32));
      const double ready =
          profile.backward_done.empty() ? 0 : profile.backward_done[bucket.last_node];
      lane_free = std::max(lane_free, ready) + route.per_bucket(bytes);
      fused_bytes += bytes;
    }
    if (route.per_cross_bucket) lane_free += route.per_cross_bucket(fused_bytes);
  }
  return profile.total + std::max(lane_free - profile.before_update, 0.0);
}

BucketSizes best_sizes(const Graph& graph, const StepProfile& profile, const RouteCosts& route,
                       const BucketSizes& start, bool overlap, bool vary_buckets,
                       bool vary_cross_buckets) {
  BucketSizes best = start;
  double least = predict_step(graph, profile, route, best, overlap);
  for (const Index bytes : candidates(start.bytes, vary_buckets)) {
    for (const Index cross_bytes : candidates(start.cross_bytes, vary_cross_buckets)) {
      const BucketSizes sizes{bytes, start.splits, cross_bytes};
      const double seconds = predict_step(graph, profile, route, sizes, overlap);
      if (seconds >= least * kWorthwhile) continue;
      best = sizes;
      least = seconds;
    }
  }
  return best;
}

}  // namespace lockstep
