#pragma once

#include <string>
#include <vector>

namespace lockstep::doctor {

enum class Status { ok, warning, failed };

struct Finding {
  Status status = Status::ok;
  std::string check;    // "data", for instance
  std::string message;  // with the remedy, unless all is well
};

// These take an entry for every rank, and stay short however many there are.
using ByRank = std::vector<std::string>;

// "ranks 0-3,8 on node1, node2 and 3 more"
std::string ranks_text(const std::vector<int>& ranks, const ByRank& hosts);
// "RANKS: TEXT; RANKS: TEXT", for the first few different texts. Empty ones are left out.
std::string who_says_what(const ByRank& texts, const ByRank& hosts);
// Empty texts are left out here too.
bool are_alike(const ByRank& texts);

}  // namespace lockstep::doctor
