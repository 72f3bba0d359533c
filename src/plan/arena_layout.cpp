#include "src/plan/arena_layout.h"

#include <span>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr Index kLastBucketBytes = Index{1} << 20;

std::vector<Index> splits_by_size(const Graph& graph, Index bucket_bytes) {
  // The first parameters are finished last, when no computation is left to hide their sum.
  Index all_bytes = 0;
  for (Index i = 0; i < graph.replicated_parameters(); ++i)
    all_bytes += graph.parameters[i].shape.elements() * Index{sizeof(float)};
  Index limit = std::min({bucket_bytes, kLastBucketBytes, all_bytes / 8});
  std::vector<Index> splits;
  Index filled = 0;
  for (Index i = 0; i < graph.replicated_parameters(); ++i) {
    const Index bytes = graph.parameters[i].shape.elements() * Index{sizeof(float)};
    if (filled > 0 && filled + bytes > limit) {
      splits.push_back(i);
      filled = 0;
      limit = bucket_bytes;
    }
    filled += bytes;
  }
  return splits;
}

// Runs of parameter ids, the last run first.
std::vector<Range> bucket_members(const Graph& graph, const BucketOptions& options) {
  const Index count = std::ssize(graph.parameters);
  std::vector<Index> ends =
      options.splits.empty() ? splits_by_size(graph, options.bytes) : options.splits;
  if (!ends.empty() && ends.back() > count) {
    reject("--bucket-splits ends a bucket after tensor {}, but {} has only {}", ends.back(),
           graph.name, count);
  }
  const Index replicated = graph.replicated_parameters();
  std::erase_if(ends, [&](Index end) { return end >= replicated; });
  if (replicated > 0) ends.push_back(replicated);
  if (replicated < count) ends.push_back(count);
  std::vector<Range> members;
  Index first = 0;
  for (const Index end : ends) {
    members.push_back({first, end - first});
    first = end;
  }
  std::ranges::reverse(members);
  return members;
}

}  // namespace

ArenaLayout::ArenaLayout(const Graph& graph, const BucketOptions& options)
    : parameters(graph.parameters.size()), bucket_of(graph.parameters.size()) {
  Index channels = 0;
  for (const Statistic& statistic : graph.statistics) {
    statistics.push_back({channels, statistic.channels});
    channels += statistic.channels;
  }
  drift = {kAlignment, channels};
  drift_squares = {drift.end(), channels};

  Index next = drift_squares.end();
  std::vector<Range> all_members = bucket_members(graph, options);
  first_summed = graph.split_classifier ? 2 : static_cast<int>(options.totals_apart);
  if (first_summed > 0) all_members.insert(all_members.begin(), Range());
  for (const Range& members : all_members) {
    for (Index id = members.end() - 1; id >= members.first; --id) {
      parameters[id] = {round_up(next, kAlignment), graph.parameters[id].shape.elements()};
      bucket_of[id] = static_cast<int>(buckets.size());
      next = parameters[id].end();
    }
    const Index first = buckets.empty() ? 0 : elements();
    next = first + round_up(next - first, kAlignment * options.parts);
    buckets.push_back({{first, next - first},
                       static_cast<int>(members.count),
                       static_cast<int>(graph.nodes.size()) - 1});
  }

  for (int node = static_cast<int>(graph.nodes.size()) - 1; node >= 0; --node) {
    for (const ParameterId id : graph.nodes[node].parameters) {
      buckets[bucket_of[static_cast<int>(id)]].last_node = node;
    }
  }
}

std::vector<Range> ArenaLayout::summed_buckets() const {
  std::vector<Range> elements(buckets.size() - first_summed);
  std::ranges::transform(std::span(buckets).subspan(first_summed), elements.begin(),
                         &Bucket::elements);
  return elements;
}

}  // namespace lockstep
