#include "kernels/cpu/conv/windows.h"

#include "kernels/cpu/conv/tiling.h"

namespace lockstep::cpu {
namespace {

Index reach(const Slide& slide, Index outputs) {
  return (outputs - 1) * slide.stride + slide.extent();
}

}  // namespace

Windows::Windows(Tensor images, const Window& window, Index output_rows, Index output_columns,
                 Index run)
    : images_(std::move(images)),
      window_(window),
      output_rows_(output_rows),
      output_columns_(output_columns),
      run_(std::min(run, images_.shape()[3])),
      height_(reach(window.rows, output_rows)),
      width_(reach(window.columns, output_columns)) {
  const Shape& shape = images_.shape();
  const Index channels = shape[3];
  copies_ = run_ != channels || window.rows.pad_before != 0 || window.columns.pad_before != 0 ||
            height_ > shape[1] || width_ > shape[2] || window.rows.dilation > 1;
  if (!copies_) {
    height_ = shape[1];
    width_ = shape[2];
  }
  row_pitch_ = width_ * round_up(channels, run_);
  if (run_ != channels) row_pitch_ = odd_lines(row_pitch_);
  for (Index row = 0; row < window.rows.size; ++row) {
    for (Index column = 0; column < window.columns.size; ++column) {
      for (Index c = 0; c < channels; ++c)
        offsets_.push_back(row * row_pitch_ +
                           (c / run_ * width_ + column * window.columns.dilation) * run_ +
                           c % run_);
    }
  }
}

Index Windows::first_padded_row(Index line) const {
  return line / output_rows_ * height_ + line % output_rows_ * window_.rows.stride;
}

Index Windows::scratch_for(Index lines) const {
  if (!copies_) return 0;
  if (window_.rows.dilation > 1) return lines * window_.rows.size * row_pitch_;
  const Index samples = ceil_div(lines - 1, output_rows_) + 1;
  return (lines * window_.rows.stride + samples * window_.rows.size) * row_pitch_;
}

void Windows::copy_row(Index padded_row, float* to) const {
  const Shape& shape = images_.shape();
  const Index row = padded_row % height_ - window_.rows.pad_before;
  const Index padding = window_.columns.pad_before;
  const Index first = std::clamp<Index>(padding, 0, width_);
  const Index end =
      row < 0 || row >= shape[1] ? first : std::clamp(shape[2] + padding, first, width_);
  const Index pixel = (padded_row / height_ * shape[1] + row) * shape[2] + first - padding;
  for (Index channel = 0; channel < shape[3]; channel += run_, to += width_ * run_) {
    std::fill(to, to + first * run_, 0.0F);
    std::fill(to + end * run_, to + width_ * run_, 0.0F);
    if (end == first) continue;
    const float* from = images_.data<float>() + pixel * shape[3] + channel;
    if (run_ == shape[3]) return copy_matrix({1, (end - first) * run_, from, 0, to + first * run_});
    copy_matrix(
        {end - first, std::min(run_, shape[3] - channel), from, shape[3], to + first * run_, run_});
  }
}

// Neighbouring lines share no rows, so each gets those under its taps, and none of those between.
void Windows::open_dilated(Range lines, float* scratch, Index* starts) const {
  const Slide& rows = window_.rows;
  for (Index line = 0; line < lines.count; ++line) {
    const Index start = line * rows.size * row_pitch_;
    for (Index i = 0; i < output_columns_; ++i)
      *starts++ = start + i * window_.columns.stride * run_;
    for (Index tap = 0; tap < rows.size; ++tap) {
      copy_row(first_padded_row(lines.first + line) + tap * rows.dilation,
               scratch + start + tap * row_pitch_);
    }
  }
}

const float* Windows::open(Range lines, float* scratch, Index* starts) const {
  if (window_.rows.dilation > 1) {
    open_dilated(lines, scratch, starts);
    return scratch;
  }
  const Index top = first_padded_row(lines.first);
  const Index step = window_.columns.stride * run_;
  const Index windows = output_columns_;
  Index copied = top;
  for (Index line = lines.first; line < lines.end(); ++line) {
    const Index row = first_padded_row(line);
    for (Index i = 0; i < windows; ++i) *starts++ = (row - top) * row_pitch_ + i * step;
    if (!copies_) continue;
    for (copied = std::max(copied, row); copied < row + window_.rows.size; ++copied) {
      copy_row(copied, scratch + (copied - top) * row_pitch_);
    }
  }
  return copies_ ? scratch : images_.data<float>() + top * row_pitch_;
}

Ahead Windows::source_of(Range lines) const {
  if (lines.count <= 0 || window_.rows.size < window_.rows.stride || window_.rows.dilation > 1)
    return {};
  const Shape& shape = images_.shape();
  const auto row_of = [&](Index line, Index within) {
    const Index row = line % output_rows_ * window_.rows.stride - window_.rows.pad_before + within;
    return line / output_rows_ * shape[1] + std::clamp<Index>(row, 0, shape[1]);
  };
  const Index first = row_of(lines.first, 0);
  const Index row_size = shape[2] * shape[3];
  return {images_.data<float>() + first * row_size,
          (row_of(lines.end() - 1, window_.rows.size) - first) * row_size};
}

}  // namespace lockstep::cpu
