#pragma once

#include <string>
#include <vector>

#include "kernels/api/topology.h"
#include "kernels/base/range.h"

namespace lockstep {

// Without a measurement, `automatic` is hierarchical wherever there are two levels.
enum class AllReduce { automatic, flat, hierarchical };

// The way that gradients take between ranks.
enum class Route {
  none,          // one rank
  flat,          // one all-reduce for each bucket
  hierarchical,  // scatter inside the node, all-reduce across nodes, gather inside the node
  leaders,       // the same through one rank of each node, where nodes differ in size
  fixed_tree,    // --reproducible: ranks only exchange bytes, and add them in a fixed order
};

Route choose_route(const Topology& topology, AllReduce wish, bool reproducible = false,
                   bool sharded = false);
std::string name_of(Route route);
// Into how many equal parts the route cuts a bucket.
Index parts_per_bucket(Route route, const Topology& topology);

// Runs of node buckets whose parts cross between nodes as one message.
std::vector<Range> cross_buckets(const std::vector<Range>& buckets, Index parts,
                                 Index cross_bucket_bytes);

// The part of every bucket that one rank updates. Each level cuts what the one before it left.
struct Shard {
  struct Level {
    Scope scope;
    Index parts, own;
  };

  Shard() = default;  // everything
  Shard(Route route, const Topology& topology);

  bool is_whole() const { return levels.empty(); }
  Index parts() const;
  // The bucket, then this rank's part of it at each level.
  std::vector<Range> nested_parts(Range bucket) const;
  Range part_of(Range bucket) const { return nested_parts(bucket).back(); }

  std::vector<Level> levels;
};

}  // namespace lockstep
