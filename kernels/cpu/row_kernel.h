#pragma once

#include "kernels/api/op.h"
#include "kernels/base/range.h"
#include "kernels/cpu/task.h"

namespace lockstep::cpu {

// A row op of a Chain, planned to run a few rows at a time on the calling thread, in any order.
// It gives the bits of the op's own Task.
struct RowKernel {
  Index unit = 1;  // a power of two; runs of rows start at its multiples
  Index workspace_bytes = 0;
  std::function<void(Range rows, std::byte* workspace)> run;
  std::function<void(std::byte* workspace)> finish = [](std::byte*) {};  // after all rows
};

RowKernel plan_by_rows(const Affine& op);  // vector/affine.cpp
RowKernel plan_by_rows(const AffineBackward& op);
RowKernel plan_by_rows(const Activate& op);  // vector/activation.cpp
RowKernel plan_by_rows(const ActivateBackward& op);
RowKernel plan_by_rows(const Moments& op);  // vector/statistics.cpp
RowKernel plan_by_rows(const ChannelSums& op);

}  // namespace lockstep::cpu
