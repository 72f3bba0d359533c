#include "io/images/codec.h"

#include "io/files/file_kind.h"
#include "io/limits.h"

namespace lockstep::io {

ImageHeader read_header(Bytes file) {
  const std::string_view head(reinterpret_cast<const char*>(file.data()), file.size());
  const FileKind kind = kind_of(head);
  if (kind != FileKind::jpeg && kind != FileKind::png) {
    throw BadImage(what_it_is(head, "a JPEG or PNG image"));
  }
  const ImageHeader header =
      kind == FileKind::jpeg ? read_jpeg_header(file) : read_png_header(file);
  if (header.height * header.width > kMaxImagePixels) {
    throw BadImage(fmt::format("too large: {}x{} pixels, where the limit is {}; shrink it",
                               header.width, header.height, kMaxImagePixels));
  }
  return header;
}

Image decode(Bytes file, Index channels) {
  const ImageHeader header = read_header(file);
  return decode(file, channels, {0, 0, header.height, header.width}, 1);
}

Image decode(Bytes file, Index channels, const Box& box, Index shrink) {
  constexpr Index kMostPixelsInByte = 8 * 1032;  // one bit each, at deflate's best ratio
  const ImageHeader header = read_header(file);
  if (header.height * header.width > kMostPixelsInByte * std::ssize(file)) {
    throw BadImage(fmt::format("cut short: {} bytes cannot hold {}x{} pixels; copy it again",
                               file.size(), header.width, header.height));
  }
  if (header.is_jpeg) return with_channels(decode_jpeg(file, box, shrink), channels);
  Image image = decode_png(file);
  if (box.top != 0 || box.left != 0 || box.height != image.height || box.width != image.width) {
    image = crop(image, box);
  }
  return with_channels(std::move(image), channels);
}

}  // namespace lockstep::io
