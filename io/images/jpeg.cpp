#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

// These need <cstdio>, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "io/images/formats.h"
#include "io/limits.h"

namespace lockstep::io {
namespace {

[[noreturn]] void throw_message(j_common_ptr state) {
  char text[JMSG_LENGTH_MAX];
  state->err->format_message(state, text);
  reject_as_damaged("JPEG", text);
}

// The library fills what it cannot decode with grey, and only warns. Other warnings, such as for
// spare bytes or a missing end mark, leave the pixels whole and are common in ImageNet.
void throw_if_pixels_are_lost(j_common_ptr state, int level) {
  const int code = state->err->msg_code;
  const auto* decoder = reinterpret_cast<j_decompress_ptr>(state);
  const bool lacks_scans =
      code == JWRN_JPEG_EOF && (decoder->progressive_mode != 0 || decoder->arith_code != 0 ||
                                decoder->comps_in_scan < decoder->num_components);
  if (level < 0 && (lacks_scans || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                    code == JWRN_MUST_RESYNC)) {
    throw_message(state);
  }
}

void limit_scans(j_common_ptr state) {
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number > kMaxJpegScans) {
    throw BadImage(fmt::format("a JPEG of over {} scans; save it again", kMaxJpegScans));
  }
}

template <class Struct>
struct Codec : Struct {
  jpeg_error_mgr errors{};

  Codec() : Struct{} {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = throw_message;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<Struct*>(this))); }
};

struct JpegDecoder : Codec<jpeg_decompress_struct> {
  jpeg_progress_mgr monitor{.progress_monitor = limit_scans};

  explicit JpegDecoder(Bytes file, bool keeps_exif = false) {
    errors.emit_message = throw_if_pixels_are_lost;
    jpeg_create_decompress(this);
    progress = &monitor;
    jpeg_mem_src(this, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    if (keeps_exif) jpeg_save_markers(this, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(this, TRUE);
  }

  Index channels() const { return num_components == 1 ? 1 : 3; }
};

// The inks are stored inverted, as Adobe's programs write them and every reader expects.
void copy_cmyk_as_rgb(const std::uint8_t* cmyk, Index pixels, std::uint8_t* rgb) {
  for (Index i = 0; i < pixels; ++i, cmyk += 4) {
    for (int c = 0; c < 3; ++c) *rgb++ = static_cast<std::uint8_t>((cmyk[c] * cmyk[3] + 127) / 255);
  }
}

}  // namespace

ImageHeader read_jpeg_header(Bytes file) {
  const JpegDecoder decoder(file, true);
  ImageHeader header{decoder.image_height, decoder.image_width, decoder.channels()};
  for (const auto* marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    if (marker->data_length < 4 || std::memcmp(marker->data, "Exif", 4) != 0) continue;
    header.orientation =
        orientation_in(std::as_bytes(std::span(marker->data, marker->data_length)));
    break;
  }
  return header;
}

Image decode_jpeg(Bytes file, const Box& box, Index shrink) {
  JpegDecoder decoder(file);
  const bool is_cmyk = decoder.num_components == 4;
  decoder.out_color_space = is_cmyk ? JCS_CMYK : decoder.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
  decoder.scale_num = 1;
  decoder.scale_denom = shrink;
  jpeg_start_decompress(&decoder);

  Image image(box.height, box.width, decoder.channels());
  const Index top = std::max<Index>(box.top, 0);
  const Index left = std::max<Index>(box.left, 0);
  const Index bottom = std::min<Index>(box.top + box.height, decoder.output_height);
  const Index right = std::min<Index>(box.left + box.width, decoder.output_width);
  if (top >= bottom || left >= right) return image;

  // Colour is blended from neighbours, so a margin keeps the box's edges as in the whole image.
  constexpr Index kMargin = 2;
  JDIMENSION first = std::max<Index>(left - kMargin, 0);
  JDIMENSION columns = std::min<Index>(right + kMargin, decoder.output_width) - first;
  if (columns < 8 * kMargin) {  // the library blends very narrow strips in another way
    first = 0;
    columns = decoder.output_width;
  }
  jpeg_crop_scanline(&decoder, &first, &columns);
  if (top > 0) jpeg_skip_scanlines(&decoder, top);

  std::vector<std::uint8_t> row(std::size_t{columns} * decoder.output_components);
  const std::uint8_t* wanted = &row[(left - first) * decoder.output_components];
  for (Index y = top; y < bottom; ++y) {
    JSAMPROW rows[] = {row.data()};
    jpeg_read_scanlines(&decoder, rows, 1);
    std::uint8_t* out = image.at(y - box.top, left - box.left);
    if (is_cmyk) {
      copy_cmyk_as_rgb(wanted, right - left, out);
    } else {
      std::memcpy(out, wanted, (right - left) * image.channels);
    }
  }
  return image;
}

std::string encode_jpeg(const Image& image, int quality) {
  Codec<jpeg_compress_struct> encoder;
  jpeg_create_compress(&encoder);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_height = image.height;
  encoder.image_width = image.width;
  encoder.input_components = static_cast<int>(image.channels);
  encoder.in_color_space = image.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, quality, TRUE);
  jpeg_start_compress(&encoder, TRUE);
  for (Index y = 0; y < image.height; ++y) {
    JSAMPROW rows[] = {const_cast<JSAMPROW>(image.at(y))};
    jpeg_write_scanlines(&encoder, rows, 1);
  }
  jpeg_finish_compress(&encoder);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

}  // namespace lockstep::io
