#include "io/samples/class_names.h"

#include <numeric>
#include <unordered_map>

#include "io/files/file_kind.h"
#include "io/limits.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace {

std::string plain_spelling(const std::string& name) {
  const std::string_view text = trimmed(name);
  const std::optional<Index> value = number_in<Index>(text);
  return value ? std::to_string(*value) : folded_case(std::string(text));
}

}  // namespace

std::vector<std::int32_t> numbers_among(const std::vector<std::string>& known,
                                        const std::vector<std::string>& names) {
  std::vector<std::int32_t> numbers(names.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  if (names == known) return numbers;  // right even if two classes share a name, as in ImageNet
  std::unordered_map<std::string_view, std::int32_t> places;
  for (std::int32_t i = 0; i < std::ssize(known); ++i) places.emplace(known[i], i);
  for (std::int32_t& number : numbers) {
    const auto found = places.find(names[number]);
    number = found == places.end() ? -1 : found->second;
  }
  return numbers;
}

std::vector<std::int32_t> matching_classes(const std::vector<std::string>& known,
                                           const std::vector<std::string>& names) {
  struct Spelling {
    std::int32_t place = -1;
    Index among_known = 0, among_names = 0;
  };
  std::unordered_map<std::string, Spelling> spellings;
  for (std::int32_t place = 0; place < std::ssize(known); ++place) {
    Spelling& spelling = spellings[plain_spelling(known[place])];
    spelling.place = place;
    ++spelling.among_known;
  }
  for (const std::string& name : names) ++spellings[plain_spelling(name)].among_names;
  std::vector<std::int32_t> numbers = numbers_among(known, names);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Spelling& spelling = spellings[plain_spelling(names[i])];
    if (spelling.among_known == 1 && spelling.among_names == 1) numbers[i] = spelling.place;
  }
  return numbers;
}

std::vector<std::string> numerals(Index first, Index count) {
  std::vector<std::string> names(count);
  for (Index i = 0; i < count; ++i) names[i] = std::to_string(first + i);
  return names;
}

std::vector<std::string> read_class_names(const std::filesystem::path& file, Index outputs) {
  const std::string text = read_text_file(file, kMaxTextBytes);
  if (as_utf8(text) != text) reject("{} is not UTF-8 text; save it as that", file.string());
  std::vector<std::string> names = pieces_of(text, "\r\n");
  if (names.empty()) reject("{} names no class; write one name on each line", file.string());
  if (outputs > 0 && std::ssize(names) != outputs) {
    reject(
        "{} has {} lines of text ({}), but the network has {} outputs; write one name on each "
        "line, with no heading",
        file.string(), names.size(), listed(names, 3), outputs);
  }
  return names;
}

}  // namespace lockstep::io
