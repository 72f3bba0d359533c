#pragma once

#include <memory>

#include "kernels/api/ops/window.h"
#include "kernels/cpu/row_ops.h"

namespace lockstep::cpu {

// A convolution's x or y, with the row ops of its Chain, if it has any on that side. A kernel must
// ask for the pixels of a source before it reads them. It may report those of its target once they
// are final, each value at most once.
class Pixels : public Tensor {
 public:
  Pixels() = default;
  Pixels(Tensor tensor, std::shared_ptr<RowOps> ops = {})
      : Tensor(std::move(tensor)), ops_(std::move(ops)) {}

  // The same rows, in other lines.
  Pixels rearranged(const Shape& shape) const { return {reshaped(shape), ops_}; }
  bool has_row_ops() const { return ops_ != nullptr; }

  void need(Range pixels) const {
    if (ops_) ops_->need(pixels);
  }
  // With all threads, so not from within Team::run.
  void need_all() const {
    if (ops_) ops_->run_the_rest();
  }
  void note_finished(Range pixels, Index channels) const {
    if (ops_) ops_->note_finished(pixels, channels);
  }

  Ahead ahead(Range pixels) const {
    if (pixels.count <= 0) return {};
    if (ops_) return ops_->ahead(pixels);
    const Index channels = shape().channels();
    return {data<float>() + pixels.first * channels, pixels.count * channels};
  }

 private:
  std::shared_ptr<RowOps> ops_;
};

// Which pixels lie under lines of windows or tiles. Lines are numbered through all samples and
// slices, and a result is the one run of pixels that holds all of theirs.
class Reach {
 public:
  Reach(const Shape& images, const Slide& rows, const Slide& slices, Index lines_in_slice,
        Index slices_in_sample);

  Range under(Range lines) const;
  // Without those that the line before them has reached.
  Range newly_under(Range lines) const;

 private:
  Range under_line(Index line) const;

  Index depth_, height_, width_;
  Slide rows_, slices_;
  Index lines_in_slice_, slices_in_sample_;
};

}  // namespace lockstep::cpu
