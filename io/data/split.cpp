#include "io/data/split.h"

#include <algorithm>
#include <array>

#include "io/files/hash.h"
#include "kernels/base/error.h"
#include "kernels/base/range.h"

namespace lockstep::io {

std::string SplitInfo::class_name(Index label) const {
  return label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
}

// The fingerprints of packed shards cover this text, so its wording is part of the formats.
std::string SplitInfo::shape_text() const {
  const auto* stored = encoded ? "JPEG or PNG" : pixel_type == DType::u8 ? "bytes" : "floats";
  if (!varying()) return fmt::format("{}x{}x{} {}", height, width, channels, stored);
  return fmt::format("{} {} of varying size", channels == 1 ? "grey" : "colour", stored);
}

// Every label counts, and every image up to a budget; beyond it, evenly spaced runs of images.
std::uint64_t Split::fingerprint() const {
  constexpr Index kBudgetBytes = Index{256} << 20;
  constexpr Index kBudgetFiles = 512;
  constexpr Index kRuns = 16;
  std::uint64_t hash = hash_of(std::array{info_.size, info_.height, info_.width, info_.channels});
  for (Index sample = 0; sample < info_.size; ++sample) {
    hash = hash_of(std::array{label(sample)}, hash);
  }
  const Index budget = info_.encoded ? kBudgetFiles : kBudgetBytes / info_.image_bytes();
  std::vector<std::byte> bytes(info_.encoded ? 0 : info_.image_bytes());
  for (Index run = 0; run < kRuns; ++run) {
    Range samples = even_share(info_.size, kRuns, run);
    samples.count = std::min(samples.count, budget / kRuns + 1);
    for (Index sample = samples.first; sample < samples.end(); ++sample) {
      info_.encoded ? read_encoded(sample, bytes) : read_pixels(sample, bytes);
      hash = hash_of(bytes, hash);
    }
  }
  return hash;
}

void Split::read_pixels(Index, std::span<std::byte>) const {
  fail("the split {} holds image files, not pixels", info_.name);
}

void Split::read_encoded(Index, std::vector<std::byte>&) const {
  fail("the split {} holds pixels, not image files", info_.name);
}

}  // namespace lockstep::io
