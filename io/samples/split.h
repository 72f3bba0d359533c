#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/range.h"
#include "kernels/base/tensor.h"

namespace lockstep::io {

struct SplitInfo {
  std::string name;  // "train", "val", ...
  Index size = 0;
  Index channels = 0;
  Index height = 0;  // height and width are 0 where they vary from image to image
  Index width = 0;
  DType pixel_type = DType::u8;  // or f32
  double float_white = 1;        // of floats that are pictures; 65535 for files of 16 bits
  bool encoded = false;          // samples are image files, which are decoded to the above
  bool is_narrowed = false;      // they are decoded to bytes, though most have more bits
  bool mixes_depths = false, mixes_floats = false;  // with files of integers
  bool conventions = true;                          // see DataOptions
  bool checksummed = false;                         // each sample is verified whenever it is read
  bool labelled = true;                             // where it is not, every label is 0
  Index classes = 0;
  std::vector<std::string> class_names;  // empty where the data names none
  bool names_are_sorted = false;         // the data gives the classes no numbers of its own
  // Per channel, of the stored values (0 to 255 for bytes). Empty unless `pack` measured them.
  std::vector<double> mean;
  std::vector<double> deviation;

  bool varying() const { return height == 0; }
  bool has_floats() const { return pixel_type == DType::f32; }
  double white() const { return has_floats() ? float_white : 255; }
  Index image_bytes() const { return height * width * channels * size_of(pixel_type); }
  std::string class_name(Index label) const;  // its name, or else its number
  std::string shape_text() const;             // "32x32x3 bytes"
};

// Numbered, labelled images. Any number of threads may read at once.
class Split {
 public:
  explicit Split(SplitInfo info) : info_(std::move(info)) {}
  Split(const Split&) = delete;
  Split& operator=(const Split&) = delete;
  virtual ~Split() = default;

  const SplitInfo& info() const { return info_; }

  virtual std::int32_t label(Index sample) const = 0;
  // Where the sample came from: an image file's name, or "FILE:ROW".
  virtual std::string source(Index sample) const = 0;
  // The same for a message, with the whole path.
  virtual std::string place(Index sample) const { return source(sample); }
  // Changes with the data, but not with its path. It may read a part of the data: call it once.
  virtual std::uint64_t fingerprint() const;
  virtual bool fingerprint_covers_all() const;  // if not, see `digest_of`

  // Of a split that is not encoded: H x W x C pixels, `image_bytes()` in all. NaN marks a
  // missing value.
  virtual void read_pixels(Index sample, std::span<std::byte> pixels) const;
  // Of a split that is: the bytes of the image file.
  virtual void read_encoded(Index sample, std::vector<std::byte>& file) const;
  // Whichever of the two the split has.
  void read_stored(Index sample, std::vector<std::byte>& bytes) const;

 private:
  SplitInfo info_;
};

// Covers every byte of these samples. The digests of ranges add up, so ranks can share the work.
std::uint64_t digest_of(const Split& split, Range samples);

// Calls `work` with a value of the split's pixel type.
template <class Work>
decltype(auto) with_pixel_type(const SplitInfo& info, Work work) {
  if (info.has_floats()) return work(float());
  return work(std::uint8_t());
}

}  // namespace lockstep::io
