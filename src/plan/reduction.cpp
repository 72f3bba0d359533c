#include "src/plan/reduction.h"

#include <array>

#include "src/plan/sum_tree.h"

namespace lockstep {
namespace {

Collective in_place(Exchange exchange, Scope scope, const Tensor& data) {
  return {.exchange = exchange, .scope = scope, .source = data, .target = data};
}

class Flat : public Reduction {
 public:
  explicit Flat(int ranks) : ranks_(ranks) {}

  void emit(Program& program, int /*bucket*/, std::span<const Tensor> sums) override {
    if (ranks_ > 1) program.emit(in_place(Exchange::all_reduce, Scope::world, sums[0]));
  }

 private:
  int ranks_;
};

// Each node bucket is summed inside the node as soon as it is complete. Several then cross the
// slow link as one message, and come back one by one.
class TwoLevel : public Reduction {
 public:
  explicit TwoLevel(const Setting& setting)
      : setting_(setting),
        parts_(parts_per_bucket(setting.route, setting.topology)),
        has_neighbours_(setting.topology.ranks_on(setting.topology.node()) > 1),
        cross_buckets_(cross_buckets(setting.layout, parts_, setting.cross_bucket_bytes)) {}

  void emit(Program& program, int bucket, std::span<const Tensor> /*sums*/) override {
    const Range members = cross_buckets_[current_];
    if (bucket == members.first) open_cross_bucket(program, members);
    inside_node(program, parts_ > 1 ? Exchange::reduce_scatter : Exchange::reduce, whole(bucket),
                part(bucket));
    if (bucket + 1 < members.end()) return;

    const Topology& topology = setting_.topology;
    if (topology.nodes() > 1 && topology.local_rank() < parts_) {
      program.emit(in_place(Exchange::all_reduce, Scope::cross, cross_));
    }
    for (Index member = members.first; member < members.end(); ++member) {
      inside_node(program, parts_ > 1 ? Exchange::all_gather : Exchange::broadcast, part(member),
                  whole(member));
    }
    ++current_;
  }

 private:
  // A leader's part of a bucket is all of it, so its cross bucket is simply a slice of the arena.
  void open_cross_bucket(Program& program, Range members) {
    const std::vector<Bucket>& buckets = setting_.layout.buckets;
    cross_first_ = buckets[members.first].elements.first;
    const Index elements = buckets[members.end() - 1].elements.end() - cross_first_;
    cross_ = parts_ > 1 ? program.temporary(DType::f32, {elements / parts_})
                        : setting_.arena.slice(cross_first_, elements);
  }

  Tensor whole(Index bucket) const {
    const Range elements = setting_.layout.buckets[bucket].elements;
    return setting_.arena.slice(elements.first, elements.count);
  }

  Tensor part(Index bucket) const {
    const Range elements = setting_.layout.buckets[bucket].elements;
    return cross_.slice((elements.first - cross_first_) / parts_, elements.count / parts_);
  }

  void inside_node(Program& program, Exchange exchange, const Tensor& source,
                   const Tensor& target) const {
    if (!has_neighbours_) return;
    program.emit(
        Collective{.exchange = exchange, .scope = Scope::node, .source = source, .target = target});
  }

