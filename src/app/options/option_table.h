#pragma once

#include <string>
#include <vector>

#include "src/app/options/value_kind.h"

namespace lockstep {

// A set of commands is the sum of their bits.
enum CommandBit : unsigned {
  kTrain = 1 << 0,
  kPack = 1 << 1,
  kInspect = 1 << 2,
  kEval = 1 << 3,
  kPredict = 1 << 4,
  kExport = 1 << 5,
  kBench = 1 << 6,
  kDoctor = 1 << 7,
};

// What an option means for a run that is resumed.
enum class Role {
  setting,  // may change from job to job
  local,    // the same, and may also differ from rank to rank
  source,   // says where the data is, which is then compared by content
  length,   // may grow once the run has finished
  recipe,   // may not change
  derived,  // may not change; comes from the data or the checkpoint unless it is given
};

// Holds where `option` has one of `values`; always, if `option` is empty.
struct Condition {
  std::string option;
  std::vector<std::string> values;
};

struct RunDescription;

struct OptionValue {
  std::string text;  // in its one spelling
  bool is_given = false;
};

// Puts an option's value where it belongs.
using Store = void (*)(RunDescription&, const OptionValue&);

struct OptionSpec {
  std::string name;
  unsigned commands = 0;
  Role role = Role::setting;
  ValueKind kind;
  Store store = nullptr;
  std::string fallback;  // empty: none, or one that depends on other things
  std::string help;
  Condition only_with;
  std::string rival;  // an option that says the same thing in another way

  // The doctor's help lists only the options that it uses, but it takes a whole training command.
  bool is_taken_by(unsigned command) const {
    return (commands & (command == kDoctor ? kDoctor | kTrain : command)) != 0;
  }
};

struct OptionGroup {
  std::string title;
  std::vector<OptionSpec> options;
};

// Every option, declared once.
const std::vector<OptionGroup>& option_groups();
const std::vector<const OptionSpec*>& all_options();
const OptionSpec* find_option(const std::string& name);  // or null

}  // namespace lockstep
