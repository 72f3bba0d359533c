#pragma once

#include <string>
#include <vector>

#include "src/app/options/options.h"

namespace lockstep {

// Reads a command's words and its --config. A config may hold other commands' options too, so that
// one recipe serves train, bench and inspect.
Options parse_options(CommandBit command, const std::string& command_name,
                      const std::vector<std::string>& words);

std::string options_help(CommandBit command);

}  // namespace lockstep
