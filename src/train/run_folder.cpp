#include "src/train/run_folder.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <map>

namespace lockstep {

namespace fs = std::filesystem;

RunFolder RunFolder::make_new(const fs::path& parent) {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", std::localtime(&now));
  std::error_code error;
  fs::create_directories(parent, error);
  for (int attempt = 1; !error; ++attempt) {
    const fs::path path =
        parent / (stamp.data() + (attempt == 1 ? "" : fmt::format("-{}", attempt)));
    if (fs::create_directory(path, error)) return RunFolder(path);
  }
  reject("cannot create a run folder under {}: {}. Name another place with --out", parent.string(),
         error.message());
}

fs::path RunFolder::checkpoint(Index step) const {
  return checkpoints() / fmt::format("step-{:08}.h5", step);
}

std::vector<fs::path> RunFolder::checkpoints_newest_first() const {
  if (!fs::is_directory(checkpoints())) return {};
  std::map<Index, fs::path, std::greater<>> by_step;
  for (const fs::path& path : fs::directory_iterator(checkpoints())) {
    const std::string name = path.filename();
    Index step = -1;
    if (name.starts_with("step-"))
      std::from_chars(name.data() + 5, name.data() + name.size(), step);
    if (step >= 0 && path == checkpoint(step)) by_step[step] = path;
  }
  std::vector<fs::path> paths;
  paths.reserve(by_step.size());
  for (const auto& [step, path] : by_step) paths.push_back(path);
  return paths;
}

std::optional<FoundCheckpoint> RunFolder::newest_checkpoint(Log& log) const {
  std::vector<fs::path> candidates = checkpoints_newest_first();
  if (fs::exists(best_checkpoint())) candidates.push_back(best_checkpoint());
  std::vector<fs::path> damaged;
  for (const fs::path& path : candidates) {
    try {
      return FoundCheckpoint{path, io::read_checkpoint(path), damaged};
    } catch (const io::DamagedCheckpoint& error) {
      log.warning("passing over a damaged checkpoint: {}", error.what());
      damaged.push_back(path);
    }
  }
  if (damaged.empty()) return std::nullopt;
  reject("every checkpoint in {} is damaged. Restore one, or remove them to start again",
         checkpoints().string());
}

void RunFolder::set_aside(const std::vector<fs::path>& damaged) {
  for (const fs::path& path : damaged) fs::rename(path, path.string() + ".damaged");
}

void RunFolder::keep_newest(Index count) const {
  const std::vector<fs::path> paths = checkpoints_newest_first();
  for (Index i = count; i < std::ssize(paths); ++i) fs::remove(paths[i]);
}

FoundCheckpoint open_checkpoint(const fs::path& path, const std::string& option, Log& log) {
  if (!fs::exists(path)) reject("{} {}: there is no such file or folder", option, path.string());
  if (!fs::is_directory(path)) return {path, io::read_checkpoint(path)};
  std::optional<FoundCheckpoint> found = RunFolder(path).newest_checkpoint(log);
  if (!found) {
    reject(
        "{} {}: this folder has no checkpoints/step-*.h5. Give a run folder or a checkpoint file",
        option, path.string());
  }
  return std::move(*found);
}

}  // namespace lockstep
