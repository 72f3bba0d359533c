#pragma once

#include <vector>

#include "kernels/base/range.h"

namespace lockstep {

// The fixed binary tree over micro-batch numbers along which --reproducible adds gradients. Leaves
// pair up from the left, so the tree depends on their count alone. Whoever holds which subtrees,
// the same additions happen.
//
// This is the stack of finished subtrees as consecutive ones arrive from left to right.
class SumTree {
 public:
  explicit SumTree(Index leaves) : leaves_(leaves) {}

  // Returns how many times the top two entries were then merged.
  int push(Range subtree);
  const std::vector<Range>& subtrees() const { return stack_; }

 private:
  bool are_siblings(Range left, Range right) const;

  Index leaves_;
  std::vector<Range> stack_;
};

// The fewest subtrees that cover `run`, from left to right.
std::vector<Range> subtrees_covering(Range run, Index leaves);

}  // namespace lockstep
