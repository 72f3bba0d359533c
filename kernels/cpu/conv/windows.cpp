#include "kernels/cpu/conv/windows.h"

#include "kernels/cpu/conv/tiling.h"

namespace lockstep::cpu {
namespace {

Index reach(const Slide& slide, Index outputs) { return (outputs - 1) * slide.stride + slide.size; }

}  // namespace

Windows::Windows(Tensor images, const Window& window, Index output_rows, Index output_columns,
                 bool spread)
    : images_(std::move(images)),
      window_(window),
      output_rows_(output_rows),
      output_columns_(output_columns),
      height_(reach(window.rows, output_rows)),
      width_(reach(window.columns, output_columns)) {
  const Shape& shape = images_.shape();
  const Index channels = shape[3];
  pixel_pitch_ = spread && channels % (8 * kLine) == 0 ? odd_lines(channels) : channels;
  copies_ = pixel_pitch_ != channels || window.rows.pad_before != 0 ||
            window.columns.pad_before != 0 || height_ > shape[1] || width_ > shape[2];
  if (!copies_) {
    height_ = shape[1];
    width_ = shape[2];
  }
  for (Index row = 0; row < window.rows.size; ++row) {
    for (Index column = 0; column < window.columns.size; ++column) {
      for (Index c = 0; c < channels; ++c)
        offsets_.push_back((row * width_ + column) * pixel_pitch_ + c);
    }
  }
}

Index Windows::first_padded_row(Index line) const {
  return line / output_rows_ * height_ + line % output_rows_ * window_.rows.stride;
}

Index Windows::scratch_for(Index lines) const {
  if (!copies_) return 0;
  const Index samples = ceil_div(lines - 1, output_rows_) + 1;
  return (lines * window_.rows.stride + samples * window_.rows.size) * width_ * pixel_pitch_;
}

void Windows::copy_row(Index padded_row, float* to) const {
  const Shape& shape = images_.shape();
  const Index row = padded_row % height_ - window_.rows.pad_before;
  const Index padding = window_.columns.pad_before;
  const Index first = std::clamp<Index>(padding, 0, width_);
  const Index end =
      row < 0 || row >= shape[1] ? first : std::clamp(shape[2] + padding, first, width_);
  std::fill(to, to + first * pixel_pitch_, 0.0F);
  std::fill(to + end * pixel_pitch_, to + width_ * pixel_pitch_, 0.0F);
  if (end == first) return;
  const Index pixel = (padded_row / height_ * shape[1] + row) * shape[2] + first - padding;
  const Index pieces = pixel_pitch_ == shape[3] ? 1 : end - first;
  copy_matrix({pieces, (end - first) / pieces * shape[3], images_.data<float>() + pixel * shape[3],
               shape[3], to + first * pixel_pitch_, pixel_pitch_});
}

const float* Windows::open(Range lines, float* scratch, Index* starts) const {
  const Index top = first_padded_row(lines.first);
  const Index row_pitch = width_ * pixel_pitch_;
  const Index step = window_.columns.stride * pixel_pitch_;
  const Index windows = output_columns_;
  Index copied = top;
  for (Index line = lines.first; line < lines.end(); ++line) {
    const Index row = first_padded_row(line);
    for (Index i = 0; i < windows; ++i) *starts++ = (row - top) * row_pitch + i * step;
    if (!copies_) continue;
    for (copied = std::max(copied, row); copied < row + window_.rows.size; ++copied) {
      copy_row(copied, scratch + (copied - top) * row_pitch);
    }
  }
  return copies_ ? scratch : images_.data<float>() + top * row_pitch;
}

Ahead Windows::source_of(Range lines) const {
  if (lines.count <= 0 || window_.rows.size < window_.rows.stride) return {};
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
