#include "kernels/api/topology.h"

#include <algorithm>

namespace lockstep {

int Topology::nodes() const { return std::ranges::max(node_of_rank) + 1; }

int Topology::local_rank() const {
  return static_cast<int>(std::count(node_of_rank.begin(), node_of_rank.begin() + rank, node()));
}

int Topology::ranks_on(int node) const {
  return static_cast<int>(std::ranges::count(node_of_rank, node));
}

bool Topology::nodes_are_equal() const {
  std::vector<int> sizes(nodes());
  for (const int node : node_of_rank) ++sizes[node];
  return std::ranges::min(sizes) == std::ranges::max(sizes);
}

}  // namespace lockstep
