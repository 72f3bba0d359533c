#pragma once

#include <string>

#include "kernels/base/portable.h"

namespace lockstep {

std::string clock_text(double seconds);                     // "1:02:03"
std::string bytes_text(Index bytes);                        // "1.5 MiB"
std::string counted(Index count, const std::string& noun);  // "1 rank", "2 ranks"
std::string count_text(Index count);                        // "1,234,567"

Index bytes_in(double mebibytes);

}  // namespace lockstep
