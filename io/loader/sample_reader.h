#pragma once

#include <atomic>

#include "io/images/codec.h"
#include "io/loader/loader.h"

namespace lockstep::io {

// Puts one sample into a batch: its pixels, and the view of them that the device is to take.
class SampleReader {
 public:
  SampleReader(SplitPtr split, const LoaderOptions& options);

  const SplitInfo& info() const { return split_->info(); }
  Index most_bytes() const;  // that a sample takes in a batch

  // Fills place number `slot` of the request, and adds its pixels' size to `used_bytes`.
  void read(const BatchRequest& request, Index slot, std::atomic<Index>& used_bytes) const;

 private:
  ImageView view_of(Index height, Index width, Random random) const;
  Image cut_out(Bytes file, Random random, ImageView& view) const;
  Image resize_centre(Bytes file, const ImageHeader& header) const;

  SplitPtr split_;
  LoaderOptions options_;
  bool takes_centre_;
};

}  // namespace lockstep::io
