#pragma once

#include <vector>

#include "kernels/base/portable.h"

namespace lockstep {

// The learning rate as a function of the step alone, so that a resume cannot get it wrong.
struct Schedule {
  enum class Kind { constant, step, multistep, cosine, poly };

  Kind kind = Kind::constant;
  double rate = 0;
  double start = 0;  // of the warm-up
  double end = 0;    // cosine and poly
  double warmup_epochs = 0;
  double gamma = 0.1;
  double step_epochs = 1;
  std::vector<double> milestones;  // in epochs
  double power = 1;

  Index steps_per_epoch = 1;
  Index total_steps = 1;

  // Steps count from 0.
  double at(Index step) const;
};

}  // namespace lockstep
