#pragma once

#include <span>
#include <string>

#include "io/images/image.h"

namespace lockstep::io {

// Lines of text that show the image: coloured blocks for a terminal, or else plain characters.
// The lines of `caption` stand to its right.
std::string draw_as_text(const Image& image, bool in_colour,
                         std::span<const std::string> caption = {});

// Whether standard output is a terminal.
bool output_takes_colour();

}  // namespace lockstep::io
