#pragma once

#include <string>

#include "io/images/image.h"

namespace lockstep::io {

// Lines of text that show the image: coloured blocks for a terminal, or else plain characters.
std::string draw_as_text(const Image& image, bool in_colour);

}  // namespace lockstep::io
