#pragma once

#include <span>

#include "src/app/commands/commands.h"

namespace lockstep {

struct Command {
  const char* name;
  CommandBit bit;
  ExitCode (*run)(Job&, const Invocation&);
  std::size_t most_arguments;
  const char* usage;
  const char* purpose;
};

std::span<const Command> all_commands();  // the first is the default
std::vector<std::string> command_names();
const Command* find_command(const std::string& name);  // or null

}  // namespace lockstep
