#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/samples/split.h"
#include "src/task/top_classes.h"

namespace lockstep {

// Predictions as rows of a table, and for the terminal. Each has `top` guesses, the best first.
class PredictionText {
 public:
  PredictionText(const io::Split& split, std::vector<std::string> class_names, Index top)
      : split_(split), class_names_(std::move(class_names)), top_(top) {}

  std::string csv_header() const;
  std::string csv_row(Index sample, std::span<const Guess> guesses) const;
  std::string beside_picture(Index sample, std::span<const Guess> guesses) const;

 private:
  std::string name_of(Index label) const;

  const io::Split& split_;
  std::vector<std::string> class_names_;
  Index top_;
};

}  // namespace lockstep
