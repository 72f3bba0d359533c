#include "io/formats/ini.h"

#include <algorithm>
#include <map>
#include <optional>

#include "io/files/file_kind.h"
#include "io/limits.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace {

struct Quotes {
  std::string_view open, close;
};

// Word processors curl them.
constexpr Quotes kQuotes[] = {{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

bool starts_comment(std::string_view text) {
  return text.starts_with('#') || text.starts_with(';');
}

// A comment follows a space, so that `runs/a#2` stays whole.
std::string_view without_comment(std::string_view text) {
  for (std::size_t at = 1; at < text.size(); ++at) {
    const bool after_space = text[at - 1] == ' ' || text[at - 1] == '\t';
    if (after_space && starts_comment(text.substr(at))) return trimmed(text.substr(0, at));
  }
  return trimmed(text);
}

// Inside quotes, a doubled quote stands for itself. Nothing if the quotes do not pair up.
std::optional<std::string> value_in(std::string_view after_sign) {
  std::string_view rest = trimmed(after_sign);
  const auto* quotes =
      std::ranges::find_if(kQuotes, [&](const Quotes& q) { return rest.starts_with(q.open); });
  if (quotes == std::end(kQuotes)) return std::string(without_comment(after_sign));
  rest.remove_prefix(quotes->open.size());
  std::string value;
  while (true) {
    const std::size_t close = rest.find(quotes->close);
    if (close == std::string_view::npos) return std::nullopt;
    value += rest.substr(0, close);
    rest.remove_prefix(close + quotes->close.size());
    if (!rest.starts_with(quotes->close)) break;
    value += quotes->close;
    rest.remove_prefix(quotes->close.size());
  }
  if (!trimmed(rest).empty() && !starts_comment(trimmed(rest))) return std::nullopt;
  return value;
}

std::string key_in(std::string_view text) {
  std::string key = lower_case(text);
  std::ranges::replace(key, '_', '-');
  key.erase(0, key.find_first_not_of('-'));
  const bool is_word = std::ranges::all_of(key, [](char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '-' ||
           letter == '.';
  });
  return is_word ? key : std::string();
}

std::optional<IniEntry> entry_in(std::string_view line, int number, const std::string& file) {
  if (line.empty() || starts_comment(line)) return std::nullopt;
  const std::string_view code = without_comment(line);
  if (code.starts_with('[') && code.ends_with(']')) return std::nullopt;
  const std::size_t sign = code.find_first_of("=:");
  IniEntry entry{.key = key_in(trimmed(code.substr(0, sign))), .line = number};
  if (entry.key.empty()) {
    reject("{}, line {}: '{:.60}' is not a setting; write `key = value`, or start a comment with #",
           file, number, code);
  }
  if (sign == std::string_view::npos) return entry;
  const std::optional<std::string> value = value_in(line.substr(sign + 1));
  if (!value) {
    reject("{}, line {}: the quotes in the value of '{}' do not enclose all of it", file, number,
           entry.key);
  }
  entry.value = *value;
  return entry;
}

}  // namespace

std::vector<IniEntry> parse_ini(std::string_view text, const std::string& file_name) {
  std::vector<IniEntry> entries;
  std::map<std::string, int> first_lines;
  for (const auto& [number, line] : lines_of(text)) {
    std::optional<IniEntry> entry = entry_in(trimmed(line), number, file_name);
    if (!entry) continue;
    if (const auto [first, is_new] = first_lines.emplace(entry->key, number); !is_new) {
      reject("{}, line {}: '{}' is repeated from line {}; remove one of them", file_name, number,
             entry->key, first->second);
    }
    entries.push_back(std::move(*entry));
  }
  return entries;
}

std::vector<IniEntry> read_ini(const std::filesystem::path& path) {
  return parse_ini(read_text_file(path, kMaxConfigBytes), path);
}

std::string ini_value(std::string_view value) {
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    reject("'{}' has a line break, which a config file cannot hold", value);
  }
  if (value_in(" " + std::string(value)) == value) return std::string(value);
  std::string quoted = "\"";
  for (const char letter : value) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace lockstep::io
