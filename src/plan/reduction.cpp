#include "src/plan/reduction.h"

#include "src/plan/model_tensors.h"
#include "src/plan/sum_tree.h"

namespace lockstep {
namespace {

// Sums `source` into `target`, which is all of it or this rank's part, in the wire's type.
class Wire {
 public:
  explicit Wire(DType dtype) : dtype_(dtype) {}

  void sum(Program& program, Exchange exchange, Scope scope, const Tensor& source,
           const Tensor& target) {
    if (dtype_ == DType::f32) return program.emit(Collective{exchange, scope, {}, source, target});
    // The lane takes one sum at a time, so they can share their copy.
    if (!copy_ || copy_.elements() < source.elements())
      copy_ = program.temporary(dtype_, {source.elements()});
    const Tensor sent = copy_.slice(0, source.elements());
    const Tensor received =
        sent.slice((target.offset() - source.offset()) / size_of(DType::f32), target.elements());
    program.emit(Convert{source, sent}, Lane::network);
    program.emit(Collective{exchange, scope, {}, sent, received});
    program.emit(Convert{received, target}, Lane::network);
  }

 private:
  DType dtype_;
  Tensor copy_;
};

class Flat : public Reduction {
 public:
  explicit Flat(const Setting& setting) : ranks_(setting.topology.ranks()), wire_(setting.wire) {}

  void emit(Program& program, int /*bucket*/, std::span<const Tensor> sums) override {
    if (ranks_ > 1) wire_.sum(program, Exchange::all_reduce, Scope::world, sums[0], sums[0]);
  }

 private:
  int ranks_;
  Wire wire_;
};

// The first half of an all-reduce, in place. The second half later carries the new weights.
class Scatter : public Reduction {
 public:
  explicit Scatter(const Setting& setting) : setting_(setting), wire_(setting.wire) {}

  void emit(Program& program, int bucket, std::span<const Tensor> /*sums*/) override {
    const std::vector<Shard::Level>& levels = setting_.shard.levels;
    const std::vector<Range> parts = setting_.shard.nested_parts(setting_.buckets[bucket]);
    Wire plain(DType::f32);
    for (std::size_t i = 0; i < levels.size(); ++i) {
      (levels[i].scope == Scope::node ? plain : wire_)
          .sum(program, Exchange::reduce_scatter, levels[i].scope, slice(setting_.arena, parts[i]),
               slice(setting_.arena, parts[i + 1]));
    }
  }

 private:
  Setting setting_;
  Wire wire_;
};

// Each node bucket is summed inside the node as soon as it is complete. Several then cross the
// slow link as one message, and come back one by one.
class TwoLevel : public Reduction {
 public:
  explicit TwoLevel(const Setting& setting)
      : setting_(setting),
        parts_(parts_per_bucket(setting.route, setting.topology)),
        has_neighbours_(setting.topology.ranks_on(setting.topology.node()) > 1),
        cross_buckets_(cross_buckets(setting.buckets, parts_, setting.cross_bucket_bytes)),
        wire_(setting.wire) {}

  void emit(Program& program, int bucket, std::span<const Tensor> /*sums*/) override {
    const Range members = cross_buckets_[current_];
    if (bucket == members.first) open_cross_bucket(program, members);
    inside_node(program, parts_ > 1 ? Exchange::reduce_scatter : Exchange::reduce, whole(bucket),
                part(bucket));
    if (bucket + 1 < members.end()) return;

    const Topology& topology = setting_.topology;
    if (topology.nodes() > 1 && topology.local_rank() < parts_) {
      wire_.sum(program, Exchange::all_reduce, Scope::cross, cross_, cross_);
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
    cross_first_ = setting_.buckets[members.first].first;
    const Index elements = setting_.buckets[members.end() - 1].end() - cross_first_;
    cross_ = parts_ > 1 ? program.temporary(DType::f32, {elements / parts_})
                        : setting_.arena.slice(cross_first_, elements);
  }

  Tensor whole(Index bucket) const { return slice(setting_.arena, setting_.buckets[bucket]); }

  Tensor part(Index bucket) const {
    const Range elements = setting_.buckets[bucket];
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
  Wire wire_;
  int current_ = 0;
  Tensor cross_;
  Index cross_first_ = 0;
};

// Rank r receives part r of every rank's subtrees, finishes the tree for that part, and shares the
// result. Round j carries each rank's j-th subtree.
class FixedTree : public Reduction {
 public:
  FixedTree(Program& program, const Setting& setting) : topology_(setting.topology) {
    const BatchSplit& split = *setting.split;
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

std::unique_ptr<Reduction> Reduction::make(Program& program, const Setting& setting) {
  if (setting.route == Route::fixed_tree) return std::make_unique<FixedTree>(program, setting);
  if (!setting.shard.is_whole()) return std::make_unique<Scatter>(setting);
  if (setting.route == Route::hierarchical || setting.route == Route::leaders) {
    return std::make_unique<TwoLevel>(setting);
  }
  return std::make_unique<Flat>(setting);
}

}  // namespace lockstep
