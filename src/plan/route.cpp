#include "src/plan/route.h"

#include <array>

namespace lockstep {

Route choose_route(const Topology& topology, AllReduce wish, bool reproducible, bool sharded) {
  if (topology.ranks() == 1) return Route::none;
  if (reproducible) return Route::fixed_tree;
  const bool has_two_levels = topology.nodes() > 1 && topology.nodes() < topology.ranks();
  if (wish == AllReduce::flat || (wish == AllReduce::automatic && !has_two_levels))
    return Route::flat;
  if (topology.nodes_are_equal()) return Route::hierarchical;
  return sharded ? Route::flat : Route::leaders;  // leaders would be the only ones with shards
}

std::string name_of(Route route) {
  constexpr std::array kNames{"none", "flat", "hierarchical",
                              "hierarchical, through one leader per node", "fixed tree"};
  return kNames[static_cast<int>(route)];
}

Index parts_per_bucket(Route route, const Topology& topology) {
  if (route == Route::hierarchical) return topology.ranks_on(0);
  return route == Route::fixed_tree ? topology.ranks() : 1;
}

std::vector<Range> cross_buckets(const std::vector<Range>& buckets, Index parts,
                                 Index cross_bucket_bytes) {
  std::vector<Range> runs;
  Index filled = 0;
  const Index count = std::ssize(buckets);
  for (Index bucket = 0; bucket < count; ++bucket) {
    const Index bytes = buckets[bucket].count / parts * Index{sizeof(float)};
    // The last bucket travels alone, or those before it would wait for the end of backward.
    if (runs.empty() || filled + bytes > cross_bucket_bytes || bucket + 1 == count) {
      runs.push_back({bucket, 0});
      filled = 0;
    }
    ++runs.back().count;
    filled += bytes;
  }
  return runs;
}

Shard::Shard(Route route, const Topology& topology) {
  if (route == Route::hierarchical) {
    levels = {{Scope::node, topology.ranks_on(0), topology.local_rank()},
              {Scope::cross, topology.nodes(), topology.node()}};
  } else {
    levels = {{Scope::world, topology.ranks(), topology.rank}};
  }
  std::erase_if(levels, [](const Level& level) { return level.parts == 1; });
}

Index Shard::parts() const {
  Index product = 1;
  for (const Level& level : levels) product *= level.parts;
  return product;
}

std::vector<Range> Shard::nested_parts(Range bucket) const {
  std::vector<Range> ranges{bucket};
  for (const Level& level : levels) {
    const Index count = ranges.back().count / level.parts;
    ranges.push_back({ranges.back().first + level.own * count, count});
  }
  return ranges;
}

}  // namespace lockstep
