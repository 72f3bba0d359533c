#pragma once

#include <algorithm>

#include "io/data/split.h"
#include "io/images/codec.h"

namespace lockstep::io {

// Marks `info` as encoded, and gives it the size that all its images share, if they do, and one
// channel if all are grey. Photographs settle that within a few headers.
template <class HeaderOf>
void find_common_form(SplitInfo& info, HeaderOf header_of) {
  info.encoded = true;
  for (Index sample = 0; sample < info.size && (!info.varying() || info.channels != 3); ++sample) {
    try {
      const ImageHeader header = header_of(sample);
      if (info.channels == 0) {
        info.height = header.height;
        info.width = header.width;
      } else if (header.height != info.height || header.width != info.width) {
        info.height = info.width = 0;
      }
      info.channels = std::max(info.channels, header.channels);
    } catch (const Error&) {  // it is reported, or skipped, when it is decoded
    }
  }
  if (info.channels == 0) info.channels = 3;
}

}  // namespace lockstep::io
