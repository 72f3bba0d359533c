#pragma once

#include <utility>

#include "kernels/base/range.h"
#include "kernels/cuda/convolution/engines.h"

namespace lockstep::cuda {

// Where a trial of engines keeps a problem's operands and a workspace, in one piece of memory.
struct ScratchLayout {
  ScratchLayout(const ConvProblem& problem, Index workspace_bytes) {
    Index end = 0;
    const auto place = [&](Index bytes) {
      return Range{std::exchange(end, end + round_up(bytes, Device::kAlignment)), bytes};
    };
    x = place(problem.x.elements() * size_of(problem.dtype));
    filter = place(problem.filter.elements() * size_of(problem.dtype));
    y = place(problem.y.elements() * size_of(problem.dtype));
    workspace = place(workspace_bytes);
  }

  Index bytes() const { return workspace.end(); }
  Descriptor bind(std::byte* memory) const {
    return bind_operands(memory, memory + filter.first, memory + y.first, memory + workspace.first);
  }

  Range x, filter, y, workspace;  // of bytes
};

}  // namespace lockstep::cuda
