#pragma once

#include <vector>

#include "layers/graph/program.h"
#include "src/plan/memory_plan.h"

namespace lockstep {

constexpr Index kNoWait = -1;

// For each instruction, the instruction on the other lane that it must wait for: the latest one
// that touches the same bytes, where either writes them, unless an earlier wait covers it.
std::vector<Index> find_waits(const Program& program, const MemoryPlan& memory);

}  // namespace lockstep
