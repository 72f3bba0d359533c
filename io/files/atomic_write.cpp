#include "io/files/atomic_write.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "io/files/file.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kUnfinished = ".unfinished";

}  // namespace

void check_replaceable(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    reject("cannot write {}: it is a folder or a device; name a file", path.string());
  }
}

void write_atomically(const fs::path& path, const std::function<void(const fs::path&)>& write) {
  check_replaceable(path);
  std::error_code ignored;
  const fs::path unfinished =
      path.parent_path() / fmt::format(".{}.{}{}", path.filename().string(), gettid(), kUnfinished);
  fs::remove(unfinished, ignored);
  try {
    write(unfinished);
    if (rename(unfinished.c_str(), path.c_str()) != 0) {
      fail("cannot write {}: {}", path.string(), std::strerror(errno));
    }
  } catch (const Error& error) {
    fs::remove(unfinished, ignored);
    // The user knows the file by its final name.
    std::string message = error.what();
    if (const auto at = message.find(unfinished.string()); at != std::string::npos) {
      message.replace(at, unfinished.string().size(), path.string());
    }
    throw Error(error.code(), message);
  } catch (...) {
    fs::remove(unfinished, ignored);
    throw;
  }
  sync_folder(path.parent_path());
}

void write_atomically(const fs::path& path, std::span<const std::string_view> pieces) {
  write_atomically(path, [&](const fs::path& unfinished) {
    const File file = File::for_writing(unfinished);
    Index offset = 0;
    for (const std::string_view piece : pieces) {
      file.write_at(offset, bytes_of(piece));
      offset += std::ssize(piece);
    }
    file.sync();
  });
}

void write_atomically(const fs::path& path, std::string_view bytes) {
  write_atomically(path, std::span(&bytes, 1));
}

void remove_unfinished_writes(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') && name.ends_with(kUnfinished)) fs::remove(entry.path(), ignored);
  }
}

}  // namespace lockstep::io
