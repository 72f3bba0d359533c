#include "io/sources/common_form.h"

#include <algorithm>
#include <map>

namespace lockstep::io {

void find_common_form(SplitInfo& info, const std::function<ImageHeader(Index sample)>& header_of) {
  constexpr Index kEnoughOfBytes = 16;
  std::map<Depth, Index> files;
  const auto is_settled = [&] {
    const Index deep = files[Depth::sixteen_bits] + files[Depth::floats];
    return info.varying() && info.channels == 3 && files[Depth::bytes] > deep + kEnoughOfBytes;
  };
  for (Index sample = 0; sample < info.size && !is_settled(); ++sample) {
    try {
      const ImageHeader header = header_of(sample);
      if (info.channels == 0) {
        info.height = header.height;
        info.width = header.width;
      } else if (header.height != info.height || header.width != info.width) {
        info.height = info.width = 0;
      }
      info.channels = std::max(info.channels, header.channels);
      ++files[header.depth];
    } catch (const Error&) {  // it is reported, or skipped, when it is decoded
    }
  }
  info.encoded = true;
  if (info.channels == 0) info.channels = 3;
  const Index deep = files[Depth::sixteen_bits] + files[Depth::floats];
  info.mixes_floats = files[Depth::floats] > 0 && files[Depth::floats] < deep + files[Depth::bytes];
  info.mixes_depths = info.mixes_floats || (deep > 0 && files[Depth::bytes] > 0);
  if (deep == 0 || deep < files[Depth::bytes]) return;
  info.pixel_type = DType::f32;

  if (files[Depth::sixteen_bits] > 0) info.float_white = kWhiteOfSixteenBits;
}

}  // namespace lockstep::io
