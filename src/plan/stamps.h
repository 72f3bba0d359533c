#pragma once

#include <span>
#include <vector>

#include "src/plan/lane_order.h"
#include "src/plan/nanoseconds.h"

namespace lockstep {

enum class Timing {
  none,
  lanes,   // each op of the network lane, and each wait for it: a few stamps a bucket
  layers,  // also each layer
};

// What a lane does between two stamps.
struct Span {
  enum class Kind { work, wait, network };  // the first two are the compute lane's

  Kind kind;
  Index instruction;  // of the original program: the last one done, or the one waited for
  Index begin, end;   // among the stamps

  double seconds(std::span<const Index> stamps) const {
    return to_seconds(stamps[end] - stamps[begin]);
  }
};

// A program's instructions as they are launched: with their waits, and with Timestamp ops between.
struct LaunchOrder {
  LaunchOrder(const Program& program, Timing timing);

  std::vector<Instruction> instructions;
  std::vector<Index> waits;  // see find_waits
  Tensor stamps;             // u64; left out without timing
  std::vector<Span> spans;
};

// Seconds in spans of each kind.
struct LaneTimes {
  double work = 0, wait = 0, network = 0;
};

LaneTimes lane_times(const std::vector<Span>& spans, std::span<const Index> stamps);

}  // namespace lockstep