  Setting setting_;
  Index parts_;
  bool has_neighbours_;
  std::vector<Range> cross_buckets_;
  int current_ = 0;
  Tensor cross_;
  Index cross_first_ = 0;
};

// Rank r receives part r of every rank's subtrees, finishes the tree for that part, and shares the
// result. Round j carries each rank's j-th subtree.
class FixedTree : public Reduction {
 public:
  FixedTree(Program& program, const Setting& setting) : topology_(setting.topology) {
    const BatchSplit& split = setting.split;
    std::vector<std::vector<Range>> subtrees;
    for (int rank = 0; rank < split.ranks(); ++rank) {
      subtrees.push_back(subtrees_covering(split.owned_by(rank), split.micro_batches()));
      senders_.resize(std::max(senders_.size(), subtrees.back().size()));
      for (std::size_t round = 0; round < subtrees.back().size(); ++round)
        senders_[round].push_back(rank);
    }

    std::vector<std::int32_t> next_row;  // by round
    for (const std::vector<int>& senders : senders_) {
      next_row.push_back(rows_);
      rows_ += static_cast<std::int32_t>(senders.size());
    }
    SumTree tree(split.micro_batches());
    std::vector<TreeStep> steps;
    for (const std::vector<Range>& of_rank : subtrees) {
      for (std::size_t round = 0; round < of_rank.size(); ++round) {
        steps.push_back({next_row[round]++, tree.push(of_rank[round])});
      }
    }
    steps_ = program.constant(steps);
  }

  void emit(Program& program, int /*bucket*/, std::span<const Tensor> sums) override {
    const Tensor& whole = sums[0];
    const Index count = whole.elements() / topology_.ranks();
    const Tensor rows = program.temporary(DType::f32, {rows_, count});
    Index first_row = 0;
    for (std::size_t round = 0; round < senders_.size(); ++round) {
      const Index senders = std::ssize(senders_[round]);
      program.emit(Collective{.exchange = Exchange::all_to_all,
                              .senders = senders_[round],
                              .source = round < sums.size() ? sums[round] : Tensor(),
                              .target = rows.slice(first_row, senders)});
      first_row += senders;
    }
    const Tensor part = whole.slice(topology_.rank * count, count);
    // On the compute lane this would make backward wait for the exchange.
    program.emit(TreeSum{rows, steps_, part}, Lane::network);
    program.emit(Collective{.exchange = Exchange::all_gather, .source = part, .target = whole});
  }

 private:
  const Topology& topology_;
  std::vector<std::vector<int>> senders_;  // by round
  std::int32_t rows_ = 0;
  Tensor steps_;
};

}  // namespace

Route choose_route(const Topology& topology, AllReduce wish, bool reproducible) {
  if (topology.ranks() == 1) return Route::none;
  if (reproducible) return Route::fixed_tree;
  const bool has_two_levels = topology.nodes() > 1 && topology.nodes() < topology.ranks();
  if (wish == AllReduce::flat || (wish == AllReduce::automatic && !has_two_levels))
    return Route::flat;
  return topology.nodes_are_equal() ? Route::hierarchical : Route::leaders;
}

std::string name_of(Route route) {
  constexpr std::array kNames{"none", "flat", "hierarchical",
                              "hierarchical, through one leader per node", "fixed tree"};
  return kNames[static_cast<int>(route)];
}

Index parts_per_bucket(Route route, const Topology& topology) {
  if (route == Route::hierarchical) return topology.ranks_on(0);
  return route == Route::fixed_tree ? topology.ranks() : 1;
}

std::vector<Range> cross_buckets(const ArenaLayout& layout, Index parts, Index cross_bucket_bytes) {
  std::vector<Range> runs;
  Index filled = 0;
  const Index count = std::ssize(layout.buckets);
  for (Index bucket = 0; bucket < count; ++bucket) {
    const Index bytes = layout.buckets[bucket].elements.count / parts * Index{sizeof(float)};
    // The last bucket travels alone, or those before it would wait for the end of backward.
    if (runs.empty() || filled + bytes > cross_bucket_bytes || bucket + 1 == count) {
      runs.push_back({bucket, 0});
      filled = 0;
    }
    ++runs.back().count;
    filled += bytes;
  }
  return runs;
}

std::unique_ptr<Reduction> Reduction::make(Program& program, const Setting& setting) {
  if (setting.route == Route::fixed_tree) return std::make_unique<FixedTree>(program, setting);
  if (setting.route == Route::hierarchical || setting.route == Route::leaders) {
    return std::make_unique<TwoLevel>(setting);
  }
  return std::make_unique<Flat>(setting.topology.ranks());
}

}  // namespace lockstep
