#pragma once

#include <optional>
#include <vector>

#include "layers/graph/program.h"
#include "src/plan/sum_tree.h"

namespace lockstep {

// Adds up one bucket over a rank's micro-batches. Kernels never accumulate a parameter's gradient
// themselves: each micro-batch writes its own copy, so the order of additions is decided here.
class LocalSum {
 public:
  // With a tree, additions follow it, and what remains is one sum for each subtree.
  LocalSum(Tensor arena_slice, std::optional<SumTree> tree)
      : arena_slice_(std::move(arena_slice)), tree_(std::move(tree)) {}

  // Where the next micro-batch writes. The first one writes straight into the arena.
  Tensor open(Program& program);
  // Takes the micro-batches in the order in which they were opened.
  void add(Program& program, Index micro_batch, const Tensor& written);

  const std::vector<Tensor>& sums() const { return sums_; }

 private:
  Tensor arena_slice_;
  std::optional<SumTree> tree_;
  bool opened_ = false;
  std::vector<Tensor> sums_;
};

}  // namespace lockstep
