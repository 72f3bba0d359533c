#pragma once

#include <vector>

#include "kernels/base/range.h"
#include "layers/graph/graph.h"

namespace lockstep {

struct BatchOptions {
  // As a `bn_group`: as few micro-batches as give batch norm enough samples. With two, it cancels
  // the very differences that a network is to learn.
  static constexpr Index kAutoGroup = 0;
  static constexpr Index kEnoughSamples = 8;

  Index batch = 0;        // global
  Index micro_batch = 0;  // 0: a rank's whole share
  Index bn_group = 1;
  bool sync_bn = false;
  bool reproducible = false;
};

// How the global batch is cut into numbered micro-batches, and which rank takes which.
// With `reproducible` the cuts do not depend on the ranks.
class BatchSplit {
 public:
  // Rejects a batch that cannot be cut so, or that leaves batch norm a single value.
  BatchSplit(const BatchOptions& options, const Graph& graph, int ranks);

  Index micro_batches() const { return std::ssize(samples_); }
  int ranks() const { return static_cast<int>(owned_.size()); }
  Range owned_by(int rank) const { return owned_[rank]; }
  int owner_of(Index number) const;
  Index most_owned() const;
  Index largest_micro_batch() const;

  Range samples_of(Index number) const { return samples_[number]; }
  Range samples_of(Range numbers) const;

  // The micro-batches that batch norm pools with this one.
  Range group_of(Index number) const;
  bool groups_cross_ranks() const;
  Index smallest_group() const;  // in samples
  // The runs of a rank's micro-batches that go through the layers together.
  std::vector<Range> waves_of(int rank) const;

 private:
  void cut_batch(const BatchOptions& options, int ranks);
  void cut_shares(const BatchOptions& options, int ranks);
  void form_groups(const BatchOptions& options, const Graph& graph);
  void pool_enough_samples(Range numbers);
  void deal_out(int ranks);
  void check_statistics(const Graph& graph) const;

  std::vector<Range> samples_;  // by micro-batch
  std::vector<Range> owned_;    // by rank
  std::vector<Range> groups_;   // runs of micro-batches
};

}  // namespace lockstep
