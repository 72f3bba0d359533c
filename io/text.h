#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/portable.h"

namespace lockstep::io {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);  // of no-break spaces too
// The pieces between any of the separators, trimmed; empty ones are left out.
std::vector<std::string> pieces_of(std::string_view text, std::string_view separators);
struct Line {
  int number = 0;  // from 1
  std::string_view text;
};
std::vector<Line> lines_of(std::string_view text);  // with any line ends; blank ones are left out

// All text is UTF-8. A name need not be, as it is only bytes to the file system; this writes each
// byte that is not valid as \xe9, so that names stay apart.
std::string as_utf8(const std::string& name);

// Each accent joined to its letter, where macOS keeps the two apart.
std::string composed(const std::string& text);

// For comparing names in any letter case, and in any of Unicode's forms.
std::string folded_case(const std::string& text);

// "a, b, c and 7 more"
std::string listed(const std::vector<std::string>& items, std::size_t most = 12);
std::string extents_text(const std::vector<Index>& extents);  // "10x28x28"
// Puts "part-2" before "part-10".
bool in_natural_order(const std::string& first, const std::string& second);

// If all of the text is one.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

inline bool is_number(const std::string& text) { return number_in<Index>(text).has_value(); }
bool are_numbers(const std::vector<std::string>& texts);  // false for none

}  // namespace lockstep::io
