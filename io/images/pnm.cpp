// PBM, PGM, PPM and PAM. Values are scaled so that the file's maximum is white.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "io/images/formats.h"

// Last, for its macros.
#include <netpbm/pam.h>

namespace lockstep::io {
namespace {

class PnmDecoder {
 public:
  explicit PnmDecoder(Bytes file)
      : stream_(fmemopen(const_cast<std::byte*>(file.data()), file.size(), "rb"), std::fclose) {
    [[maybe_unused]] static const bool throws =
        (pm_setusererrormsgfn([](const char* text) { reject_as_damaged("PNM", text); }), true);
    if (!stream_) fail("there is no memory to decode an image");
    pnm_readpaminit(stream_.get(), &pam_, PAM_STRUCT_SIZE(tuple_type));
  }

  ImageHeader header() const {
    return {pam_.height, pam_.width, pam_.depth - (alpha() == Alpha::none ? 0 : 1),
            pam_.maxval > 255 ? Depth::sixteen_bits : Depth::bytes};
  }

  Raster decode() const {
    if (header().depth == Depth::bytes) return {values<std::uint8_t>(255), alpha()};
    return {values<float>(65535), alpha()};
  }

 private:
  Alpha alpha() const {
    return std::string_view(pam_.tuple_type).ends_with("_ALPHA") ? Alpha::straight : Alpha::none;
  }

  template <class Pixel>
  ImageOf<Pixel> values(sample white) const {
    ImageOf<Pixel> image(pam_.height, pam_.width, pam_.depth);
    const std::unique_ptr<tuple, void (*)(void*)> row(pnm_allocpamrow(&pam_), std::free);
    for (Index y = 0; y < image.height; ++y) {
      pnm_readpamrow(&pam_, row.get());
      for (Index x = 0; x < image.width; ++x) {
        for (Index c = 0; c < image.channels; ++c) {
          const sample scaled = (row.get()[x][c] * white + pam_.maxval / 2) / pam_.maxval;
          image.at(y, x)[c] = static_cast<Pixel>(scaled);
        }
      }
    }
    return image;
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
  pam pam_{};
};

}  // namespace

ImageHeader read_pnm_header(Bytes file) { return PnmDecoder(file).header(); }

Raster decode_pnm(Bytes file) { return PnmDecoder(file).decode(); }

}  // namespace lockstep::io
