#pragma once

#include <vector>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/windows.h"

namespace lockstep::cpu {

// Along one axis: which of the filter's taps a window meets, and where its results go.
struct Course {
  Slide slide;
  Index outputs = 0;
  Index first_tap = 0, tap_step = 1;
  Index first_target = 0, target_step = 1;
};

// The forward pass, or one phase of the backward pass, as a product of windows and filters.
class Phase {
 public:
  static std::vector<Phase> all_of(const Convolution& op);

  Phase(const Convolution& op, const Course& deep, const Course& down, const Course& across);

  bool suits_multiplier() const;

 protected:
  Index taps() const { return Index{deep_.slide.size} * down_.slide.size * across_.slide.size; }
  // Where a tap of the windows lies in a filter.
  Index place_of_tap(Index tap) const;
  // Where the result of each window of the lines goes.
  void list_targets(Range lines, Index* targets) const;
  // The same as one run of pixels, which is empty if the target has other phases too.
  Range targets_of(Range lines) const;
  // The first slab adds the residual, before it can be overwritten, and the last does the rest.
  Ending ending_at(Range slab, Index channel) const;

  Convolution op_;
  Course deep_, down_, across_;
  Pixels target_;
  Windows windows_;
  Index depth_;
};

Task plan_packed(const Phase& phase);  // for one that suits the op's multiplier

}  // namespace lockstep::cpu
