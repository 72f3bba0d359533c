#pragma once

#include "kernels/api/op.h"

namespace lockstep {

struct Cost {
  Index flops = 0;  // of convolutions and dense layers, done directly: two per multiply-add
  Index bytes = 0;  // if each operand crosses the memory bus once in each direction that it needs
};

Cost cost_of(const Op& op);

struct Roofline {
  double flops_per_second = 0;
  double bytes_per_second = 0;

  // No kernel can be faster than the slower of its arithmetic and its memory traffic.
  double seconds(const Cost& cost) const;
};

}  // namespace lockstep
