#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace lockstep::io {

enum class FileKind { hdf5, jpeg, png, other };

// By content, never by name.
FileKind kind_of(std::string_view head);
FileKind kind_of_file(const std::filesystem::path& path);

// What a file is that is not `wanted` ("an HDF5 file"), and what to do about it; it continues the
// sentence "FILE is ...".
std::string what_it_is(std::string_view head, std::string_view wanted);
[[noreturn]] void reject_as_not(const std::filesystem::path& path, std::string_view wanted);

}  // namespace lockstep::io
