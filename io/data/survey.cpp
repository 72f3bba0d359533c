#include "io/data/survey.h"

#include <algorithm>
#include <cmath>

#include "io/images/codec.h"
#include "kernels/base/range.h"

namespace lockstep::io {
namespace {

template <class Pixel, class Sum>
Moments moments_of(std::span<const std::byte> bytes, Index channels) {
  const auto* pixels = reinterpret_cast<const Pixel*>(bytes.data());
  const Index area = std::ssize(bytes) / Index{sizeof(Pixel)} / channels;
  Moments moments{.images = 1};
  for (Index c = 0; c < channels; ++c) {
    Sum sum = 0;
    Sum square = 0;
    for (Index i = 0; i < area; ++i) {
      const Sum value = pixels[i * channels + c];
      sum += value;
      square += value * value;
    }
    moments.sums.push_back(static_cast<double>(sum) / static_cast<double>(area));
    moments.squares.push_back(static_cast<double>(square) / static_cast<double>(area));
  }
  return moments;
}

}  // namespace

void Moments::add(std::span<const std::byte> pixels, DType type, Index channels) {
  add(type == DType::u8 ? moments_of<std::uint8_t, Index>(pixels, channels)
                        : moments_of<float, double>(pixels, channels));
}

void Moments::add(const Image& image) {
  add(std::as_bytes(std::span(image.pixels)), DType::u8, image.channels);
}

void Moments::add(const Moments& other) {
  images += other.images;
  sums.resize(std::max(sums.size(), other.sums.size()));
  squares.resize(sums.size());
  for (std::size_t c = 0; c < other.sums.size(); ++c) {
    sums[c] += other.sums[c];
    squares[c] += other.squares.at(c);
  }
}

std::vector<double> Moments::mean() const {
  std::vector<double> result = sums;
  for (double& value : result) value /= static_cast<double>(images);
  return result;
}

std::vector<double> Moments::deviation() const {
  std::vector<double> result = mean();
  for (std::size_t c = 0; c < result.size(); ++c) {
    const double variance = squares[c] / static_cast<double>(images) - result[c] * result[c];
    result[c] = std::sqrt(std::max(variance, 0.0));
  }
  return result;
}

Image decode_sample(const Split& split, Index sample, std::vector<std::byte>& file) {
  split.read_encoded(sample, file);
  try {
    return decode(file, split.info().channels);
  } catch (const BadImage& error) {
    reject("{} is {}", split.place(sample), error.what());
  }
}

Survey survey(const Split& split, Index most_images) {
  const SplitInfo& info = split.info();
  Survey result{.class_counts = std::vector<Index>(info.classes),
                .least_height = info.encoded ? INT64_MAX : info.height,
                .most_height = info.height,
                .least_width = info.encoded ? INT64_MAX : info.width,
                .most_width = info.width};
  for (Index sample = 0; sample < info.size && info.labelled; ++sample) {
    ++result.class_counts.at(split.label(sample));
  }
  const Index images = std::min(info.size, most_images);
  std::vector<std::byte> bytes(info.encoded ? 0 : info.image_bytes());
  for (Index i = 0; i < images; ++i) {
    const Index sample = even_share(info.size, images, i).first;
    if (!info.encoded) {
      split.read_pixels(sample, bytes);
      result.moments.add(bytes, info.pixel_type, info.channels);
      continue;
    }
    const Image image = decode_sample(split, sample, bytes);
    result.moments.add(image);
    result.least_height = std::min(result.least_height, image.height);
    result.most_height = std::max(result.most_height, image.height);
    result.least_width = std::min(result.least_width, image.width);
    result.most_width = std::max(result.most_width, image.width);
  }
  return result;
}

}  // namespace lockstep::io
