#include "io/sources/sources.h"

#include <algorithm>

#include "io/text.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

constexpr std::pair<std::string_view, std::string_view> kSplitWords[] = {
    {"train", "train"}, {"training", "train"}, {"trn", "train"},    {"val", "val"},
    {"valid", "val"},   {"validation", "val"}, {"validate", "val"}, {"dev", "val"},
    {"eval", "val"},    {"test", "test"},      {"testing", "test"}, {"t10k", "test"}};
constexpr std::string_view kGluedWords[] = {"x", "y", "set", "data", "images", "labels"};

// Takes "xtrain" and "testset" apart.
void add_word(std::vector<std::string>& words, const std::string& word) {
  for (const auto& known : kSplitWords) {
    const std::string split(known.first);
    if (word.find(split) == std::string::npos) continue;
    for (const std::string_view glued : kGluedWords) {
      const std::string other(glued);
      if (word != other + split && word != split + other) continue;
      words.insert(words.end(), {split, other});
      return;
    }
    if (word.starts_with(split) && number_in<unsigned>(word.substr(split.size()))) {
      words.insert(words.end(), {split, word.substr(split.size())});
      return;
    }
  }
  words.push_back(word);
}

}  // namespace

Listing list_folder(const fs::path& folder) {
  std::vector<std::pair<std::string, bool>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found") {
      continue;
    }
    std::error_code ignored;  // a broken link counts as a file, and is named when it is read
    entries.emplace_back(std::move(name), entry.is_directory(ignored));
  }
  std::ranges::sort(entries);
  Listing listing;
  for (const auto& [name, is_folder] : entries) {
    (is_folder ? listing.folders : listing.files).push_back(folder / name);
  }
  return listing;
}

bool has_hdf5_name(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".h5" || extension == ".hdf5" || extension == ".hdf" || extension == ".he5";
}

bool has_shard_name(const fs::path& file) {
  const std::string stem = file.stem();
  const std::size_t dash = stem.rfind('-');
  return has_hdf5_name(file) && dash != std::string::npos &&
         number_in<Index>(stem.substr(dash + 1)).has_value();
}

std::vector<std::string> words_of(std::string_view name) {
  std::string spaced;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_hump =
        i > 0 && name[i] >= 'A' && name[i] <= 'Z' && name[i - 1] >= 'a' && name[i - 1] <= 'z';
    if (is_hump) spaced += ' ';
    spaced += name[i];
  }
  std::vector<std::string> words;
  for (const std::string& word : pieces_of(lower_case(spaced), " _-./()[],")) add_word(words, word);
  return words;
}

std::string split_named_in(std::string_view name) {
  std::string named;
  for (const std::string& word : words_of(name)) {
    for (const auto& [spelling, split] : kSplitWords) {
      if (word != spelling) continue;
      if (!named.empty() && named != split) return {};  // "train_val.h5" is neither
      named = split;
    }
  }
  return named;
}

void add_note(DataSet& data, const std::string& note) {
  if (!note.empty() && std::ranges::find(data.notes, note) == data.notes.end()) {
    data.notes.push_back(note);
  }
}

}  // namespace lockstep::io
