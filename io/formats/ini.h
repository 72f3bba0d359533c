#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::io {

struct IniEntry {
  std::string key;    // in lower case, with '-' for '_' and without leading dashes
  std::string value;  // without quotes and comment; empty for a key that stands alone
  int line = 0;

  bool operator==(const IniEntry&) const = default;
};

// Reads UTF-8 with any line ends. Section headings only group keys for the eye. Refuses a
// repeated key. What a value means (yes and no, lists, decimal commas) is for the caller, who knows
// the option's type.
std::vector<IniEntry> read_ini(const std::filesystem::path& path);
std::vector<IniEntry> parse_ini(std::string_view text, const std::string& file_name);

// `value`, quoted if that is needed to read it back unchanged.
std::string ini_value(std::string_view value);

}  // namespace lockstep::io
