#include "src/task/top_classes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep {

std::vector<Guess> top_classes(std::span<const SampleResult> results,
                               std::span<const float> all_logits, Index count) {
  std::vector<Guess> guesses;
  std::vector<std::int32_t> order;
  for (Index sample = 0; sample < std::ssize(results); ++sample) {
    const SampleResult& best = results[sample];
    guesses.push_back({best.predicted, best.probability});
    if (count == 1) continue;
    const Index classes = std::ssize(all_logits) / std::ssize(results);
    const float* logits = &all_logits[sample * classes];
    order.resize(classes);
    std::iota(order.begin(), order.end(), 0);
    std::erase(order, best.predicted);
    std::ranges::partial_sort(order, order.begin() + (count - 1), {}, [&](std::int32_t c) {
      return std::pair(std::isnan(logits[c]) ? INFINITY : -logits[c], c);
    });
    for (const std::int32_t c : std::span(order).first(count - 1))
      guesses.push_back({c, best.probability * std::exp(logits[c] - logits[best.predicted])});
  }
  return guesses;
}

}  // namespace lockstep
