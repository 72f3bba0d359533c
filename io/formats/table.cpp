#include "io/formats/table.h"

#include "io/text.h"

namespace lockstep::io {

std::vector<std::string> cells_of(std::string_view line, char separator) {
  const bool by_blanks = separator == ' ';
  std::vector<std::string> cells(1);
  bool is_quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    std::string& cell = cells.back();
    if (letter == '"' && is_quoted && line.substr(at + 1).starts_with('"')) {
      cell += line[++at];
    } else if (letter == '"' && (is_quoted || trimmed(cell).empty())) {
      is_quoted = !is_quoted;
    } else if (is_quoted || (letter != separator && (!by_blanks || letter != '\t'))) {
      cell += letter;
    } else if (!by_blanks || !trimmed(cell).empty()) {
      cells.emplace_back();
    }
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

}  // namespace lockstep::io
