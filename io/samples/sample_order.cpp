#include "io/samples/sample_order.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lockstep::io {

SampleOrder::SampleOrder(Index size, std::uint64_t seed, Index epoch)
    : size_(size),
      // With fewer bits, the network reaches some orders more often than others.
      half_bits_(std::max(3, static_cast<int>(std::bit_width(size_ - 1) + 1) / 2)),
      key_(Random(seed, Purpose::order).at(epoch)) {}

// A Feistel network permutes the next power of four. Applied again until it lands within the size,
// it permutes just the samples.
Index SampleOrder::operator[](Index position) const {
  constexpr std::uint64_t kRounds = 8;
  const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<std::uint64_t>(position);
  do {
    std::uint64_t left = value >> half_bits_;
    std::uint64_t right = value & mask;
    for (std::uint64_t round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (key_.at(right * kRounds + round).bits & mask));
    }
    value = left << half_bits_ | right;
  } while (value >= size_);
  return static_cast<Index>(value);
}

}  // namespace lockstep::io
