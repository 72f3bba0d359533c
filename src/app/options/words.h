#pragma once

#include <string>
#include <vector>

namespace lockstep {

// Splits options that come as one string, as PBS passes them. Quotes and backslashes work as in a
// shell, but nothing is expanded, and an apostrophe between two letters or digits is text.
std::vector<std::string> split_words(const std::string& text);

}  // namespace lockstep
