#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "src/app/options/option_table.h"

namespace lockstep {

// Checked values of the options in the table, as text: what config.ini and checkpoints record.
// The program works from their RunDescription.
class Options {
 public:
  // A stronger source overrides a weaker one, whichever comes first.
  enum class Source { assumed, config, command_line };

  // `place` says where the value stood, for messages: "run.ini, line 3: ".
  void set(const OptionSpec& spec, const std::string& value, Source source,
           const std::string& place = "");
  // Sets an option, unless it or its rival is set already.
  void assume(const std::string& name, const std::string& value);

  bool is_set(const std::string& name) const { return values_.contains(name); }
  bool is_typed(const std::string& name) const;  // on the command line
  bool applies(const OptionSpec& spec) const;

  // The value or the fallback; empty where there is neither, or the option does not apply.
  std::string text(const std::string& name) const;
  bool has(const std::string& name) const { return !text(name).empty(); }

  // Every option of a command that has a value.
  std::map<std::string, std::string> effective(CommandBit command) const;

  std::vector<std::string> arguments;  // the words that are no options

 private:
  struct Value {
    std::string text;
    Source source;
  };

  std::map<std::string, Value> values_;
};

// "NAME = VALUE" for each option that has more than its fallback; nothing is quoted.
std::string given_text(const Options& options, CommandBit command);
// Valid for --config.
std::string ini_text(const Options& options, CommandBit command);

}  // namespace lockstep
