#include "io/sources/scratch_space.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;

struct ScratchSpace::Shared {
  explicit Shared(const fs::path& folder)
      : file(File::scratch(folder)),
        budget(static_cast<Index>(
            std::min<std::uintmax_t>(fs::space(folder).available / 16, std::uintmax_t{8} << 30))) {}

  File file;
  Index budget;
  std::atomic<Index> used = 0;
};

std::shared_ptr<ScratchSpace::Shared> ScratchSpace::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Shared> current;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Shared> held = current.lock();
  if (held) return held;
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) reject("TMPDIR is not a folder; compressed data needs one to be unpacked into");
  held = std::make_shared<Shared>(folder);
  current = held;
  return held;
}

ScratchSpace::ScratchSpace(Index bytes)
    : shared_(shared()), start_(shared_->used.fetch_add(bytes)) {}

bool ScratchSpace::can_spare(Index bytes) try {
  const std::shared_ptr<Shared> held = shared();
  return held->used + bytes <= held->budget;
} catch (const Error&) {  // as in a read-only container
  return false;
}

void ScratchSpace::write_at(Index offset, std::span<const std::byte> bytes) const try {
  shared_->file.write_at(start_ + offset, bytes);
} catch (const Error& error) {
  fail("{}; compressed data is unpacked there, so point TMPDIR at a folder with room",
       error.what());
}

void ScratchSpace::read_at(Index offset, std::span<std::byte> bytes) const {
  shared_->file.read_at(start_ + offset, bytes);
}

}  // namespace lockstep::io
