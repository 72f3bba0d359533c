#include "io/text.h"

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cstring>

namespace lockstep::io {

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

std::string as_utf8(const std::string& text) {
  using boost::locale::conv::utf_to_utf;
  if (utf_to_utf<char>(text) == text) return text;  // it skips what is not valid
  std::u32string letters;
  for (const char byte : text) letters += static_cast<unsigned char>(byte);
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
