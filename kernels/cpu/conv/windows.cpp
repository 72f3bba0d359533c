// Once the padding is in place, every window has its values at the same distances from its start.
// So a few padded rows and two tables stand for a matrix that would be many times as large.
#include "kernels/cpu/conv/windows.h"

#include "kernels/cpu/conv/tiling.h"

namespace lockstep::cpu {
namespace {

Index reach(const Slide& slide, Index outputs) {
  return (outputs - 1) * slide.stride + slide.extent();
}

// Each slice of a volume is then an image of its own.
bool keeps_slices(const Shape& images, const Slide& slide, Index outputs) {
  return slide.size == 1 && slide.stride == 1 && slide.pad_before == 0 && outputs == images.depth();
}

}  // namespace

Windows::Windows(Pixels images, const Window& window, const Outputs& outputs, Index run)
    : images_(std::move(images)),
      reach_(images_.shape(), window.rows, window.slices, outputs.rows, outputs.slices),
      window_(window),
      output_slices_(outputs.slices),
      output_rows_(outputs.rows),
      output_columns_(outputs.columns),
      run_(std::min(run, images_.shape().channels())),
      lines_apart_(window.rows.dilation > 1 ||
                   !keeps_slices(images_.shape(), window.slices, outputs.slices)),
      height_(reach(window.rows, outputs.rows)),
      width_(reach(window.columns, outputs.columns)) {
  const Shape& shape = images_.shape();
  const Index channels = shape.channels();
  copies_ = lines_apart_ || run_ != channels || window.rows.pad_before != 0 ||
            window.columns.pad_before != 0 || height_ > shape.height() || width_ > shape.width();
  if (!copies_) {
    height_ = shape.height();
    width_ = shape.width();
  }
  row_pitch_ = width_ * round_up(channels, run_);
  if (run_ != channels) row_pitch_ = odd_lines(row_pitch_);
  for (int row = 0; row < window.slices.size * window.rows.size; ++row) {
    for (Index tap = 0; tap < window.columns.size; ++tap) {
      const Index column = tap * window.columns.dilation;
      for (Index c = 0; c < channels; ++c)
        offsets_.push_back(row * row_pitch_ + (c / run_ * width_ + column) * run_ + c % run_);
    }
  }
}

Index Windows::first_padded_row(Index line) const {
  return line / output_rows_ * height_ + line % output_rows_ * window_.rows.stride;
}

Index Windows::scratch_for(Index lines) const {
  if (!copies_) return 0;
  if (lines_apart_) return lines * window_.slices.size * window_.rows.size * row_pitch_;
  const Index samples = ceil_div(lines - 1, output_rows_) + 1;
  return (lines * window_.rows.stride + samples * window_.rows.size) * row_pitch_;
}

void Windows::copy_row(Index plane, Index padded_row, float* to) const {
  const Shape& shape = images_.shape();
  const Index channels = shape.channels();
  const Index row = padded_row - window_.rows.pad_before;
  const Index padding = window_.columns.pad_before;
  const Index first = std::clamp<Index>(padding, 0, width_);
  const bool is_padding = plane < 0 || row < 0 || row >= shape.height();
  const Index end = is_padding ? first : std::clamp(shape.width() + padding, first, width_);
  const Index pixel = (plane * shape.height() + row) * shape.width() + first - padding;
  for (Index channel = 0; channel < channels; channel += run_, to += width_ * run_) {
    std::fill(to, to + first * run_, 0.0F);
    std::fill(to + end * run_, to + width_ * run_, 0.0F);
    if (end == first) continue;
    const float* from = images_.data<float>() + pixel * channels + channel;
    if (run_ == channels) return copy_matrix({1, (end - first) * run_, from, 0, to + first * run_});
    copy_matrix(
        {end - first, std::min(run_, channels - channel), from, channels, to + first * run_, run_});
  }
}

// Each line gets the rows under its taps, and none of those that lie between them.
void Windows::open_apart(Range lines, float* scratch, Index* starts) const {
  const Slide &slices = window_.slices, &rows = window_.rows;
  const Index depth = images_.shape().depth();
  Index at = 0;
  for (Index line = lines.first; line < lines.end(); ++line) {
    for (Index i = 0; i < output_columns_; ++i) *starts++ = at + i * window_.columns.stride * run_;
    const Index sample = line / output_rows_ / output_slices_;
    const Index front = line / output_rows_ % output_slices_ * slices.stride - slices.pad_before;
    const Index top = line % output_rows_ * rows.stride;
    for (Index t = 0; t < slices.size; ++t) {
      const Index slice = front + t * slices.dilation;
      const Index plane = slice < 0 || slice >= depth ? -1 : sample * depth + slice;
      for (Index r = 0; r < rows.size; ++r, at += row_pitch_)
        copy_row(plane, top + r * rows.dilation, scratch + at);
    }
  }
}

const float* Windows::open(Range lines, float* scratch, Index* starts) const {
  if (images_.has_row_ops()) images_.need(reach_.under(lines));
  if (lines_apart_) {
    open_apart(lines, scratch, starts);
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
      copy_row(copied / height_, copied % height_, scratch + (copied - top) * row_pitch_);
    }
  }
  return copies_ ? scratch : images_.data<float>() + top * row_pitch_;
}

Ahead Windows::source_of(Range lines) const {
  const bool skips_rows = window_.rows.size < window_.rows.stride;
  return skips_rows && !images_.has_row_ops() ? Ahead() : images_.ahead(reach_.newly_under(lines));
}

}  // namespace lockstep::cpu
