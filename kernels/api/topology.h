#pragma once

#include <vector>

namespace lockstep {

// Within a scope, ranks keep the order that they have in the world; across nodes, that of nodes.
enum class Scope {
  world,
  node,   // the ranks of this node
  cross,  // the ranks that have this rank's place on their nodes
};

// Where the ranks of a job are, seen from one of them.
struct Topology {
  int rank = 0;
  std::vector<int> node_of_rank{0};  // nodes are numbered in the order of their lowest ranks

  int ranks() const { return static_cast<int>(node_of_rank.size()); }
  int node() const { return node_of_rank[rank]; }
  int nodes() const;
  int local_rank() const;
  int ranks_on(int node) const;
  bool nodes_are_equal() const;
};

}  // namespace lockstep
