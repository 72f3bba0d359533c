#pragma once

#include <cstdint>
#include <vector>

#include "kernels/base/portable.h"

namespace lockstep::io {

// Images up to this area are cheaper to keep as pixels than to decode again and again.
inline constexpr Index kSmallImagePixels = 128 * 128;

struct Image {
  Index height = 0;
  Index width = 0;
  Index channels = 0;
  std::vector<std::uint8_t> pixels;  // H x W x C

  Image() = default;
  Image(Index rows, Index columns, Index depth)
      : height(rows), width(columns), channels(depth), pixels(rows * columns * depth) {}

  std::uint8_t* at(Index y, Index x = 0) { return &pixels[(y * width + x) * channels]; }
  const std::uint8_t* at(Index y, Index x = 0) const { return &pixels[(y * width + x) * channels]; }
  bool operator==(const Image&) const = default;
};

struct Box {
  Index top = 0;
  Index left = 0;
  Index height = 0;
  Index width = 0;
};

// Where the pixels of a resized image lie along one axis of the source: `count` cells of `step`
// source pixels each, from `start`.
struct Sampling {
  Index count = 0;
  double start = 0;
  double step = 1;
};

// Bilinear and anti-aliased, as Pillow's is.
Image resample(const Image& image, const Sampling& down, const Sampling& across);
Image resize(const Image& image, Index height, Index width);

// Where the box leaves the image, pixels are zero.
Image crop(const Image& image, const Box& box);

// Between grey (1) and colour (3).
Image with_channels(Image image, Index channels);

}  // namespace lockstep::io
