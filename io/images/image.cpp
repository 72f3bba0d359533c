#include "io/images/image.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/base/image_view.h"

namespace lockstep::io {
namespace {

// A triangle, which widens when shrinking.
struct Taps {
  Index first = 0;
  std::vector<float> weights;

  Taps(const Sampling& sampling, Index output, Index inputs) {
    const double reach = std::max(sampling.step, 1.0);
    const double centre =
        sampling.start + (static_cast<double>(output) + 0.5) * sampling.step - 0.5;
    first = std::clamp<Index>(static_cast<Index>(std::floor(centre - reach)) + 1, 0, inputs - 1);
    const auto end =
        std::clamp<Index>(static_cast<Index>(std::ceil(centre + reach)), first + 1, inputs);
    weights.reserve(end - first);
    float total = 0;
    for (Index input = first; input < end; ++input) {
      const double distance = std::abs(static_cast<double>(input) - centre) / reach;
      total += weights.emplace_back(std::max(1 - distance, 1e-9));
    }
    for (float& weight : weights) weight /= total;
  }

  Index end() const { return first + std::ssize(weights); }
};

}  // namespace

Image resample(const Image& image, const Sampling& down, const Sampling& across) {
  const Index channels = image.channels;
  std::vector<Taps> columns;
  columns.reserve(across.count);
  for (Index x = 0; x < across.count; ++x) columns.emplace_back(across, x, image.width);
  const Index left = columns.front().first;
  const Index values = (columns.back().end() - left) * channels;

  // Rows are blended first: that pass touches every source pixel, and it vectorises.
  Image result(down.count, across.count, channels);
  std::vector<float> blended(values);
  for (Index y = 0; y < down.count; ++y) {
    const Taps rows(down, y, image.height);
    std::fill(blended.begin(), blended.end(), 0.0F);
    for (Index row = rows.first; row < rows.end(); ++row) {
      const float weight = rows.weights[row - rows.first];
      const std::uint8_t* source = image.at(row, left);
      float* sums = blended.data();
      for (Index i = 0; i < values; ++i) sums[i] += weight * static_cast<float>(source[i]);
    }
    std::uint8_t* out = result.at(y);
    for (const Taps& taps : columns) {
      for (Index c = 0; c < channels; ++c) {
        const float* source = &blended[(taps.first - left) * channels + c];
        float sum = 0.5F;
        for (Index i = 0; i < std::ssize(taps.weights); ++i) {
          sum += taps.weights[i] * source[i * channels];
        }
        *out++ = static_cast<std::uint8_t>(std::min(sum, 255.0F));
      }
    }
  }
  return result;
}

Image resize(const Image& image, Index height, Index width) {
  const auto whole = [](Index outputs, Index inputs) {
    return Sampling{outputs, 0, static_cast<double>(inputs) / static_cast<double>(outputs)};
  };
  return resample(image, whole(height, image.height), whole(width, image.width));
}

Image crop(const Image& image, const Box& box) {
  Image result(box.height, box.width, image.channels);
  const Index left = std::max<Index>(box.left, 0);
  const Index columns = std::min(box.left + box.width, image.width) - left;
  const Index bottom = std::min(box.top + box.height, image.height);
  for (Index y = std::max<Index>(box.top, 0); y < bottom && columns > 0; ++y) {
    std::memcpy(result.at(y - box.top, left - box.left), image.at(y, left),
                columns * image.channels);
  }
  return result;
}

Image with_channels(Image image, Index channels) {
  if (image.channels == channels) return image;
  Image result(image.height, image.width, channels);
  for (Index i = 0; i < image.height * image.width; ++i) {
    const std::uint8_t* in = &image.pixels[i * image.channels];
    if (channels == 1) {
      result.pixels[i] = static_cast<std::uint8_t>(std::lrint(grey_of(in[0], in[1], in[2])));
    } else {
      std::fill_n(&result.pixels[i * channels], channels, *in);
    }
  }
  return result;
}

}  // namespace lockstep::io
