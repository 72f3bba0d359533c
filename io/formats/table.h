#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::io {

// What may stand between the cells of a table of text. A space stands for any run of blanks.
inline constexpr std::string_view kSeparators = "\t,;| ";

// One line's cells, trimmed. In a cell that starts with a quote, a doubled quote stands for itself.
std::vector<std::string> cells_of(std::string_view line, char separator);

}  // namespace lockstep::io
