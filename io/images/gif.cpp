// Of an animation, the first frame.
#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "io/images/formats.h"

namespace lockstep::io {
namespace {

// Reads up to the first frame's pixels.
class GifDecoder {
 public:
  explicit GifDecoder(Bytes file) : unread_(file) {
    int error = 0;
    gif_.reset(DGifOpen(&unread_, read, &error));
    if (!gif_) reject_with(error);
    for (GifRecordType record;
         check(DGifGetRecordType(gif_.get(), &record)), record != IMAGE_DESC_RECORD_TYPE;) {
      if (record != EXTENSION_RECORD_TYPE) reject_with(D_GIF_ERR_NO_IMAG_DSCR);
      read_extension();
    }
    check(DGifGetImageDesc(gif_.get()));
    const ColorMapObject* map = frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    if (map == nullptr) reject_with(D_GIF_ERR_NO_COLOR_MAP);
    palette_ = {map->Colors, static_cast<std::size_t>(map->ColorCount)};
  }

  ImageHeader header() const {
    const bool is_grey = std::ranges::all_of(palette_, [](const GifColorType& colour) {
      return colour.Red == colour.Green && colour.Red == colour.Blue;
    });
    return {std::max(gif_->SHeight, frame().Top + frame().Height),
            std::max(gif_->SWidth, frame().Left + frame().Width), is_grey ? 1 : 3};
  }

  // What the frame leaves of the canvas stays transparent.
  Raster decode() {
    const ImageHeader size = header();
    Image image(size.height, size.width, size.channels + 1);
    using Pass = std::pair<int, int>;  // the first row, and the step
    const std::vector<Pass> passes = frame().Interlace
                                         ? std::vector<Pass>{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
                                         : std::vector<Pass>{{0, 1}};
    std::vector<GifPixelType> row(frame().Width);
    for (const auto& [first, step] : passes) {
      for (int y = first; y < frame().Height && !row.empty(); y += step) {
        check(DGifGetLine(gif_.get(), row.data(), frame().Width));
        std::uint8_t* out = image.at(frame().Top + y, frame().Left);
        for (const GifPixelType index : row) {
          const GifColorType colour = index < palette_.size() ? palette_[index] : GifColorType();
          const std::uint8_t rgb[] = {colour.Red, colour.Green, colour.Blue};
          out = std::copy_n(rgb, size.channels, out);
          *out++ = index == control_.TransparentColor ? 0 : 255;
        }
      }
    }
    return {std::move(image), Alpha::straight};
  }

 private:
  static int read(GifFileType* gif, GifByteType* target, int count) {
    Bytes& rest = *static_cast<Bytes*>(gif->UserData);
    count = static_cast<int>(std::min<Index>(count, std::ssize(rest)));
    std::memcpy(target, rest.data(), count);
    rest = rest.subspan(count);
    return count;
  }

  [[noreturn]] static void reject_with(int error) {
    const char* text = GifErrorString(error);
    reject_as_damaged("GIF", text != nullptr ? text : "it cannot be decoded");
  }

  void check(int result) const {
    if (result == GIF_ERROR) reject_with(gif_->Error);
  }

  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(DGifGetExtension(gif_.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr)
      DGifExtensionToGCB(block[0], block + 1, &control_);
    while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
  }

  const GifImageDesc& frame() const { return gif_->Image; }

  Bytes unread_;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif_{
      nullptr, [](GifFileType* gif) { DGifCloseFile(gif, nullptr); }};
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
  std::span<const GifColorType> palette_;
};

}  // namespace

ImageHeader read_gif_header(Bytes file) { return GifDecoder(file).header(); }

Raster decode_gif(Bytes file) { return GifDecoder(file).decode(); }

}  // namespace lockstep::io
