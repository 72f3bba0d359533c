#include "src/plan/batch_split.h"

#include "kernels/base/error.h"

namespace lockstep {

BatchSplit::BatchSplit(const BatchOptions& options, const Graph& graph, int ranks) {
  if (options.reproducible) {
    cut_batch(options, ranks);
    form_groups(options, graph);
    deal_out(ranks);
  } else {
    cut_shares(options, ranks);
    form_groups(options, graph);
  }
  check_statistics(graph);
}

void BatchSplit::cut_batch(const BatchOptions& options, int ranks) {
  if (options.micro_batch == 0) {
    reject(
        "--reproducible needs a --micro-batch that divides --batch {}: it fixes the order of "
        "every sum, and at most batch / micro-batch ranks can take part",
        options.batch);
  }
  if (options.batch % options.micro_batch != 0) {
    reject(
        "--reproducible needs micro-batches of one size, but --micro-batch {} does not divide "
        "--batch {}. Change one of them",
        options.micro_batch, options.batch);
  }
  const Index count = options.batch / options.micro_batch;
  if (count < ranks) {
    reject(
        "--reproducible cuts --batch {} into {} micro-batches of {}, which is too few for {} "
        "ranks. Start fewer ranks, or begin a new run with a smaller --micro-batch",
        options.batch, count, options.micro_batch, ranks);
  }
  for (Index number = 0; number < count; ++number) {
    samples_.push_back({number * options.micro_batch, options.micro_batch});
  }
}

// Whole groups where there are enough of them: batch norm then needs no communication.
void BatchSplit::deal_out(int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (std::ssize(groups_) < ranks) {
      owned_.push_back(even_share(micro_batches(), ranks, rank));
      continue;
    }
    const Range groups = even_share(std::ssize(groups_), ranks, rank);
    const Index first = groups_[groups.first].first;
    owned_.push_back({first, groups_[groups.end() - 1].end() - first});
  }
}

void BatchSplit::cut_shares(const BatchOptions& options, int ranks) {
  if (options.batch < ranks) {
    reject(
        "--batch {} is the global batch, and leaves some of the {} ranks without a sample. "
        "Give a larger --batch, or start fewer ranks",
        options.batch, ranks);
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const Range share = even_share(options.batch, ranks, rank);
    const Index count = options.micro_batch == 0 ? 1 : ceil_div(share.count, options.micro_batch);
    owned_.push_back({micro_batches(), count});
    for (Index i = 0; i < count; ++i) {
      const Range piece = even_share(share.count, count, i);
      samples_.push_back({share.first + piece.first, piece.count});
    }
  }
}

void BatchSplit::form_groups(const BatchOptions& options, const Graph& graph) {
  Index size = options.sync_bn ? micro_batches() : options.bn_group;
  if (graph.statistics.empty()) size = 1;
  if (size != BatchOptions::kAutoGroup) {
    for (Index first = 0; first < micro_batches(); first += size)
      groups_.push_back({first, std::min(size, micro_batches() - first)});
  } else if (!options.reproducible && options.batch / ranks() >= BatchOptions::kEnoughSamples) {
    for (const Range owned : owned_) pool_enough_samples(owned);
  } else {
    pool_enough_samples({0, micro_batches()});
  }
}

// A rest that is too small joins the last group.
void BatchSplit::pool_enough_samples(Range numbers) {
  const auto is_enough = [&](Index first, Index end) {
    return first < end &&
           samples_of(Range{first, end - first}).count >= BatchOptions::kEnoughSamples;
  };
  for (Index first = numbers.first, end = first + 1; end <= numbers.end(); ++end) {
    if (end < numbers.end() && !(is_enough(first, end) && is_enough(end, numbers.end()))) continue;
    groups_.push_back({first, end - first});
    first = end;
  }
}

void BatchSplit::check_statistics(const Graph& graph) const {
  const auto statistic = std::ranges::find(graph.statistics, 1, &Statistic::values_per_sample);
  if (statistic == graph.statistics.end()) return;
  if (smallest_group() == 1) {
    reject(
        "batch norm '{}' would see one value per channel, because a micro-batch holds a single "
        "sample (--batch {} on {} ranks). Give a larger --batch or --micro-batch, or --sync-bn",
        statistic->layer, samples_.back().end(), ranks());
  }
}

int BatchSplit::owner_of(Index number) const {
  const auto after = std::ranges::upper_bound(owned_, number, {}, &Range::first);
  return static_cast<int>(after - owned_.begin()) - 1;
}

Index BatchSplit::most_owned() const { return std::ranges::max(owned_, {}, &Range::count).count; }

Index BatchSplit::largest_micro_batch() const {
  return std::ranges::max(samples_, {}, &Range::count).count;
}

Range BatchSplit::samples_of(Range numbers) const {
  const Index first = samples_[numbers.first].first;
  return {first, samples_[numbers.end() - 1].end() - first};
}

Range BatchSplit::group_of(Index number) const {
  return *std::prev(std::ranges::upper_bound(groups_, number, {}, &Range::first));
}

bool BatchSplit::groups_cross_ranks() const {
  return std::ranges::any_of(
      owned_, [&](Range owned) { return group_of(owned.first).first != owned.first; });
}

Index BatchSplit::smallest_group() const {
  const auto samples_in = [&](Range group) { return samples_of(group).count; };
  return samples_in(std::ranges::min(groups_, {}, samples_in));
}

std::vector<Range> BatchSplit::waves_of(int rank) const {
  const Range owned = owned_[rank];
  if (groups_cross_ranks()) return {owned};
  std::vector<Range> waves;
  for (Index number = owned.first; number < owned.end(); number = waves.back().end()) {
    waves.push_back(group_of(number));
  }
  return waves;
}

}  // namespace lockstep
