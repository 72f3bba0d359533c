#pragma once

#include <map>
#include <string>

namespace lockstep::cuda {

// The fastest engine for each problem. A key names the GPU, cuDNN's version and the rules as well.
using Choices = std::map<std::string, std::string>;

// One line for each choice: key, tab, engine. Parsing drops lines of any other form.
std::string to_text(const Choices& choices);
Choices parse_choices(const std::string& text);

// The cache is cudnn-plans.tsv in $XDG_CACHE_HOME/lockstep, or else in ~/.cache/lockstep. A run
// does not depend on it: one that cannot be written costs a warning.
Choices read_cached_choices();
void add_to_cached_choices(Choices choices);

}  // namespace lockstep::cuda
