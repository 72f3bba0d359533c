#include "src/support/suggestion.h"

#include <algorithm>
#include <numeric>

#include "io/text.h"
#include "kernels/base/format.h"

namespace lockstep {
namespace {

std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string suggestion(const std::string& word, const std::vector<std::string>& names,
                       const std::string& prefix) {
  std::string best;
  std::size_t best_distance = std::max<std::size_t>(word.size() / 3, 2) + 1;
  for (const std::string& name : names) {
    const bool extends = std::min(word.size(), name.size()) >= 4 &&
                         (word.starts_with(name) || name.starts_with(word));
    const std::size_t distance =
        std::min<std::size_t>(edit_distance(io::lower_case(word), name), extends ? 2 : 99);
    if (distance >= best_distance || distance >= name.size()) continue;
    best = name;
    best_distance = distance;
  }
  return best.empty() ? "" : fmt::format(". Did you mean {}{}?", prefix, best);
}

}  // namespace lockstep
