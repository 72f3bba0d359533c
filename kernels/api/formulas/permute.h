#pragma once

#include "kernels/api/ops/rearrange.h"

namespace lockstep {

// Where the values of a Permute's target lie in its source. A row is a run of the last axis.
struct PermuteMap {
  Index height, width, channels;  // of the target
  Index row_step, column_step, channel_step;

  explicit PermuteMap(const Permute& op)
      : height(op.target.shape()[1]), width(op.target.shape()[2]), channels(op.target.shape()[3]) {
    const Shape& source = op.source.shape();
    const Index steps[] = {source[2] * source[3], source[3], 1};
    row_step = steps[op.order[0]];
    column_step = steps[op.order[1]];
    channel_step = steps[op.order[2]];
  }

  LOCKSTEP_SHARED Index start_of(Index row) const {
    const Index sample = row / (height * width);
    return sample * height * width * channels + row / width % height * row_step +
           row % width * column_step;
  }
};

}  // namespace lockstep
