#include <leptonica/allheaders.h>

#include <algorithm>
#include <memory>

#include "io/images/formats.h"
#include "io/text.h"

namespace lockstep::io {
namespace {

thread_local std::string bmp_error;

using Bitmap = std::unique_ptr<PIX, void (*)(PIX*)>;

Bitmap checked_bitmap(PIX* pixels) {
  if (pixels == nullptr) reject_as_damaged("BMP", trimmed(bmp_error));
  return {pixels, [](PIX* owned) { pixDestroy(&owned); }};
}

// The library has no call for the header alone.
Bitmap read_bitmap(Bytes file) {
  [[maybe_unused]] static const bool is_quiet =
      (leptSetStderrHandler([](const char* text) { bmp_error = text; }), true);
  return checked_bitmap(pixReadMemBmp(reinterpret_cast<const l_uint8*>(file.data()), file.size()));
}

ImageHeader header_of_bitmap(PIX* bitmap) {
  l_int32 has_colour = pixGetDepth(bitmap) == 32 ? 1 : 0;
  if (PIXCMAP* palette = pixGetColormap(bitmap)) pixcmapHasColor(palette, &has_colour);
  return {pixGetHeight(bitmap), pixGetWidth(bitmap), has_colour != 0 ? 3 : 1};
}

}  // namespace

ImageHeader read_bmp_header(Bytes file) { return header_of_bitmap(read_bitmap(file).get()); }

Raster decode_bmp(Bytes file) {
  const Bitmap stored = read_bitmap(file);
  const ImageHeader header = header_of_bitmap(stored.get());
  if (pixGetDepth(stored.get()) == 16) reject_as_damaged("BMP", "it has 16 bits for a pixel");
  const Bitmap colours = checked_bitmap(pixConvertTo32(stored.get()));
  const std::span<const l_uint32> packed(pixGetData(colours.get()), header.height * header.width);

  // Many programs write a fourth byte that is always zero, and mean no transparency.
  const bool has_alpha =
      pixGetDepth(stored.get()) == 32 &&
      std::ranges::any_of(packed, [](l_uint32 pixel) { return (pixel & 0xffU) != 0; });
  Image image(header.height, header.width, header.channels + (has_alpha ? 1 : 0));
  std::uint8_t* out = image.pixels.data();
  for (const l_uint32 pixel : packed) {
    for (Index c = 0; c < image.channels; ++c)
      *out++ = static_cast<std::uint8_t>(pixel >> (24 - 8 * c));
  }
  return {std::move(image), has_alpha ? Alpha::straight : Alpha::none};
}

}  // namespace lockstep::io
