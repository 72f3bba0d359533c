#include "src/app/options/options.h"

#include <algorithm>
#include <cstdlib>

#include "io/formats/ini.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

const OptionSpec& spec_of(const std::string& name) {
  const OptionSpec* spec = find_option(name);
  if (spec == nullptr) fail("the program asked for an option --{}, which it never declared", name);
  return *spec;
}

}  // namespace

void Options::set(const OptionSpec& spec, const std::string& value, Source source,
                  const std::string& place) {
  std::string spelling;
  try {
    spelling = spec.kind.normalise(value);
  } catch (const Error& error) {
    if (!place.empty()) reject("{}{} = {}: {}", place, spec.name, value, error.what());
    reject("--{} {}: {}", spec.name, value, error.what());
  }
  for (const std::string& name : {spec.name, spec.rival}) {
    const auto earlier = values_.find(name);
    if (earlier == values_.end()) continue;
    if (earlier->second.source > source) return;
    if (name == spec.rival && earlier->second.source == source) {
      reject("{}--{} and --{} say the same thing in two ways; give one of them", place, spec.rival,
             spec.name);
    }
  }
  values_.erase(spec.rival);
  values_[spec.name] = {spelling, source};
}

void Options::assume(const std::string& name, const std::string& value) {
  const OptionSpec& spec = spec_of(name);
  if (!is_set(name) && !is_set(spec.rival)) set(spec, value, Source::assumed);
}

bool Options::is_typed(const std::string& name) const {
  return is_set(name) && values_.at(name).source == Source::command_line;
}

bool Options::applies(const OptionSpec& spec) const {
  const auto& [option, values] = spec.only_with;
  return option.empty() || std::ranges::count(values, text(option)) > 0;
}

std::string Options::text(const std::string& name) const {
  const OptionSpec& spec = spec_of(name);
  if (!applies(spec) || is_set(spec.rival)) return "";
  return is_set(name) ? values_.at(name).text : spec.fallback;
}

std::map<std::string, std::string> Options::effective(CommandBit command) const {
  std::map<std::string, std::string> values;
  for (const OptionSpec* spec : all_options()) {
    const bool is_about_options = spec->name == "config" || spec->name == "print-options";
    if (spec->is_taken_by(command) && !is_about_options && has(spec->name))
      values[spec->name] = text(spec->name);
  }
  return values;
}

std::string given_text(const Options& options, CommandBit command) {
  std::string text;
  for (const auto& [name, value] : options.effective(command)) {
    if (options.is_set(name)) text += fmt::format("{} = {}\n", name, value);
  }
  return text;
}

std::string ini_text(const Options& options, CommandBit command) {
  const auto values = options.effective(command);
  std::string text;
  for (const OptionGroup& group : option_groups()) {
    std::string lines;
    for (const OptionSpec& spec : group.options) {
      if (!values.contains(spec.name)) continue;
      // These belong to one job, and should not come back with the config.
      const bool is_jobs =
          spec.name == "stop-after-steps" || spec.name == "time-limit" || spec.name == "cores";
      lines += fmt::format("{}{} = {}\n", is_jobs ? "# " : "", spec.name,
                           io::ini_value(values.at(spec.name)));
    }
    if (!lines.empty())
      text += fmt::format("{}# {}\n{}", text.empty() ? "" : "\n", group.title, lines);
  }
  return text;
}

}  // namespace lockstep
