#pragma once

#include <memory>
#include <span>

#include "layers/graph/program.h"
#include "src/plan/batch_split.h"
#include "src/plan/route.h"

namespace lockstep {

// Emits the collectives that leave the sum over all ranks in every rank's arena, or with a shard,
// in that part of it.
class Reduction {
 public:
  struct Setting {
    Route route;
    const Topology& topology;
    Tensor arena;
    std::vector<Range> buckets;
    Index cross_bucket_bytes = 0;
    DType wire = DType::f32;  // of the flat sum, or of the sum across nodes
    Shard shard;
    const BatchSplit* split = nullptr;  // for the fixed tree, which takes no wire and no shard
  };

  static std::unique_ptr<Reduction> make(Program& program, const Setting& setting);
  virtual ~Reduction() = default;

  // Takes the buckets in order. `sums` are this rank's; the first is the bucket's slice of the
  // arena, and only the fixed tree has more.
  virtual void emit(Program& program, int bucket, std::span<const Tensor> sums) = 0;
};

}  // namespace lockstep
