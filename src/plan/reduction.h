#pragma once

#include <memory>
#include <span>
#include <string>

#include "layers/graph/program.h"
#include "src/plan/arena_layout.h"
#include "src/plan/batch_split.h"

namespace lockstep {

enum class AllReduce { automatic, flat, hierarchical };

// The way that gradients take between ranks.
enum class Route {
  none,          // one rank
  flat,          // one all-reduce for each bucket
  hierarchical,  // scatter inside the node, all-reduce across nodes, gather inside the node
  leaders,       // the same through one rank of each node, where nodes differ in size
  fixed_tree,    // --reproducible: ranks only exchange bytes, and add them in a fixed order
};

Route choose_route(const Topology& topology, AllReduce wish, bool reproducible);
std::string name_of(Route route);
// Into how many equal parts the route cuts a bucket.
Index parts_per_bucket(Route route, const Topology& topology);

// Runs of node buckets whose parts cross between nodes as one message.
std::vector<Range> cross_buckets(const ArenaLayout& layout, Index parts, Index cross_bucket_bytes);

// Emits the collectives that leave the sum over all ranks in every rank's arena.
class Reduction {
 public:
  struct Setting {
    Route route;
    const Topology& topology;
    const BatchSplit& split;
    const ArenaLayout& layout;
    Index cross_bucket_bytes;
    Tensor arena;
  };

  static std::unique_ptr<Reduction> make(Program& program, const Setting& setting);
  virtual ~Reduction() = default;

  // Takes the buckets in order. `sums` are this rank's; the first is the bucket's slice of the
  // arena, and only the fixed tree has more.
  virtual void emit(Program& program, int bucket, std::span<const Tensor> sums) = 0;
};

}  // namespace lockstep
