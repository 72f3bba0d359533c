#include "kernels/cuda/convolution/choices.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "kernels/base/format.h"

namespace lockstep::cuda {
namespace {

// Empty for a user with no home.
std::filesystem::path cache_file() {
  const std::filesystem::path name = "lockstep/cudnn-plans.tsv";
  if (const char* folder = std::getenv("XDG_CACHE_HOME"); folder && *folder) return folder / name;
  if (const char* home = std::getenv("HOME"); home && *home) return home / (".cache" / name);
  return {};
}

}  // namespace

std::string to_text(const Choices& choices) {
  std::string text;
  for (const auto& [key, engine] : choices) text += fmt::format("{}\t{}\n", key, engine);
  return text;
}

Choices parse_choices(const std::string& text) {
  Choices choices;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t tab = line.find('\t');
    if (tab != std::string::npos) choices[line.substr(0, tab)] = line.substr(tab + 1);
  }
  return choices;
}

Choices read_cached_choices() {
  std::ostringstream text;
  text << std::ifstream(cache_file()).rdbuf();
  return parse_choices(text.str());
}

// Other jobs may be reading the file, so a new one takes its place.
void add_to_cached_choices(Choices choices) {
  const std::filesystem::path file = cache_file();
  if (file.empty()) return;
  choices.merge(read_cached_choices());
  const std::filesystem::path draft = fmt::format("{}.{:x}", file.string(), std::random_device()());
  std::error_code error;
  std::filesystem::create_directories(file.parent_path(), error);
  const bool written = (std::ofstream(draft) << to_text(choices) << std::flush).good();
  if (written) std::filesystem::rename(draft, file, error);
  if (written && !error) return;
  std::filesystem::remove(draft, error);
  fmt::print(stderr,
             "warning: cannot write {}, so the next run will time its convolutions again; set "
             "XDG_CACHE_HOME to a folder that can be written\n",
             file.string());
}

}  // namespace lockstep::cuda
