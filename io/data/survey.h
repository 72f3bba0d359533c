#pragma once

#include "io/data/split.h"
#include "io/images/image.h"

namespace lockstep::io {

// Statistics per channel, in which every image weighs the same, whatever its size.
struct Moments {
  Index images = 0;
  std::vector<double> sums;     // of the images' means
  std::vector<double> squares;  // of their mean squares

  void add(std::span<const std::byte> pixels, DType type, Index channels);
  void add(const Image& image);
  void add(const Moments& other);
  std::vector<double> mean() const;
  std::vector<double> deviation() const;
};

// A sample of an encoded split; `file` receives its bytes. Refuses a bad one by name.
Image decode_sample(const Split& split, Index sample, std::vector<std::byte>& file);

struct Survey {
  std::vector<Index> class_counts;  // of all samples
  Moments moments;                  // of the images that were read
  Index least_height = 0, most_height = 0, least_width = 0, most_width = 0;
};

// Reads every label, and evenly spaced images up to `most_images`. Reading verifies checksums.
Survey survey(const Split& split, Index most_images);

}  // namespace lockstep::io
