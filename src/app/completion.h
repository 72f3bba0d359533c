#pragma once

#include <string>
#include <vector>

namespace lockstep {

// For jobs/completion.bash: what may follow `words`, one to a line. The line ":files" stands for
// the names of files.
std::string completions(const std::vector<std::string>& words);

}  // namespace lockstep
