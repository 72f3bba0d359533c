#include <algorithm>

#include "tests/kernels/reference/reference.h"

namespace lockstep::test {

std::vector<int> ranks_in(Scope scope, const Topology& topology) {
  std::vector<int> ranks;
  for (int rank = 0; rank < topology.ranks(); ++rank) {
    const Topology other{rank, topology.node_of_rank};
    if (scope == Scope::world || (scope == Scope::node && other.node() == topology.node()) ||
        (scope == Scope::cross && other.local_rank() == topology.local_rank())) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

double source_value(int world_rank, Index index, DType dtype) {
  const Index modulus = dtype == DType::f32 ? 1009 : 61;  // bf16 is exact up to 256
  const Index middle = modulus / 2;
  return static_cast<double>((index * 7 + 3) * (world_rank + 2) % modulus - middle);
}

void reference(const Collective& op, const Topology& topology, Expectations& expect) {
  const std::vector<int> ranks = ranks_in(op.scope, topology);
  const Index own = std::ranges::find(ranks, topology.rank) - ranks.begin();
  const Index size = op.target.elements();
  const DType dtype = op.target.dtype();
  const auto sum_at = [&](Index index) {
    double sum = 0;
    for (const int rank : ranks) sum += source_value(rank, index, dtype);
    return sum;
  };
  const auto value_at = [&](Index i) {
    const Index part = size / (op.senders.empty() ? std::ssize(ranks) : std::ssize(op.senders));
    switch (op.exchange) {
      case Exchange::reduce_scatter:
        return sum_at(own * size + i);
      case Exchange::all_gather:
        return source_value(ranks[i / part], i % part, dtype);
      case Exchange::all_to_all:
        return source_value(ranks[op.senders[i / part]], own * part + i % part, dtype);
      case Exchange::broadcast:
        return source_value(ranks[0], i, dtype);
      default:
        return sum_at(i);
    }
  };
  for (Index i = 0; i < size; ++i) {
    if (op.exchange == Exchange::reduce && own != 0) {
      expect.undefined(op.target, i);
    } else {
      expect.exactly("target", op.target, i, value_at(i));
    }
  }
  if (op.exchange != Exchange::reduce_scatter) return;
  const bool in_place = op.source.block() == op.target.block();
  for (Index i = 0; i < op.source.elements(); ++i) {
    if (!in_place || i / size != own) expect.undefined(op.source, i);
  }
}

}  // namespace lockstep::test
