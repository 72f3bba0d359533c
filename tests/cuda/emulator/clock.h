#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace lockstep::emulator {

// Each stream has two timelines: one for its own work, and one for the work that was captured from
// it, which no longer belongs to the stream.
constexpr int kTimelines = 16;
constexpr int kMostStreams = kTimelines / 2;

// Names one piece of work. Tick 0 lies before all work.
struct Epoch {
  std::uint32_t timeline : 4 = 0;
  std::uint32_t tick : 28 = 0;

  bool operator==(const Epoch&) const = default;
};

// A vector clock: how much of each timeline is certain to have ended.
struct Clock {
  std::array<std::uint32_t, kTimelines> ticks{};

  bool covers(Epoch epoch) const { return ticks[epoch.timeline] >= epoch.tick; }
  bool covers(const Clock& other) const {
    return std::ranges::equal(ticks, other.ticks, std::ranges::greater_equal());
  }
  void merge(const Clock& other) {
    for (int i = 0; i < kTimelines; ++i) ticks[i] = std::max(ticks[i], other.ticks[i]);
  }
  Epoch now_on(int timeline) const {
    return {static_cast<std::uint32_t>(timeline), ticks[timeline]};
  }
};

}  // namespace lockstep::emulator
