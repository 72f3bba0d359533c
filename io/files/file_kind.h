#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "kernels/base/portable.h"

namespace lockstep::io {

enum class FileKind { hdf5, jpeg, png, tiff, webp, gif, bmp, pnm, other };

inline bool is_image(FileKind kind) { return kind != FileKind::hdf5 && kind != FileKind::other; }
inline constexpr int kKindBytes = 18;  // as much of a file's start tells its kind

// By content, never by name.
FileKind kind_of(std::string_view head);
FileKind kind_of_file(const std::filesystem::path& path);

// What a file is that is not `wanted` ("an HDF5 file"), and what to do about it; it continues the
// sentence "FILE is ...".
std::string what_it_is(std::string_view head, std::string_view wanted);
[[noreturn]] void reject_as_not(const std::filesystem::path& path, std::string_view wanted);

// Refuses a file that is not text, or is UTF-16. Its bytes stay as they are, since paths in it
// must.
std::string read_text_file(const std::filesystem::path& path, Index most_bytes);

}  // namespace lockstep::io
