#pragma once

#include <string>
#include <vector>

namespace lockstep {

// "0-2,5" for rising `numbers`. Runs beyond the first `most` become ",...".
inline std::string runs_text(const std::vector<int>& numbers, std::size_t most = -1) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    if (most-- == 0) return text + ",...";
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += (first == 0 ? "" : ",") + std::to_string(numbers[first]);
    if (last > first) text += '-' + std::to_string(numbers[last]);
  }
  return text;
}

}  // namespace lockstep
