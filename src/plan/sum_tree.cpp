#include "src/plan/sum_tree.h"

#include <bit>
#include <cstdint>

namespace lockstep {

int SumTree::push(Range subtree) {
  int merges = 0;
  for (; !stack_.empty() && are_siblings(stack_.back(), subtree); ++merges) {
    subtree = {stack_.back().first, stack_.back().count + subtree.count};
    stack_.pop_back();
  }
  stack_.push_back(subtree);
  return merges;
}

bool SumTree::are_siblings(Range left, Range right) const {
  return std::has_single_bit(static_cast<std::uint64_t>(left.count)) &&
         left.first % (2 * left.count) == 0 &&
         right.end() == std::min(left.first + 2 * left.count, leaves_);
}

std::vector<Range> subtrees_covering(Range run, Index leaves) {
  SumTree tree(leaves);
  for (Index leaf = run.first; leaf < run.end(); ++leaf) tree.push({leaf, 1});
  return tree.subtrees();
}

}  // namespace lockstep
