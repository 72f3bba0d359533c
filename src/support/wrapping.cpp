#include "src/support/wrapping.h"

#include <sstream>
#include <utility>

#include "kernels/base/format.h"

namespace lockstep {

std::string wrapped(std::string head, std::size_t indent, const std::string& text) {
  constexpr std::size_t kWidth = 100;
  std::string lines;
  std::string line = std::move(head);
  if (line.size() > indent) lines += std::exchange(line, "") + "\n";
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (line.size() > indent && line.size() + word.size() >= kWidth)
      lines += std::exchange(line, "") + "\n";
    line = fmt::format("{:{}} {}", line, indent, word);
  }
  return lines + line + "\n";
}

}  // namespace lockstep
