// Of an animation, the first frame.
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "io/images/formats.h"

namespace lockstep::io {
namespace {

WebPData webp_data(Bytes file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

}  // namespace

ImageHeader read_webp_header(Bytes file) {
  const WebPData data = webp_data(file);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data),
                                                                    WebPDemuxDelete);
  if (!chunks) reject_as_damaged("WebP", "its chunks are not whole");
  ImageHeader header{WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT),
                     WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH), 3};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.orientation =
        orientation_in(std::as_bytes(std::span(exif.chunk.bytes, exif.chunk.size)));
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

Raster decode_webp(Bytes file) {
  const WebPData data = webp_data(file);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)
    reject_as_damaged("WebP", "its pixels cannot be decoded");
  Image image(canvas.canvas_height, canvas.canvas_width, 4);
  std::copy_n(rgba, image.pixels.size(), image.pixels.begin());
  return {std::move(image), Alpha::straight};
}

}  // namespace lockstep::io
