#pragma once

#include <string>
#include <vector>

namespace lockstep {

// ". Did you mean PREFIXname?" for the nearest of `names`, if one is near.
std::string suggestion(const std::string& word, const std::vector<std::string>& names,
                       const std::string& prefix = "");

}  // namespace lockstep
