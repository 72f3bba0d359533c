#include "src/task/prediction_text.h"

#include <cmath>

#include "io/images/terminal.h"
#include "io/text.h"
#include "kernels/base/format.h"
#include "src/task/pictures.h"

namespace lockstep {
namespace {

std::string csv_field(const std::string& name) {
  std::string text = io::as_utf8(name);
  // A spreadsheet would take these for formulas, quoted or not.
  if (text.find_first_of("=+-@\t\r") == 0 && !io::is_number(text)) text.insert(0, "'");
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string bar_of(float probability) {
  constexpr int kWidth = 10;
  const long filled = std::isfinite(probability) ? std::lround(probability * kWidth) : 0;
  return fmt::format("{:.<{}}", std::string(filled, '#'), kWidth);
}

}  // namespace

std::string PredictionText::name_of(Index label) const {
  return label < std::ssize(class_names_) ? class_names_[label] : std::to_string(label);
}

std::string PredictionText::csv_header() const {
  std::string header = "index,source,label,predicted,class,probability";
  for (Index place = 2; place <= top_; ++place)
    header += fmt::format(",predicted_{0},class_{0},probability_{0}", place);
  return header + "\n";
}

std::string PredictionText::csv_row(Index sample, std::span<const Guess> guesses) const {
  std::string row = fmt::format("{},{},{}", sample, csv_field(split_.source(sample)),
                                split_.info().labelled ? std::to_string(split_.label(sample)) : "");
  for (const auto& [label, probability] : guesses)
    row += fmt::format(",{},{},{:.6f}", label, csv_field(name_of(label)), probability);
  return row + "\n";
}

std::string PredictionText::beside_picture(Index sample, std::span<const Guess> guesses) const {
  std::vector<std::string> caption{fmt::format("{}: {}", sample, split_.source(sample))};
  if (split_.info().labelled) {
    const std::int32_t label = split_.label(sample);
    caption.push_back(fmt::format("label: {} ({})", name_of(label),
                                  label == guesses[0].label ? "right" : "missed"));
  }
  caption.emplace_back();
  for (const auto& [label, probability] : guesses) {
    caption.push_back(
        fmt::format("{} {:5.1f}%  {}", bar_of(probability), 100 * probability, name_of(label)));
  }
  return "\n" + io::draw_as_text(picture_of(split_, sample), io::output_takes_colour(), caption);
}

}  // namespace lockstep
