#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "io/images/image.h"
#include "kernels/base/error.h"

// JPEG and PNG, told by content. Pixels are taken as stored: EXIF rotation, colour profiles, gamma
// and alpha are ignored, as they are when torchvision reads class folders.
namespace lockstep::io {

using Bytes = std::span<const std::byte>;

// Its message continues the sentence "FILE is ...", since a decoder does not know the name.
class BadImage : public Error {
 public:
  explicit BadImage(const std::string& message) : Error(ExitCode::bad_input, message) {}
};

struct ImageHeader {
  Index height = 0;
  Index width = 0;
  Index channels = 0;  // 1 if it is grey, or else 3
  bool is_jpeg = false;
};

// The start of the file may be enough.
ImageHeader read_header(Bytes file);

// To 1 or 3 channels.
Image decode(Bytes file, Index channels);
// Only `box`, of the image at 1/`shrink` of its size, rounded up. A JPEG may shrink by 2, 4 or 8,
// and saves the work for what is left out. Where the box leaves the image, pixels are zero.
Image decode(Bytes file, Index channels, const Box& box, Index shrink);

std::string encode_jpeg(const Image& image, int quality);
std::string encode_png(const Image& image);

// The two formats. Their libraries report errors through callbacks that must not return; ours
// throw, which is sound because C code on Linux carries unwind tables.
ImageHeader read_jpeg_header(Bytes file);
ImageHeader read_png_header(Bytes file);
Image decode_jpeg(Bytes file, const Box& box, Index shrink);
Image decode_png(Bytes file);

}  // namespace lockstep::io
