#include <algorithm>
#include <vector>

#include "kernels/api/formulas/blend.h"
#include "kernels/api/formulas/image.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

float total_weight(const ResizeTaps& taps) {
  float total = 0;
  for (int input = taps.first; input < taps.end; ++input) total += taps.weight(input);
  return total;
}

// The stored pixels that each column of an input is made of, and their weights. The view may reach
// beyond the image, where the pixels are zero.
struct ColumnTaps {
  struct Column {
    Range sources;  // from `all.first`
    Index first_weight;
  };
  Range all;
  std::vector<Column> columns;
  std::vector<float> weights;

  ColumnTaps(const ImageView& view, int width) {
    const Index first = std::max(0, -view.left);
    all = {first, std::max<Index>(std::min(view.width, view.image_width - view.left) - first, 0)};
    for (int column = 0; column < width; ++column) {
      const ResizeTaps across(view.flip != 0 ? width - 1 - column : column, width, view.width);
      const float scale = 1 / total_weight(across);
      const Index left = std::max<Index>(across.first, first);
      const Index right = std::min<Index>(across.end, all.end());
      columns.push_back({{left - first, right - left}, std::ssize(weights)});
      for (Index j = left; j < right; ++j) weights.push_back(across.weight(j) * scale);
    }
  }
};

// Makes the rows of a network's input. `Count` is a constant for colour images, so that the loops
// over channels unroll.
template <class Pixel, class Count>
struct RowMaker {
  const Pixel* pixels;
  const float* normalization;
  int height, width, padded_channels;
  Count channels;

  // The shared `view_pixel`, one axis at a time. `line` has room for the view's stored columns.
  void resize(const ImageView& view, const ColumnTaps& taps, int row, float* __restrict line,
              float* __restrict y) const {
    const ResizeTaps down(row, height, view.height);
    const float scale = 1 / total_weight(down);
    const Index values = taps.all.count * channels;
    const Index bottom = std::min(down.end, view.image_height - view.top);
    std::fill_n(line, values, 0.0F);
    for (Index i = std::max(down.first, -view.top); i < bottom; ++i) {
      const Pixel* stored =
          pixels + view.offset +
          ((view.top + i) * view.image_width + view.left + taps.all.first) * channels;
      const float weight = down.weight(i) * scale;
      for (Index at = 0; at < values; ++at) line[at] += weight * stored[at];
    }
    for (const auto& [sources, first_weight] : taps.columns) {
      for (Index j = 0; j < sources.count; ++j) {
        const float weight = taps.weights[first_weight + j];
        for (int c = 0; c < channels; ++c)
          y[c] += weight * line[(sources.first + j) * channels + c];
      }
      y += padded_channels;
    }
  }

  // What `resize` gives when the view has the input's size already.
  void crop(const ImageView& view, int row, float* __restrict y) const {
    const Index source_row = view.top + row;
    if (source_row < 0 || source_row >= view.image_height) return;
    const Pixel* line = pixels + view.offset + source_row * view.image_width * channels;
    for (int column = 0; column < width; ++column, y += padded_channels) {
      const Index source = view.left + (view.flip != 0 ? width - 1 - column : column);
      if (source < 0 || source >= view.image_width) continue;

      for (int c = 0; c < channels; ++c) y[c] = line[source * channels + c];
    }
  }

  void jitter_colours(const ImageView& view, float* y) const {
    for (int column = 0; column < width; ++column, y += padded_channels) {
      const float grey = channels == 3 ? grey_of(y[0], y[1], y[2]) : 0;
      for (int c = 0; c < channels; ++c) {
        y[c] = jitter<Pixel>(y[c], channels == 3 ? grey : y[c], view);
      }
    }
  }

  void normalize(float* __restrict y) const {
    for (int column = 0; column < width; ++column, y += padded_channels) {
      for (int c = 0; c < channels; ++c)
        y[c] = y[c] * normalization[c] + normalization[channels + c];
    }
  }

  // `y` is the sample's first row.
  void make(const ImageView& view, Range rows, float* y) const {
    const bool resizes = view.height != height || view.width != width;
    const ColumnTaps taps(view, resizes ? width : 0);
    std::vector<float> line(resizes ? taps.all.count * channels : 0);
    for (auto row = static_cast<int>(rows.first); row < rows.end(); ++row) {
      float* to = y + Index{row} * width * padded_channels;
      std::fill_n(to, width * padded_channels, 0.0F);
      if (resizes) {
        resize(view, taps, row, line.data(), to);
      } else {
        crop(view, row, to);
      }
      if (view.jitters()) jitter_colours(view, to);
      normalize(to);
    }
  }
};

template <class Pixel, class Count>
void prepare_rows(const PrepareImages& op, Count channels) {
  const Shape& shape = op.y.shape();
  const RowMaker<Pixel, Count> maker{op.pixels.data<Pixel>(),    op.normalization.data<float>(),
                                     static_cast<int>(shape[1]), static_cast<int>(shape[2]),
                                     static_cast<int>(shape[3]), channels};
  const Index row_size = shape[2] * shape[3];
  share_out(shape[0] * shape[1], row_size, [&](Range rows) {
    for (Index sample = rows.first / shape[1]; sample * shape[1] < rows.end(); ++sample) {
      const Index top = std::max<Index>(rows.first - sample * shape[1], 0);
      const Index bottom = std::min(rows.end() - sample * shape[1], shape[1]);
      maker.make(op.views.data<ImageView>()[sample], {top, bottom - top},
                 op.y.data<float>() + sample * shape[1] * row_size);
    }
  });
}

template <class Pixel>
void prepare_images(const PrepareImages& op) {
  const auto channels = static_cast<int>(op.normalization.elements() / 2);
  if (channels == 3) return prepare_rows<Pixel>(op, std::integral_constant<int, 3>());
  prepare_rows<Pixel>(op, channels);
}

}  // namespace

Task plan(const PrepareImages& op) {
  const auto run =
      op.pixels.dtype() == DType::u8 ? prepare_images<std::uint8_t> : prepare_images<float>;
  return {.run = [op, run](std::byte*) { run(op); }};
}

Task plan(const BlendSamples& op) {
  return {.run = [op](std::byte*) {
    const BlendFormula<float> formula(op);
    share_out(formula.size, 2 * formula.channels, [&](Range own) {
      for (Index pixel = own.first; pixel < own.end(); ++pixel) formula(pixel);
    });
  }};
}

}  // namespace lockstep::cpu
