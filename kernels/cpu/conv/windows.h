#pragma once

#include <vector>

#include "kernels/api/ops/window.h"
#include "kernels/base/range.h"
#include "kernels/base/tensor.h"
#include "kernels/cpu/conv/matrix.h"
#include "kernels/cpu/conv/pixels.h"

namespace lockstep::cpu {

// The windows of a batch of images as a matrix: one row for each window, in which a value lies at
// the window's start plus its own offset. Windows are handed out in lines, which are the rows of
// outputs of all samples and slices. Where there is padding, a few lines at a time get a padded
// copy.
class Windows {
 public:
  struct Outputs {
    Index slices, rows, columns;
  };

  // The padding before may be negative, and that after follows from the outputs. With a `run` below
  // the channels, each row is copied as [run of channels][pixel][channel], so that going down one
  // channel reads neighbouring cache lines.
  Windows(Pixels images, const Window& window, const Outputs& outputs, Index run);

  Index lines() const { return images_.shape()[0] * output_slices_ * output_rows_; }
  Index per_line() const { return output_columns_; }
  const std::vector<Index>& offsets() const { return offsets_; }  // row by row, channels last

  // The floats of scratch that `open` needs for so many lines.
  Index scratch_for(Index lines) const;
  // Returns an address, and writes each window's start from there.
  const float* open(Range lines, float* scratch, Index* starts) const;
  // What opening the lines will read, beyond what the line before them has.
  Ahead source_of(Range lines) const;

 private:
  Index first_padded_row(Index line) const;
  // `plane` counts the slices of all samples, and is -1 in the padding.
  void copy_row(Index plane, Index padded_row, float* to) const;
  void open_apart(Range lines, float* scratch, Index* starts) const;

  Pixels images_;
  Reach reach_;
  Window window_;
  Index output_slices_, output_rows_, output_columns_;
  Index run_;
  bool lines_apart_;  // each has a copy of its own
  bool copies_;
  Index height_, width_, row_pitch_;  // of the images that the starts refer to
  std::vector<Index> offsets_;
};

}  // namespace lockstep::cpu
