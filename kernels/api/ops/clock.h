#pragma once

#include "kernels/api/ops/operand.h"

namespace lockstep {

// Notes when its lane gets here, in nanoseconds of a clock that all lanes of the device share.
// Being an op, it costs the host no wait and is replayed with the rest of a CUDA graph.
struct Timestamp {
  static constexpr auto kName = "timestamp";
  Out time;  // u64 [1]
  auto operands() { return std::tie(time); }
};

}  // namespace lockstep
