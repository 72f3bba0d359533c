#pragma once

#include <cstdlib>
#include <filesystem>

#include "src/app/options/enum_names.h"
#include "src/app/options/option_table.h"

// From an option's checked text to the type of the member that it is bound to.
namespace lockstep {

template <class Enum>
ValueKind choice_of() {
  std::vector<std::string> words;
  for (const auto& [name, value] : names_of<Enum>()) words.push_back(name);
  return kinds::choice(words);
}

template <class Value>
void assign(Value& member, const OptionValue& value) {
  if constexpr (std::is_same_v<Value, bool>) {
    member = value.text == "on";
  } else if constexpr (std::is_integral_v<Value>) {
    member = static_cast<Value>(std::stoll(value.text));
  } else if constexpr (std::is_floating_point_v<Value>) {
    member = static_cast<Value>(std::strtod(value.text.c_str(), nullptr));
  } else if constexpr (std::is_enum_v<Value>) {
    for (const auto& [name, named] : names_of<Value>()) {
      if (name == value.text) member = named;
    }
  } else {
    member = value.text;
  }
}

template <class Item>
void assign(std::vector<Item>& items, const OptionValue& value) {
  items.clear();
  for (const std::string& text : split_list(value.text)) assign(items.emplace_back(), {text});
}

template <class Value>
void assign(std::optional<Value>& member, const OptionValue& value) {
  assign(member.emplace(), value);
}

template <class Value>
void assign(Defaulted<Value>& member, const OptionValue& value) {
  assign(member.value, value);
  member.is_given = value.is_given;
}

template <class Value>
Value parsed(const OptionValue& value) {
  Value result{};
  assign(result, value);
  return result;
}

}  // namespace lockstep

#define BIND(member) \
  [](RunDescription& run, const OptionValue& value) { assign(run.member, value); }
