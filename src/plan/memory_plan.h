#pragma once

#include <vector>

#include "layers/graph/program.h"

namespace lockstep {

// Places a program's temporaries in one pool. Two share bytes only if their lives do not overlap.
struct MemoryPlan {
  explicit MemoryPlan(const Program& program);

  std::vector<Index> offsets;     // by temporary
  std::vector<Index> live_bytes;  // by instruction
  Index pool_bytes = 0;
  Index lasting_bytes = 0;  // of everything else that the program touches

  Index total_bytes() const { return pool_bytes + lasting_bytes; }
};

}  // namespace lockstep
