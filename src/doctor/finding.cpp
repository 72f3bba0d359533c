#include "src/doctor/finding.h"

#include <algorithm>

#include "io/text.h"
#include "src/support/log.h"
#include "src/support/number_runs.h"

namespace lockstep::doctor {
namespace {

constexpr std::size_t kMostListed = 3;

std::vector<std::string> distinct(const std::vector<std::string>& texts) {
  std::vector<std::string> found;
  for (const std::string& text : texts) {
    if (!text.empty() && std::ranges::count(found, text) == 0) found.push_back(text);
  }
  return found;
}

}  // namespace

std::string ranks_text(const std::vector<int>& ranks, const ByRank& hosts) {
  std::vector<std::string> names(ranks.size());
  std::ranges::transform(ranks, names.begin(), [&](int rank) { return hosts[rank]; });
  return fmt::format("rank{} {} on {}", ranks.size() == 1 ? "" : "s", runs_text(ranks, kMostListed),
                     io::listed(distinct(names), kMostListed));
}

std::string who_says_what(const ByRank& texts, const ByRank& hosts) {
  const std::vector<std::string> kinds = distinct(texts);
  std::string all;
  for (std::size_t kind = 0; kind < std::min(kinds.size(), kMostListed); ++kind) {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(texts); ++rank) {
      if (texts[rank] == kinds[kind]) ranks.push_back(rank);
    }
    all += fmt::format("{}{}: {}", all.empty() ? "" : "; ", ranks_text(ranks, hosts), kinds[kind]);
  }
  if (kinds.size() > kMostListed) all += fmt::format("; and {} more", kinds.size() - kMostListed);
  return all;
}

bool are_alike(const ByRank& texts) { return distinct(texts).size() <= 1; }

}  // namespace lockstep::doctor
