#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

namespace lockstep::io {

// Writes beside `path`, syncs, and renames: readers, and a restart after a crash, find the old file
// or the new one. A failure leaves nothing behind.
void write_atomically(const std::filesystem::path& path, std::string_view bytes);
void write_atomically(const std::filesystem::path& path, std::span<const std::string_view> pieces);
// The same for a file that `write` makes and syncs, under the name that it is given.
void write_atomically(const std::filesystem::path& path,
                      const std::function<void(const std::filesystem::path&)>& write);

// Rejects a path that names a folder or a device.
void check_replaceable(const std::filesystem::path& path);

// Removes what writers that were killed left in `folder`. Only its one owner may call this.
void remove_unfinished_writes(const std::filesystem::path& folder);

}  // namespace lockstep::io
