#include "src/app/completion.h"

#include <fmt/ranges.h>

#include "src/app/commands/command_table.h"

namespace lockstep {
namespace {

using Words = std::vector<std::string>;
constexpr auto kFiles = ":files";

const OptionSpec* option_named_by(const std::string& word) {
  return word.starts_with("--") ? find_option(word.substr(2)) : nullptr;
}

bool lacks_argument(const Words& words) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    const OptionSpec* before = option_named_by(words[i - 1]);
    const bool is_value =
        before != nullptr && (!before->kind.is_switch() || is_toggle_word(words[i]));
    if (!is_value && !words[i].starts_with('-')) return false;
  }
  return true;
}

Words candidates(const Words& words) {
  const OptionSpec* last = words.empty() ? nullptr : option_named_by(words.back());
  if (last != nullptr && !last->kind.is_switch()) {
    const std::string& placeholder = last->kind.placeholder;
    return placeholder == "PATH" || placeholder == "FILE" ? Words{kFiles} : last->kind.words;
  }
  Words found = last != nullptr ? last->kind.words : Words();
  if (words.empty()) {
    found = command_names();
    found.emplace_back("--version");
  }
  const Command* named = words.empty() ? nullptr : find_command(words[0]);
  const CommandBit command = named != nullptr ? named->bit : kTrain;
  if (command == kInspect && lacks_argument(words)) found.emplace_back(kFiles);
  if (command == kBench && lacks_argument(words)) {
    for (const auto& [name, run] : commands::bench_parts()) found.push_back(name);
  }
  for (const OptionSpec* spec : all_options()) {
    if (spec->is_taken_by(command)) found.push_back("--" + spec->name);
  }
  found.emplace_back("--help");
  return found;
}

}  // namespace

std::string completions(const std::vector<std::string>& words) {
  return fmt::format("{}\n", fmt::join(candidates(words), "\n"));
}

}  // namespace lockstep
