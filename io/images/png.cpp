#include <png.h>

#include <cstring>

#include "io/images/codec.h"

namespace lockstep::io {
namespace {

[[noreturn]] void throw_png_message(png_structp, png_const_charp text) {
  throw BadImage(fmt::format("a damaged PNG ({}); replace or remove it", text));
}

struct PngDecoder {
  Bytes unread;
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_message, [](auto, auto) {});
  png_infop info = png_create_info_struct(png);

  explicit PngDecoder(Bytes file) : unread(file) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  ImageHeader start() {
    png_set_read_fn(png, &unread, [](png_structp reader, png_bytep bytes, std::size_t count) {
      Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(reader));
      if (count > rest.size()) png_error(reader, "it is cut short");
      std::memcpy(bytes, rest.data(), count);
      rest = rest.subspan(count);
    });
    // Skips text and profiles, which may inflate to any size.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png, info);
    const bool has_colour = (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0;
    return {png_get_image_height(png, info), png_get_image_width(png, info), has_colour ? 3 : 1};
  }
};

}  // namespace

ImageHeader read_png_header(Bytes file) { return PngDecoder(file).start(); }

Image decode_png(Bytes file) {
  PngDecoder decoder(file);
  const ImageHeader header = decoder.start();
  png_set_expand(decoder.png);
  png_set_scale_16(decoder.png);
  png_set_strip_alpha(decoder.png);
  const int passes = png_set_interlace_handling(decoder.png);
  png_read_update_info(decoder.png, decoder.info);
  Image image(header.height, header.width, header.channels);
  for (int pass = 0; pass < passes; ++pass) {
    for (Index y = 0; y < image.height; ++y) png_read_row(decoder.png, image.at(y), nullptr);
  }
  return image;
}

std::string encode_png(const Image& image) {
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width),
                   .height = static_cast<png_uint_32>(image.height),
                   .format = image.channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&header, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) ==
      0) {
    fail("cannot encode a PNG: {}", header.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace lockstep::io
