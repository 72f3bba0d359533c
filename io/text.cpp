#include "io/text.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <clocale>
#include <cstring>
#include <cwctype>

#include "kernels/base/format.h"

namespace lockstep::io {

using boost::locale::conv::utf_to_utf;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space :
         {" ", "\t", "\r", "\n", "\u00a0", "\u202f", "\u3000", "\u200b", "\ufeff"}) {
      while (text.starts_with(space)) text.remove_prefix(space.size());
      while (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::vector<std::string> pieces_of(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = trimmed(text.substr(start, end - start));
    if (!piece.empty()) pieces.emplace_back(piece);
    start = end + 1;
  }
  return pieces;
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  int number = 1;
  for (std::size_t start = 0; start < text.size(); ++number) {
    const std::size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (!trimmed(line).empty()) lines.push_back({number, line});
    start = end + (text.substr(end, 2) == "\r\n" ? 2 : 1);
  }
  return lines;
}

std::string as_utf8(const std::string& name) {
  if (utf_to_utf<char>(name) == name) return name;  // it skips what is not valid
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.substr(1, quoted.size() - 2);
}

std::string folded_case(const std::string& text) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) return lower_case(text);
  std::wstring letters = utf_to_utf<wchar_t>(as_utf8(text));
  for (wchar_t& letter : letters) letter = static_cast<wchar_t>(towlower_l(letter, unicode));
  return utf_to_utf<char>(letters);
}

std::string listed(const std::vector<std::string>& items, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(most, items.size()); ++i) {
    text += (i == 0 ? "" : ", ") + items[i];
  }
  if (items.size() > most) text += " and " + std::to_string(items.size() - most) + " more";
  return items.empty() ? "nothing" : text;
}

std::string extents_text(const std::vector<Index>& extents) {
  std::string text;
  for (const Index extent : extents) {
    if (!text.empty()) text += 'x';
    text += std::to_string(extent);
  }
  return extents.empty() ? "scalar" : text;
}

bool are_numbers(const std::vector<std::string>& texts) {
  return !texts.empty() && std::ranges::all_of(texts, is_number);
}

bool in_natural_order(const std::string& first, const std::string& second) {
  return strverscmp(first.c_str(), second.c_str()) < 0;
}

}  // namespace lockstep::io
