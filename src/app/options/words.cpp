#include "src/app/options/words.h"

#include <cctype>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

bool is_inside_a_name(const std::string& text, std::size_t at) {
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || std::isalnum(byte) != 0; };
  return at > 0 && is_letter(text[at - 1]) && is_letter(text[at + 1]);
}

}  // namespace

std::vector<std::string> split_words(const std::string& text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (open_quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      in_word = false;
      continue;
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    const bool is_quote = letter == '"' || (letter == '\'' && !is_inside_a_name(text, at));
    if (is_quote && (open_quote == 0 || open_quote == letter)) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else {
      const bool escapes = letter == '\\' && open_quote == 0 && at + 1 < text.size();
      words.back() += escapes ? text[++at] : letter;
    }
  }
  if (open_quote != 0) {
    reject(
        "a {0} is never closed in the options: {1}. Close it, or write \\{0} if it is part of a "
        "name",
        open_quote, text);
  }
  return words;
}

}  // namespace lockstep
