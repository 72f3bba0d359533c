#pragma once

#include <string>

namespace lockstep {

// `head`, and then `text` in lines that start beyond column `indent`.
std::string wrapped(std::string head, std::size_t indent, const std::string& text);

}  // namespace lockstep
