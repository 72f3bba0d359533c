#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "kernels/base/portable.h"

namespace lockstep::io {

// The number that each of `names` has among `known`, or -1.
std::vector<std::int32_t> numbers_among(const std::vector<std::string>& known,
                                        const std::vector<std::string>& names);

// The same, but "Cat" also finds "cat", and "07" finds "7", where only one class fits.
std::vector<std::int32_t> matching_classes(const std::vector<std::string>& known,
                                           const std::vector<std::string>& names);

// "0", "1", ...: what the outputs of a network without class names are called.
std::vector<std::string> numerals(Index first, Index count);

// One on each line, for a network with so many outputs, or if that is 0, any number.
std::vector<std::string> read_class_names(const std::filesystem::path& file, Index outputs);

}  // namespace lockstep::io
