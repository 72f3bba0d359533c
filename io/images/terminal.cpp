#include "io/images/terminal.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "kernels/base/format.h"

namespace lockstep::io {

std::string draw_as_text(const Image& image, bool in_colour, std::span<const std::string> caption) {
  constexpr Index kMostColumns = 48;
  constexpr std::string_view kShades = " .:-=+*#%@";
  const Index longer = std::max({image.height, image.width, kMostColumns});
  const Index columns = ceil_div(image.width * kMostColumns, longer);
  const Index lines = ceil_div(image.height * kMostColumns, 2 * longer);  // a cell is twice as tall
  const Image shown =
      with_channels(resize(image, in_colour ? 2 * lines : lines, columns), in_colour ? 3 : 1);
  std::string text;
  for (Index line = 0; line < lines; ++line) {
    text += "  ";
    for (Index x = 0; x < columns; ++x) {
      if (!in_colour) {
        text += kShades[*shown.at(line, x) * kShades.size() / 256];
        continue;
      }
      const std::uint8_t* upper = shown.at(2 * line, x);
      const std::uint8_t* lower = shown.at(2 * line + 1, x);
      text += fmt::format("\033[38;2;{};{};{};48;2;{};{};{}m\u2580", upper[0], upper[1], upper[2],
                          lower[0], lower[1], lower[2]);
    }
    if (in_colour) text += "\033[0m";
    text += line < std::ssize(caption) ? "  " + caption[line] + "\n" : "\n";
  }
  for (Index line = lines; line < std::ssize(caption); ++line)
    text += std::string(columns + 4, ' ') + caption[line] + "\n";
  return text;
}

// Under mpirun the output is a terminal even when it ends in a file, but one without a size.
bool output_takes_colour() {
  winsize size{};
  return ioctl(fileno(stdout), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
}

}  // namespace lockstep::io
